"""Build and score minimal pairs: a real caption with one perturbation, and its control."""

from collections.abc import Iterator, Mapping
from itertools import islice
from random import Random

import numpy as np
import pandas as pd

from capaudit.probes.estimation import (
    Metrics,
    bootstrap_means,
    bootstrap_proportions,
    divide_draws,
    score_rows,
    stack_tables,
    summarise_draws,
)
from capaudit.probes.perturbations import PERTURBATIONS, Perturbation

# A perturbation that applies to fewer images is skipped.
MIN_PAIR_COUNT = 10
# Smaller relative differences are floating-point error in a model, and count as ties.
RELATIVE_TOLERANCE = 1e-6
VERSIONS = ("original", "changed", "control")


def build_minimal_pairs(
    captions: pd.DataFrame,
    count: int,
    perturbations: Mapping[str, Perturbation] = PERTURBATIONS,
    seed: int = 0,
) -> pd.DataFrame:
    """Apply each perturbation to the first `count` eligible captions, at most one per image.

    Args:
        captions: image, caption, and a tuple of references.

    Returns:
        change, image, original, changed, control, references.
    """
    pairs = []
    for name, perturbation in perturbations.items():
        rows = list(islice(_apply_perturbation(perturbation, captions, Random(seed)), count))
        if len(rows) >= min(count, MIN_PAIR_COUNT):
            pairs += [(name, *pair) for pair in rows]
    return pd.DataFrame(pairs, columns=["change", "image", *VERSIONS, "references"])


def _apply_perturbation(
    perturbation: Perturbation, captions: pd.DataFrame, random: Random
) -> Iterator[tuple[object, ...]]:
    used_images = set()
    for image, caption, references in captions[["image", "caption", "references"]].to_numpy():
        if image not in used_images and (pair := perturbation(caption, references, random)):
            used_images.add(image)
            yield image, caption, *pair, references


def estimate_pair_effects(pairs: pd.DataFrame, metrics: Metrics) -> pd.DataFrame:
    """Estimate each perturbation's effect on each metric, relative to its control.

    Returns:
        change, statistic, rater, value, low, high, n, note. The statistics are `lower` and
        `higher`, the shares of pairs in which the changed caption scores below and above its
        control; `accuracy`, the share below with ties as half; and `size`, the mean score of the
        changed caption minus its control's, where -1 is the drop to a caption of another image.
        `uncontrolled_size` compares the changed caption with the original instead.
    """
    versions = {version: pairs.assign(caption=pairs[version]) for version in VERSIONS}
    # All perturbations share one baseline, from the perturbation with the most pairs.
    largest_group = pairs["change"].value_counts(sort=False).idxmax()
    sample = pairs[pairs["change"] == largest_group]
    versions["unrelated"] = sample.assign(caption=np.roll(sample["original"], 1))
    scores = score_rows(pd.concat(versions), metrics)
    baseline = bootstrap_means(scores.loc["original"].loc[sample.index] - scores.loc["unrelated"])

    tables: dict[tuple[object, ...], pd.DataFrame] = {}
    for perturbation, rows in pairs.groupby("change", sort=False):
        original, changed, control = (scores.loc[version].loc[rows.index] for version in VERSIONS)
        effect = changed - control
        tolerance = RELATIVE_TOLERANCE * control.abs()
        lower, higher = effect < -tolerance, effect > tolerance
        statistics = {
            "lower": bootstrap_proportions(lower),
            "higher": bootstrap_proportions(higher),
            "accuracy": bootstrap_proportions((1 + lower.astype(float) - higher) / 2),
            "size": divide_draws(bootstrap_means(effect), baseline),
            "uncontrolled_size": divide_draws(bootstrap_means(changed - original), baseline),
        }
        tables |= {
            (perturbation, name): summarise_draws(draws, effect)
            for name, draws in statistics.items()
        }
    return stack_tables(tables, ["change", "statistic"])
