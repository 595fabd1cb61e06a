"""BLEU-1 to BLEU-4 (Papineni et al. 2002), with pycocoevalcap's smoothing."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.base import Scores
from capaudit.metrics.classic.encoding import (
    EMPTY_KEY,
    MAX_ORDER,
    Bags,
    LookupTable,
    Pairs,
    create_lookup,
    find_slot,
    load_bag,
)
from capaudit.metrics.compiled import Kernel

# The columns of the statistics.
LENGTH, REFERENCE_LENGTH = 0, 1
NGRAMS, MATCHES = slice(2, 2 + MAX_ORDER), slice(2 + MAX_ORDER, 2 + 2 * MAX_ORDER)

_NUMERATOR_EPSILON, _DENOMINATOR_EPSILON = 1e-15, 1e-9


def compute_statistics(bags: Bags, pairs: Pairs) -> NDArray[np.int32]:
    """Compute each pair's length, closest reference length, and n-gram and match counts."""
    lengths = bags.lengths[pairs.captions]
    matches = np.zeros((len(lengths), MAX_ORDER), dtype=np.int64)
    closest_lengths = np.empty_like(lengths)
    _count_matches(
        bags, pairs, create_lookup(bags), np.zeros_like(bags.counts), matches, closest_lengths
    )
    ngrams = np.maximum(lengths[:, None] - np.arange(MAX_ORDER), 0)
    return np.column_stack([lengths, closest_lengths, ngrams, matches]).astype(np.int32)


def compute_scores(statistics: NDArray[np.int32]) -> dict[str, Scores]:
    """Compute BLEU-1 to BLEU-4 from `statistics`. A corpus score pools the counts."""
    values = _compute_bleu(statistics)
    return {
        f"bleu{order + 1}": Scores(
            values[:, order], statistics=statistics, pool=partial(_pool_counts, order)
        )
        for order in range(MAX_ORDER)
    }


def _pool_counts(order: int, totals: NDArray[np.integer]) -> NDArray[np.float64]:
    return _compute_bleu(totals)[:, order]


def _compute_bleu(counts: NDArray[np.integer]) -> NDArray[np.float64]:
    precisions = (counts[:, MATCHES] + _NUMERATOR_EPSILON) / (
        counts[:, NGRAMS] + _DENOMINATOR_EPSILON
    )
    means = np.cumprod(precisions, axis=1) ** (1 / np.arange(1, MAX_ORDER + 1))
    ratio = (counts[:, LENGTH] + _NUMERATOR_EPSILON) / (
        counts[:, REFERENCE_LENGTH] + _DENOMINATOR_EPSILON
    )
    values: NDArray[np.float64] = means * np.exp(1 - 1 / np.minimum(ratio, 1))[:, None]
    return values


@Kernel
def _count_matches(
    bags: Bags,
    pairs: Pairs,
    lookup: LookupTable,
    max_counts: NDArray[np.int32],
    matches: NDArray[np.int64],
    closest_lengths: NDArray[np.int64],
) -> None:
    for pair in range(len(pairs.captions)):
        caption, image = pairs.captions[pair], pairs.images[pair]
        reference_indices = range(pairs.reference_starts[image], pairs.reference_starts[image + 1])

        min_distance = 1 << 62
        for reference_index in reference_indices:
            length = bags.lengths[pairs.references[reference_index]]
            # Of two references that are equally close, the shorter wins.
            difference = length - bags.lengths[caption]
            distance = 2 * abs(difference) + (difference > 0)
            if distance < min_distance:
                min_distance, closest_lengths[pair] = distance, length

        for order in range(MAX_ORDER):
            caption_bag = caption * MAX_ORDER + order
            size = load_bag(
                lookup, bags.keys, bags.starts[caption_bag], bags.starts[caption_bag + 1]
            )
            for reference_index in reference_indices:
                bag = pairs.references[reference_index] * MAX_ORDER + order
                for reference_entry in range(bags.starts[bag], bags.starts[bag + 1]):
                    slot = find_slot(lookup.keys, size, bags.keys[reference_entry])
                    if lookup.keys[slot] != EMPTY_KEY:
                        entry = lookup.entries[slot]
                        max_counts[entry] = max(max_counts[entry], bags.counts[reference_entry])
            for entry in range(bags.starts[caption_bag], bags.starts[caption_bag + 1]):
                matches[pair, order] += min(max_counts[entry], bags.counts[entry])
                max_counts[entry] = 0
