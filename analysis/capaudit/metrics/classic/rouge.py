"""ROUGE-L (Lin 2004) as pycocoevalcap defines it.

The longest common subsequence is found 64 words at a time, by the bit-vector method of
Crochemore, Iliopoulos, Pinzon and Reid (2001).
"""

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.base import Scores
from capaudit.metrics.classic.encoding import EncodedTexts, Pairs
from capaudit.metrics.compiled import Kernel, inline_function
from capaudit.metrics.workload import Indices

BETA = 1.2

_ZERO, _ONE, _ALL_BITS = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)


def compute_statistics(texts: EncodedTexts, pairs: Pairs) -> NDArray[np.float64]:
    """Compute each pair's maximum precision and maximum recall over its references."""
    maxima = np.zeros((len(pairs.captions), 2))
    position_masks = np.zeros(len(texts.words), dtype=np.uint64)
    carries = np.zeros(np.diff(texts.starts).max(), dtype=np.uint64)
    _compare_pairs(texts.ids, texts.starts, pairs, position_masks, carries, maxima)
    return maxima


def compute_scores(statistics: NDArray[np.float64]) -> dict[str, Scores]:
    """Compute the F-measure from the precision and recall in `statistics`."""
    precision, recall = statistics.T
    values = np.divide(
        (1 + BETA**2) * precision * recall,
        recall + BETA**2 * precision,
        out=np.zeros(len(statistics)),
        where=precision > 0,
    )
    return {"rouge-l": Scores(values)}


@inline_function
def _compute_lcs_length(
    first: NDArray[np.int32],
    second: NDArray[np.int32],
    position_masks: NDArray[np.uint64],
    carries: NDArray[np.uint64],
) -> int:
    """Compute the length of the longest common subsequence of `first` and `second`.

    `position_masks[word]` has a bit for each occurrence in the current 64-word block of `first`.
    """
    length = 0
    for index in range(len(second)):
        carries[index] = _ZERO
    for block in range(0, len(first), 64):
        stop = min(block + 64, len(first))
        for index in range(block, stop):
            position_masks[first[index]] |= _ONE << np.uint64(index - block)
        unmatched = _ALL_BITS
        for index in range(len(second)):
            hits = unmatched & position_masks[second[index]]
            partial = unmatched + hits
            total = partial + carries[index]
            carries[index] = np.uint64((partial < unmatched) | (total < partial))
            unmatched = total | (unmatched ^ hits)
        while unmatched != _ALL_BITS:
            unmatched |= unmatched + _ONE
            length += 1
        for index in range(block, stop):
            position_masks[first[index]] = _ZERO
    return length


@Kernel
def _compare_pairs(
    ids: NDArray[np.int32],
    starts: Indices,
    pairs: Pairs,
    position_masks: NDArray[np.uint64],
    carries: NDArray[np.uint64],
    maxima: NDArray[np.float64],
) -> None:
    for pair in range(len(pairs.captions)):
        text, image = pairs.captions[pair], pairs.images[pair]
        caption = ids[starts[text] : starts[text + 1]]
        for reference_index in range(
            pairs.reference_starts[image], pairs.reference_starts[image + 1]
        ):
            text = pairs.references[reference_index]
            reference = ids[starts[text] : starts[text + 1]]
            lcs_length = _compute_lcs_length(caption, reference, position_masks, carries)
            maxima[pair, 0] = max(maxima[pair, 0], lcs_length / len(caption))
            maxima[pair, 1] = max(maxima[pair, 1], lcs_length / len(reference))
