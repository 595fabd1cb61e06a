"""The candidate matches of a caption and a reference: exact, stem, synonym and paraphrase."""

from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capaudit.metrics.classic.encoding import (
    EMPTY_KEY,
    EncodedTexts,
    Hashes,
    extend_hash,
    find_slot,
    hash_words,
)
from capaudit.metrics.classic.meteor.paraphrase_table import load_table
from capaudit.metrics.classic.meteor.resources import read_jar_lines
from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.compiled import Kernel, inline_function
from capaudit.metrics.stemmer import stem_word
from capaudit.metrics.workload import Indices, compute_offsets, expand_ranges

EXACT, STEM, SYNONYM, PARAPHRASE = range(4)


class Lexicon(NamedTuple):
    """By matcher `m`, word `w` matches `related[starts[k] : starts[k + 1]]`; `k = m * words + w`.

    Attributes:
        identity: Each word's hash in Java, by which METEOR compares words: "tv" equals "v8".
        is_function: Whether a word is one of the function words, which weigh less.
    """

    starts: Indices
    related: Indices
    identity: Indices
    is_function: NDArray[np.bool_]


def build_lexicon(words: list[str]) -> Lexicon:
    """Find the matches of each matcher among the distinct `words`."""
    word_count = len(words)
    identity = _compute_java_hashes(words)
    synset_ids = [get_synsets(word) for word in words]
    word_ids = np.arange(word_count)
    pairs_by_matcher = {
        EXACT: _find_pairs_by_key(word_ids, identity),
        STEM: _find_pairs_by_key(word_ids, _compute_java_hashes(list(map(stem_word, words)))),
        SYNONYM: _find_pairs_by_key(
            np.repeat(word_ids, [len(ids) for ids in synset_ids]),
            np.fromiter(chain.from_iterable(synset_ids), dtype=np.int64),
        ),
    }
    blocks = []
    for matcher, (source, target) in pairs_by_matcher.items():
        codes = (matcher * word_count + source) * word_count + target
        is_match = (identity[source] != identity[target]) | (matcher == EXACT)
        blocks.append(codes[is_match])
    links = np.sort(np.concatenate(blocks))
    keys, related = np.divmod(links[np.diff(links, prepend=-1) > 0], max(word_count, 1))
    function_words = _load_function_words()
    return Lexicon(
        compute_offsets(np.bincount(keys, minlength=len(pairs_by_matcher) * word_count)),
        related,
        identity,
        np.array([word in function_words for word in words], dtype=bool),
    )


def _find_pairs_by_key(words: Indices, keys: Indices) -> tuple[Indices, Indices]:
    """Find all ordered pairs of `words` that have equal `keys`."""
    order = np.argsort(keys)
    words, keys = words[order], keys[order]
    first = np.searchsorted(keys, keys)
    sizes = np.searchsorted(keys, keys, side="right") - first
    return np.repeat(words, sizes), words[expand_ranges(first, sizes)]


def _compute_java_hashes(words: list[str]) -> Indices:
    """Compute Java's `String.hashCode` of each word: a polynomial in 31 over its UTF-16 units."""
    encoded = [word.encode("utf-16-le") for word in words]
    units = np.frombuffer(b"".join(encoded), dtype="<u2")
    lengths = np.fromiter(map(len, encoded), dtype=np.int64) // 2
    starts = compute_offsets(lengths)
    exponents = np.repeat(starts[1:], lengths) - 1 - np.arange(len(units))
    terms = units * np.uint32(31) ** exponents.astype(np.uint32)
    totals = np.cumulative_sum(terms, dtype=np.uint32, include_initial=True)
    return np.diff(totals[starts]).astype(np.int64)


@cache
def _load_function_words() -> frozenset[str]:
    return frozenset(read_jar_lines("function/english.words"))


_MAX_PHRASE_LENGTH = 7


class Units(NamedTuple):
    """The occurrences of matchable units (words or phrases), and the units that each matches.

    Attributes:
        starts: The offset of each text's occurrences, which are sorted by position and size.
        ids, positions, sizes: For each occurrence: its unit, first word and number of words.
        links, related: Unit `u` matches `related[links[u] : links[u + 1]]`.
    """

    starts: Indices
    ids: NDArray[np.int32]
    positions: NDArray[np.int32]
    sizes: NDArray[np.uint8]
    links: Indices
    related: Indices


def build_word_units(texts: EncodedTexts, lexicon: Lexicon) -> Units:
    """Build the word units of `texts`. `links` has one block for each of the three matchers."""
    positions = expand_ranges(
        np.zeros(len(texts.starts) - 1, dtype=np.int64), np.diff(texts.starts)
    )
    sizes = np.ones(len(positions), dtype=np.uint8)
    return Units(
        texts.starts, texts.ids, positions.astype(np.int32), sizes, lexicon.starts, lexicon.related
    )


def find_phrase_units(texts: EncodedTexts) -> Units:
    """Find the phrases of `texts` that have a paraphrase which also occurs in `texts`."""
    table = load_table()
    capacity = _MAX_PHRASE_LENGTH * len(texts.ids)
    ids, positions, slots = (np.empty(capacity, dtype=np.int32) for _ in range(3))
    sizes, starts = np.empty(capacity, dtype=np.uint8), np.zeros_like(texts.starts)
    unit_numbers = np.zeros(len(table.keys), dtype=np.int32)
    words = hash_words(texts.words)[texts.ids]
    unit_count = _find_phrases(
        table.keys, words, texts.starts, unit_numbers, slots, starts, ids, positions, sizes
    )

    first, stop = table.spans[slots[:unit_count]].T.astype(np.int64)
    targets = unit_numbers[table.targets[expand_ranges(first, stop - first)]].astype(np.int64) - 1
    is_present = targets >= 0
    links, related = compute_offsets(is_present)[compute_offsets(stop - first)], targets[is_present]
    is_linked = np.diff(links) > 0
    is_linked[related] = True
    linked_indices = np.flatnonzero(is_linked[ids[: starts[-1]]])
    return Units(
        np.searchsorted(linked_indices, starts),
        ids[linked_indices],
        positions[linked_indices],
        sizes[linked_indices],
        links,
        related,
    )


@Kernel
def _find_phrases(
    keys: Hashes,
    words: Hashes,
    text_starts: Indices,
    unit_numbers: NDArray[np.int32],
    slots: NDArray[np.int32],
    starts: Indices,
    ids: NDArray[np.int32],
    positions: NDArray[np.int32],
    sizes: NDArray[np.uint8],
) -> int:
    """List the occurrences of the table's phrases, and return the number of distinct ones.

    `unit_numbers[slot]` is set to the unit id plus 1.
    """
    occurrence_count = unit_count = 0
    for text in range(len(text_starts) - 1):
        first, stop = text_starts[text], text_starts[text + 1]
        for index in range(first, stop):
            phrase = EMPTY_KEY
            for last in range(index, min(index + _MAX_PHRASE_LENGTH, stop)):
                phrase = extend_hash(phrase, words[last])
                slot = find_slot(keys, len(keys), phrase)
                if keys[slot] == EMPTY_KEY:
                    break
                if unit_numbers[slot] == 0:
                    slots[unit_count] = slot
                    unit_count += 1
                    unit_numbers[slot] = unit_count
                ids[occurrence_count] = unit_numbers[slot] - 1
                positions[occurrence_count] = index - first
                sizes[occurrence_count] = last - index + 1
                occurrence_count += 1
        starts[text + 1] = occurrence_count
    return unit_count


MATCH = np.dtype(
    [
        ("caption", "i4"),
        ("reference", "i4"),
        ("caption_words", "u1"),
        ("reference_words", "u1"),
        ("matcher", "u1"),
        ("gain", "u1"),
    ]
)
CAPACITY_EXCEEDED = -1


class Matches(NamedTuple):
    """Reusable buffers. The matches at reference word `j` are `ordered[starts[j]:starts[j + 1]]`.

    Attributes:
        unsorted: The matches in order of discovery.
        first, successors: The occurrences of each unit in one text, as linked lists; -1 ends one.
    """

    ordered: NDArray[Any]
    starts: NDArray[np.int32]
    unsorted: NDArray[Any]
    first: NDArray[np.int32]
    successors: NDArray[np.int32]


def create_matches(words: Units, phrases: Units, capacity: int) -> Matches:
    """Allocate buffers for `capacity` matches between any two texts of `words` and `phrases`."""
    max_length = max(np.diff(words.starts).max(), np.diff(phrases.starts).max())
    return Matches(
        ordered=np.empty(capacity, dtype=MATCH),
        starts=np.empty(max_length + 2, dtype=np.int32),
        unsorted=np.empty(capacity, dtype=MATCH),
        first=np.full(max(len(words.links), len(phrases.links)), -1, dtype=np.int32),
        successors=np.empty(max_length, dtype=np.int32),
    )


@inline_function
def _append_matches(
    matches: Matches,
    count: int,
    units: Units,
    source: int,
    target: int,
    step: int,
    vocabulary_size: int,
) -> int:
    """Append the matches of each unit of the text `source` with those of the text `target`."""
    begin, end = units.starts[target], units.starts[target + 1]
    for target_index in range(end - 1, begin - 1, -1):
        matches.successors[target_index - begin] = matches.first[units.ids[target_index]]
        matches.first[units.ids[target_index]] = target_index - begin
    matcher = min(step, PARAPHRASE)
    offset = 0 if matcher == PARAPHRASE else matcher * vocabulary_size
    for source_index in range(units.starts[source], units.starts[source + 1]):
        unit = offset + units.ids[source_index]
        for link in range(units.links[unit], units.links[unit + 1]):
            occurrence = matches.first[units.related[link]]
            while occurrence >= 0:
                if count == len(matches.unsorted):
                    return CAPACITY_EXCEEDED
                in_caption, in_reference = source_index, begin + occurrence
                if step == PARAPHRASE:
                    in_caption, in_reference = in_reference, in_caption
                match = matches.unsorted[count]
                match["caption"] = units.positions[in_caption]
                match["caption_words"] = units.sizes[in_caption]
                match["reference"] = units.positions[in_reference]
                match["reference_words"] = units.sizes[in_reference]
                match["matcher"] = matcher
                # The jar rounds each side's weighted words down, so a lone inexact word gains 0.
                match["gain"] = match["caption_words"] // 2 + match["reference_words"] // 2
                match["gain"] += 2 * (matcher == EXACT)
                count += 1
                occurrence = matches.successors[occurrence]
    for target_index in range(begin, end):
        matches.first[units.ids[target_index]] = -1
    return count


@inline_function
def list_matches(
    matches: Matches, words: Units, phrases: Units, caption: int, reference: int, is_identical: bool
) -> int:
    """Fill `matches` and return their count, or `CAPACITY_EXCEEDED`, which invalidates them."""
    count = 0
    vocabulary_size = (len(words.links) - 1) // PARAPHRASE
    # The three matchers of words, then paraphrases from the reference, then from the caption.
    for step in range(1 if is_identical else PARAPHRASE + 2):
        units = words if step < PARAPHRASE else phrases
        source, target = (reference, caption) if step == PARAPHRASE else (caption, reference)
        count = _append_matches(matches, count, units, source, target, step, vocabulary_size)
        if count == CAPACITY_EXCEEDED:
            return CAPACITY_EXCEEDED

    # A stable counting sort by position in the reference.
    starts = matches.starts
    length = words.starts[reference + 1] - words.starts[reference]
    for position in range(length + 2):
        starts[position] = 0
    for index in range(count):
        starts[matches.unsorted[index]["reference"] + 2] += 1
    for position in range(length + 1):
        starts[position + 1] += starts[position]
    for index in range(count):
        position = matches.unsorted[index]["reference"] + 1
        matches.ordered[starts[position]] = matches.unsorted[index]
        starts[position] += 1
    return count
