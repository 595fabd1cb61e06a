"""Encodings of tokenized texts, for all the overlap metrics: ids, hashes and n-gram counts.

A 64-bit hash identifies the same word or phrase in every chunk and process.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capaudit.metrics.compiled import Kernel, inline_function
from capaudit.metrics.language import tokenize_texts
from capaudit.metrics.ptb import BINDABLE_PATTERN, bind_spaces, tokenize_chunk_with_marks
from capaudit.metrics.workload import Chunk, Indices, compute_offsets, expand_ranges

Hashes = NDArray[np.uint64]

# Marks an empty slot, and is the hash of the empty phrase. No other phrase hashes to it.
EMPTY_KEY = np.uint64(0)

_FNV_BASIS = np.uint64(0xCBF29CE484222325)
_FNV_PRIME = np.uint64(0x100000001B3)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_SPACE, NEWLINE = ord(" "), ord("\n")


def hash_words(words: Sequence[str]) -> Hashes:
    """Hash each of `words`, which must be non-empty and contain no space or line feed."""
    return hash_texts([" ".join(words)])[0]


def hash_texts(texts: Sequence[str]) -> tuple[Hashes, NDArray[np.int64]]:
    """Hash the words of single-line `texts`, and return the hashes and each text's offset."""
    data = np.frombuffer("\n".join([*texts, ""]).encode(), dtype=np.uint8)
    hashes = np.empty(len(data) // 2, dtype=np.uint64)
    starts = np.zeros(len(texts) + 1, dtype=np.int64)
    _hash_lines(data, hashes, starts)
    return hashes[: starts[-1]], starts


@inline_function
def hash_word(data: NDArray[np.uint8], offset: int) -> tuple[np.uint64, int]:
    """Return the FNV-1a hash of the word at `offset`, and the offset of its delimiter."""
    word = _FNV_BASIS
    while data[offset] != _SPACE and data[offset] != NEWLINE:
        word = (word ^ np.uint64(data[offset])) * _FNV_PRIME
        offset += 1
    return word, offset


@inline_function
def extend_hash(phrase: np.uint64, word: np.uint64) -> np.uint64:
    """Return the hash of `phrase` followed by `word`."""
    mixed = (phrase * _FNV_PRIME + word) * _GOLDEN_RATIO
    mixed = (mixed ^ (mixed >> np.uint64(32))) * _GOLDEN_RATIO
    return (mixed ^ (mixed >> np.uint64(29))) | np.uint64(1 << 63)


@inline_function
def find_slot(keys: Hashes, size: int, key: np.uint64) -> np.uint64:
    """Find the slot of `key`, or an empty one, in the first `size` (a power of two) `keys`."""
    mask = np.uint64(size - 1)
    slot = key & mask
    while keys[slot] != key and keys[slot] != EMPTY_KEY:
        slot = (slot + np.uint64(1)) & mask
    return slot


@Kernel
def _hash_lines(data: NDArray[np.uint8], hashes: Hashes, starts: NDArray[np.int64]) -> None:
    offset = word_count = text_count = 0
    while offset < len(data):
        word, end = hash_word(data, offset)
        if end > offset:
            hashes[word_count] = word
            word_count += 1
        if data[end] == NEWLINE:
            text_count += 1
            starts[text_count] = word_count
        offset = end + 1


@dataclass(frozen=True)
class EncodedTexts:
    """Text `t` is `words[ids[starts[t] : starts[t + 1]]]`."""

    words: list[str]
    ids: NDArray[np.int32]
    starts: Indices


class Pairs(NamedTuple):
    """The indices of the texts to compare, as a kernel argument. `Chunk` describes the fields."""

    captions: Indices
    images: Indices
    references: Indices
    reference_starts: Indices


def get_pairs(chunk: Chunk) -> Pairs:
    return Pairs(chunk.captions, chunk.images, chunk.references, chunk.reference_starts)


def encode_tokenized(tokenized: Sequence[str] | pa.Array) -> EncodedTexts:
    """Split `tokenized` at each single space, as ROUGE-L does: an empty text is one empty word."""
    if not isinstance(tokenized, pa.Array):
        tokenized = pa.array(tokenized, pa.large_string())
    return _encode_word_lists(pc.split_pattern(tokenized, " "))


def encode_raw(by_character: bool, texts: pa.Array) -> EncodedTexts:
    """Tokenize and encode raw `texts`, running the tokenizer once for each distinct word."""
    if not by_character:
        is_bindable = pc.match_substring_regex(texts, BINDABLE_PATTERN)
        bound_texts = pa.array(map(bind_spaces, texts.filter(is_bindable).to_pylist()), texts.type)
        chunks = encode_tokenized(pc.replace_with_mask(texts, is_bindable, bound_texts))
        tokens = [*map(tokenize_chunk_with_marks, chunks.words)]
        # Only at the end of a text is an address stripped of a no-break space.
        if tokens == [*map(str.rstrip, tokens)]:
            words = replace_words(
                chunks, [joined.split(" ") if joined else () for joined in tokens]
            )
            is_empty = np.diff(words.starts) == 0
            if not is_empty.any():
                return words
            ids = np.insert(words.ids, words.starts[:-1][is_empty], len(words.words))
            return EncodedTexts([*words.words, ""], ids, words.starts + compute_offsets(is_empty))
    return encode_tokenized(tokenize_texts(texts.to_pylist(), by_character))


def replace_words(texts: EncodedTexts, replacements: Sequence[Sequence[str]]) -> EncodedTexts:
    """Replace each of `texts.words` by the corresponding, possibly empty, `replacements`."""
    pieces = _encode_word_lists(pa.array(replacements, pa.list_(pa.large_string())))
    sizes = np.diff(pieces.starts)[texts.ids]
    ids = pieces.ids[expand_ranges(pieces.starts[texts.ids], sizes)]
    return EncodedTexts(pieces.words, ids, compute_offsets(sizes)[texts.starts])


def split_at_white_space(texts: EncodedTexts) -> EncodedTexts:
    """Split words as BLEU and CIDEr do: also at no-break spaces, and with no empty word."""
    if " ".join(texts.words).split() == texts.words:
        return texts
    return replace_words(texts, [word.split() for word in texts.words])


def _encode_word_lists(lists: pa.ListArray) -> EncodedTexts:
    encoded = lists.flatten().dictionary_encode()
    return EncodedTexts(
        encoded.dictionary.to_pylist(),
        np.array(encoded.indices, dtype=np.int32),
        np.array(lists.offsets, dtype=np.int64),
    )


MAX_ORDER = 4


class Bags(NamedTuple):
    """Text `t` has its distinct n-grams of `n + 1` words in bag `t * MAX_ORDER + n`.

    Attributes:
        keys: The n-grams' hashes, bag after bag.
        counts: How often each occurs in its text.
        starts: The offset of each bag, followed by the total size.
        lengths: Each text's number of words.
    """

    keys: Hashes
    counts: NDArray[np.int32]
    starts: Indices
    lengths: Indices


class LookupTable(NamedTuple):
    """A reusable hash table from the n-grams of one text to their indices in `Bags`."""

    keys: Hashes
    entries: Indices


def count_ngrams(texts: EncodedTexts) -> Bags:
    """Count the n-grams of each of the encoded `texts`."""
    texts = split_at_white_space(texts)
    return _count_hashed_ngrams(hash_words(texts.words)[texts.ids], texts.starts)


def count_tokenized(texts: Sequence[str]) -> Bags:
    """Count the n-grams of tokenized `texts` without encoding them, which suits small batches."""
    if not "".join(texts).isprintable():
        texts = [" ".join(text.split()) for text in texts]
    return _count_hashed_ngrams(*hash_texts(texts))


def _count_hashed_ngrams(words: Hashes, text_starts: Indices) -> Bags:
    lengths = np.diff(text_starts)
    keys = np.empty(MAX_ORDER * len(words), dtype=np.uint64)
    counts = np.empty(len(keys), dtype=np.int32)
    starts = np.zeros(MAX_ORDER * len(lengths) + 1, dtype=np.int64)
    bags = Bags(keys, counts, starts, lengths)
    _fill_bags(bags, words, np.zeros_like(words), text_starts, create_lookup(bags))
    return bags._replace(keys=keys[: starts[-1]], counts=counts[: starts[-1]])


def create_lookup(bags: Bags) -> LookupTable:
    """Allocate a table with capacity for all the n-grams of the longest text in `bags`."""
    size = 8 * MAX_ORDER * (int(bags.lengths.max()) + 1)
    return LookupTable(np.zeros(size, dtype=np.uint64), np.zeros(size, dtype=np.int64))


@inline_function
def _clear_slots(keys: Hashes, item_count: int) -> int:
    """Clear enough slots of `keys` for `item_count` items, and return the slot count."""
    size = 4
    while size < 4 * item_count:
        size *= 2
    for slot in range(size):
        keys[slot] = EMPTY_KEY
    return size


@inline_function
def load_bag(lookup: LookupTable, keys: Hashes, first: int, stop: int) -> int:
    """Load `keys[first:stop]` into `lookup`, replacing its contents, and return its size."""
    size = _clear_slots(lookup.keys, stop - first)
    for entry in range(first, stop):
        slot = find_slot(lookup.keys, size, keys[entry])
        lookup.keys[slot] = keys[entry]
        lookup.entries[slot] = entry
    return size


@Kernel
def _fill_bags(
    bags: Bags, words: Hashes, phrases: Hashes, starts: Indices, lookup: LookupTable
) -> None:
    entry_count = 0
    for text in range(len(bags.lengths)):
        for order in range(MAX_ORDER):
            size = _clear_slots(lookup.keys, bags.lengths[text])
            for index in range(starts[text], starts[text + 1] - order):
                key = phrases[index] = extend_hash(phrases[index], words[index + order])
                slot = find_slot(lookup.keys, size, key)
                if lookup.keys[slot] == EMPTY_KEY:
                    lookup.keys[slot] = bags.keys[entry_count] = key
                    lookup.entries[slot] = entry_count
                    bags.counts[entry_count] = 1
                    entry_count += 1
                else:
                    bags.counts[lookup.entries[slot]] += 1
            bags.starts[text * MAX_ORDER + order + 1] = entry_count
