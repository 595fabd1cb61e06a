"""Significance tests, multiple-comparison correction, and compact letter displays."""

from itertools import combinations
from string import ascii_letters

import numpy as np
from scipy import special

from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import ALPHA, TOLERANCE


def compute_p_value(value: Floats, error: Floats, cluster_count: Codes | int) -> Floats:
    """Compute the two-sided t test's p-value for `value` = 0, given its bootstrap `error`.

    The p-value is 1 if `cluster_count` is 1.
    """
    magnitude = np.abs(value)
    statistic = np.where(magnitude < TOLERANCE, 0, magnitude / np.maximum(error, TOLERANCE))
    degrees_of_freedom = np.maximum(cluster_count - 1, 1)
    # A bootstrap over few clusters underestimates the standard error by this factor.
    correction = np.sqrt(np.maximum(cluster_count - 1, 0) / (cluster_count + 1))
    return np.asarray(2 * special.stdtr(degrees_of_freedom, -statistic * correction))


def compute_critical_value(cluster_count: Codes | int, alpha: float = ALPHA) -> Floats:
    """Compute the two-sided t critical value with `cluster_count` - 1 degrees of freedom."""
    return np.asarray(special.stdtrit(np.maximum(cluster_count - 1, 1), 1 - alpha / 2))


def adjust_p_values(p_values: Floats) -> Floats:
    """Adjust `p_values` by Holm's (1979) method. NaN is not counted as a test, and stays NaN."""
    adjusted = np.array(p_values, dtype=float)
    is_tested = ~np.isnan(adjusted)
    tested = adjusted[is_tested]
    order = np.argsort(tested)
    remaining_counts = np.arange(len(tested), 0, -1)
    tested[order] = np.minimum(np.maximum.accumulate(tested[order] * remaining_counts), 1)
    adjusted[is_tested] = tested
    return adjusted


def assign_letter_groups(values: Floats, is_different: Mask) -> list[str]:
    """Assign letters that two entries share if and only if `is_different` (M, M) is false.

    The highest of `values` gets "a", and NaN gets no letter.
    """
    order = [entry for entry in np.argsort(-values, kind="stable") if not np.isnan(values[entry])]
    is_compatible = ~is_different[np.ix_(order, order)]
    indices = range(len(order))
    self_pairs = [(index, index) for index in indices]
    cliques: list[list[int]] = []
    for pair in [*combinations(indices, 2), *self_pairs]:
        if not is_compatible[pair] or any(set(pair) <= set(clique) for clique in cliques):
            continue
        members = set(pair)
        for index in indices:
            if is_compatible[index, list(members)].all():
                members.add(index)
        cliques.append(sorted(members))
    letters = [""] * len(values)
    for clique_index, clique in enumerate(sorted(cliques)):
        prime_count, letter_index = divmod(clique_index, len(ascii_letters))
        for index in clique:
            letters[order[index]] += ascii_letters[letter_index] + "'" * prime_count
    return letters
