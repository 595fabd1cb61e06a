"""CIDEr-D (Vedantam, Zitnick and Parikh 2015), with and without its length penalty.

An n-gram's document frequency is the number of images whose references contain it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.base import Scores
from capaudit.metrics.classic.encoding import (
    EMPTY_KEY,
    MAX_ORDER,
    Bags,
    Hashes,
    LookupTable,
    Pairs,
    count_tokenized,
    create_lookup,
    find_slot,
    load_bag,
)
from capaudit.metrics.compiled import Kernel
from capaudit.metrics.workload import Indices

Counts = NDArray[np.int32]

SIGMA = 6.0


@dataclass(frozen=True)
class Frequencies:
    """A hash table of inverse document frequencies.

    Its empty slots hold the weight of an n-gram seen once, which is also that of one never seen.
    """

    keys: Hashes
    weights: NDArray[np.float64]

    def get_weights(self, ngrams: Hashes) -> NDArray[np.float64]:
        weights = np.empty(len(ngrams))
        _get_weights(self.keys, self.weights, ngrams, weights)
        return weights


@dataclass(frozen=True)
class DocumentCounts:
    """The distinct n-grams of each image's references in a chunk, with their document counts."""

    keys: Hashes
    counts: Counts
    documents: int


def count_documents(bags: Bags, pairs: Pairs, documents: Indices) -> DocumentCounts:
    """List each image's distinct reference n-grams. Image `i` counts `documents[i]` times."""
    sizes = np.diff(bags.starts[::MAX_ORDER])[pairs.references]
    max_size = int(np.add.reduceat(sizes, pairs.reference_starts[:-1]).max())
    keys, counts = np.empty(sizes.sum(), dtype=np.uint64), np.empty(sizes.sum(), dtype=np.int32)
    seen_keys = np.zeros(_compute_table_size(2 * max_size), dtype=np.uint64)
    entry_count = _list_distinct_ngrams(
        bags, pairs, documents, seen_keys, np.empty_like(seen_keys), keys, counts
    )
    return DocumentCounts(keys[:entry_count], counts[:entry_count], int(documents.sum()))


class FrequencyCounter:
    """An accumulator of `DocumentCounts`, whose memory grows with the distinct n-grams."""

    def __init__(self) -> None:
        self._keys = np.zeros(1, dtype=np.uint64)
        self._counts = np.zeros(1, dtype=np.int32)
        self._key_count = self._document_count = 0

    def add_counts(self, counts: DocumentCounts) -> None:
        size = _compute_table_size(self._key_count + len(counts.keys))
        if size > len(self._keys):
            self._keys, self._counts = _build_table(self._keys, self._counts, size)
        self._key_count += _add_counts(self._keys, self._counts, counts.keys, counts.counts)
        self._document_count += counts.documents

    def build_frequencies(self) -> Frequencies:
        # Most n-grams occur once, and have the weight of an empty slot.
        repeated = self._counts > 1
        return _build_frequencies(
            self._keys[repeated], self._counts[repeated], self._document_count
        )


def build_frequencies_from_counts(
    counts: Mapping[tuple[str, ...], float], documents: float
) -> Frequencies:
    """Build the table from document `counts` by word tuple, in a corpus of `documents`."""
    repeated = {
        ngram: count for ngram, count in counts.items() if count > 1 and len(ngram) <= MAX_ORDER
    }
    bags = count_tokenized([*map(" ".join, repeated), ""])
    # Each text is one n-gram, which is the only entry of its last non-empty bag.
    keys = bags.keys[bags.starts[MAX_ORDER:-1:MAX_ORDER] - 1]
    return _build_frequencies(keys, np.array([*repeated.values()], dtype=np.int32), documents)


def _build_frequencies(keys: Hashes, counts: Counts, documents: float) -> Frequencies:
    keys, counts = _build_table(keys, counts, _compute_table_size(2 * len(keys)))
    return Frequencies(keys, np.log(np.float64(documents)) - np.log(np.maximum(counts, 1.0)))


def _compute_table_size(item_count: int) -> int:
    """Return a power of two at which `item_count` keys give a load factor of at most 0.75."""
    return 1 << (item_count * 4 // 3).bit_length()


def _build_table(keys: Hashes, counts: Counts, size: int) -> tuple[Hashes, Counts]:
    table = np.zeros(size, dtype=np.uint64), np.zeros(size, dtype=np.int32)
    _add_counts(*table, keys, counts)
    return table


@Kernel
def _add_counts(table: Hashes, totals: Counts, keys: Hashes, counts: Counts) -> int:
    new_count = 0
    for index in range(len(keys)):
        if counts[index] > 0:
            slot = find_slot(table, len(table), keys[index])
            new_count += table[slot] == EMPTY_KEY
            table[slot] = keys[index]
            totals[slot] += counts[index]
    return new_count


@Kernel
def _get_weights(
    table: Hashes, weights: NDArray[np.float64], keys: Hashes, output: NDArray[np.float64]
) -> None:
    for index in range(len(keys)):
        output[index] = weights[find_slot(table, len(table), keys[index])]


@Kernel
def _list_distinct_ngrams(
    bags: Bags,
    pairs: Pairs,
    documents: Indices,
    seen_keys: Hashes,
    used_slots: Hashes,
    keys: Hashes,
    counts: Counts,
) -> int:
    entry_count = 0
    for image in range(len(documents)):
        first = entry_count
        for reference_index in range(
            pairs.reference_starts[image], pairs.reference_starts[image + 1]
        ):
            bag = pairs.references[reference_index] * MAX_ORDER
            for entry in range(bags.starts[bag], bags.starts[bag + MAX_ORDER]):
                slot = find_slot(seen_keys, len(seen_keys), bags.keys[entry])
                if seen_keys[slot] == EMPTY_KEY:
                    seen_keys[slot] = keys[entry_count] = bags.keys[entry]
                    counts[entry_count], used_slots[entry_count - first] = documents[image], slot
                    entry_count += 1
        for index in range(entry_count - first):
            seen_keys[used_slots[index]] = EMPTY_KEY
    return entry_count


# A score has collapsed when the length penalty leaves less than this share of it.
_COLLAPSED_SCORE_RATIO = 0.05
# The share of collapsed scores that gets a note. Any large set of captions has a few.
_MIN_COLLAPSED_SHARE = 0.01


def compute_statistics(
    bags: Bags, pairs: Pairs, frequencies: Frequencies, sigma: float = SIGMA
) -> NDArray[np.float64]:
    """Compute each pair's score with and without the length penalty of width `sigma`."""
    weights = frequencies.get_weights(bags.keys)
    norms = np.zeros(len(bags.starts) - 1)
    similarities = np.zeros((len(pairs.captions), 2))
    _compare_pairs(bags, pairs, weights, float(sigma), create_lookup(bags), norms, similarities)
    reference_counts = np.diff(pairs.reference_starts)[pairs.images]
    values: NDArray[np.float64] = similarities / MAX_ORDER / reference_counts[:, None] * 10
    return values


def compute_scores(statistics: NDArray[np.float64]) -> dict[str, Scores]:
    """Return `cider` and `cider-nolp` from `statistics`, with notes on degenerate scores."""
    penalised, unpenalised = statistics.T
    collapsed_count = int(np.sum(penalised < _COLLAPSED_SCORE_RATIO * unpenalised))
    notes: tuple[str, ...] = ()
    if not unpenalised.any():
        notes = (
            "CIDEr-D is 0 for every caption: none shares a word with its references, except "
            "words that occur in the references of every image, whose weight is 0.",
        )
    if collapsed_count >= _MIN_COLLAPSED_SHARE * len(statistics):
        notes = (
            f"CIDEr-D has collapsed on {collapsed_count:,} of {len(statistics):,} captions: its "
            f"length penalty took over {1 - _COLLAPSED_SCORE_RATIO:.0%} of their score. cider-nolp "
            "is the same metric without the penalty.",
        )
    return {
        "cider": Scores(penalised, notes=notes),
        "cider-nolp": Scores(unpenalised, notes=() if unpenalised.any() else notes),
    }


@Kernel
def _compare_pairs(
    bags: Bags,
    pairs: Pairs,
    weights: NDArray[np.float64],
    sigma: float,
    lookup: LookupTable,
    norms: NDArray[np.float64],
    similarities: NDArray[np.float64],
) -> None:
    for bag in range(len(norms)):
        squares = 0.0
        for entry in range(bags.starts[bag], bags.starts[bag + 1]):
            weight = bags.counts[entry] * weights[entry]
            squares += weight * weight
        norms[bag] = math.sqrt(squares)

    for pair in range(len(pairs.captions)):
        caption, image = pairs.captions[pair], pairs.images[pair]
        caption_bag = caption * MAX_ORDER
        size = load_bag(
            lookup, bags.keys, bags.starts[caption_bag], bags.starts[caption_bag + MAX_ORDER]
        )
        for reference_index in range(
            pairs.reference_starts[image], pairs.reference_starts[image + 1]
        ):
            reference = pairs.references[reference_index]
            cosines = 0.0
            for order in range(MAX_ORDER):
                bag = reference * MAX_ORDER + order
                dot_product, has_match = 0.0, False
                for reference_entry in range(bags.starts[bag], bags.starts[bag + 1]):
                    slot = find_slot(lookup.keys, size, bags.keys[reference_entry])
                    if lookup.keys[slot] != EMPTY_KEY:
                        caption_count = bags.counts[lookup.entries[slot]]
                        clipped = min(caption_count, bags.counts[reference_entry])
                        weight = weights[reference_entry]
                        dot_product += clipped * weight * bags.counts[reference_entry] * weight
                        has_match = True
                if not has_match:
                    break  # No longer n-gram can match either.
                if dot_product > 0:
                    cosines += dot_product / (norms[caption_bag + order] * norms[bag])
            # The original subtracts bigram counts, which is equal for non-empty texts.
            length_difference = bags.lengths[caption] - bags.lengths[reference]
            penalty = math.exp(-length_difference * length_difference / (2 * sigma * sigma))
            similarities[pair, 0] += cosines * penalty
            similarities[pair, 1] += cosines
