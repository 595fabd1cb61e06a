"""Captions joined to their references, deduplicated, and split into chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capaudit.metrics.language import (
    find_non_english_texts,
    find_non_latin_texts,
    should_split_characters,
)

Indices = NDArray[np.int64]

# Keeps a thread's working arrays within tens of megabytes.
CHUNK_BYTES = 1_000_000
# The maximum sum of caption bytes times reference bytes to interpret: about 50 short captions.
SMALL_JOB = 600_000


@dataclass(frozen=True)
class Chunk:
    """A part of a workload that can be scored by itself, on any machine.

    Attributes:
        texts: The distinct captions and references.
        first_pair: The position of its first pair in the workload.
        captions: For each pair, its caption's position in `texts`.
        images: For each pair, its image; an image's pairs are adjacent.
        references: Positions in `texts`, grouped by image.
        reference_starts: The offset of each image's references, followed by their total count.
        rows: For each image, how many rows of the input it has in this chunk.
        is_new: For each image, 1, or 0 if it was in the previous chunk too.
        corpus: The group that CIDEr counts these references in.
    """

    texts: pa.Array
    first_pair: int
    captions: Indices
    images: Indices
    references: Indices
    reference_starts: Indices
    rows: Indices
    is_new: Indices
    corpus: int


@dataclass(frozen=True)
class Workload:
    """The distinct pairs of a caption and an image, in order of corpus and image.

    An image that is in two corpora counts as two images.

    Attributes:
        captions: For each pair, its text.
        images: For each pair, its image.
        references: Texts, grouped by image.
        reference_starts: The offset of each image's references, followed by their total count.
        reference_rows: For each of `references`, its position in the input.
        corpora: For each image, its corpus.
        pair_of_row: For each row of the input, its pair.
        row_of_pair: For each pair, its first row in the input.
    """

    captions: pa.Array
    images: Indices
    references: pa.Array
    reference_starts: Indices
    reference_rows: Indices
    corpora: Indices
    pair_of_row: Indices
    row_of_pair: Indices

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the pairs in order, building each chunk lazily."""
        rows = np.bincount(self.pair_of_row)
        for start, stop in pairwise(self.chunk_starts):
            first, last = self.images[start], self.images[stop - 1]
            starts = self.reference_starts[first : last + 2]
            texts = pa.concat_arrays(
                [self.captions[start:stop], self.references[starts[0] : starts[-1]]]
            ).dictionary_encode()
            positions = np.array(texts.indices, dtype=np.int64)
            images = self.images[start:stop] - first
            previous = self.images[start - 1] if start else -1
            yield Chunk(
                texts=texts.dictionary,
                first_pair=start,
                captions=positions[: stop - start],
                images=images,
                references=positions[stop - start :],
                reference_starts=starts - starts[0],
                rows=np.bincount(images, rows[start:stop]).astype(np.int64),
                is_new=(np.arange(first, last + 1) > previous).astype(np.int64),
                corpus=int(self.corpora[first]),
            )

    @cached_property
    def chunk_starts(self) -> list[int]:
        """The first pair of each chunk, and then the number of pairs."""
        pair_sizes = np.add(*self._count_bytes()) + 1
        chunk_indices = (np.cumsum(pair_sizes) - pair_sizes) // CHUNK_BYTES
        boundaries = np.flatnonzero(np.diff(chunk_indices) | np.diff(self.corpora[self.images])) + 1
        return [0, *boundaries.tolist(), len(self.images)]

    @property
    def is_small(self) -> bool:
        captions, references = self._count_bytes()
        return bool((captions + 20) @ references <= SMALL_JOB)

    @cached_property
    def non_english_captions(self) -> dict[int, str]:
        return find_non_english_texts(self.captions)

    @cached_property
    def non_english_references(self) -> dict[int, str]:
        return find_non_english_texts(self.references)

    @cached_property
    def by_character(self) -> bool:
        """Whether its Chinese, Japanese or Thai texts are compared by character."""
        captions = find_non_latin_texts(self.captions)
        references = find_non_latin_texts(self.references)
        return should_split_characters([*captions.values(), *references.values()])

    def _count_bytes(self) -> tuple[Indices, Indices]:
        """Count, for each pair, the bytes of its caption and of all its references."""
        cumulative_sizes = compute_offsets(np.asarray(pc.binary_length(self.references)))
        references = np.diff(cumulative_sizes[self.reference_starts])[self.images]
        return np.asarray(pc.binary_length(self.captions)), references

    def get_reference_tuples(self) -> list[tuple[str, ...]]:
        """Return the references of each pair."""
        texts = self.references.to_pylist()
        references_by_image = [
            tuple(texts[start:stop]) for start, stop in pairwise(self.reference_starts.tolist())
        ]
        return [references_by_image[image] for image in self.images.tolist()]


def build_workload(captions: pd.DataFrame, references: pd.DataFrame) -> Workload:
    """Join `captions` (image, caption, optional corpus) to `references` (image, reference)."""
    ids = pa.concat_arrays(
        [to_string_array(captions["image"]), to_string_array(references["image"])]
    )
    codes = np.array(ids.dictionary_encode().indices, dtype=np.int64)
    caption_ids, reference_ids = codes[: len(captions)], codes[len(captions) :]
    corpus = np.zeros(len(captions), dtype=np.int64)
    if "corpus" in captions:
        corpus = pd.factorize(captions["corpus"], use_na_sentinel=False)[0]
    keys, image_of_row = np.unique(corpus * len(codes) + caption_ids, return_inverse=True)
    corpora, id_of_image = np.divmod(keys, len(codes))

    texts = to_string_array(captions["caption"])
    text_codes = np.asarray(texts.dictionary_encode().indices)
    _, row_of_pair, pair_of_row = np.unique(
        image_of_row * len(texts) + text_codes, return_index=True, return_inverse=True
    )

    counts = np.bincount(reference_ids, minlength=len(codes))
    order = np.argsort(reference_ids, kind="stable")
    reference_rows = order[expand_ranges(compute_offsets(counts)[id_of_image], counts[id_of_image])]
    return Workload(
        captions=_take_texts(texts, row_of_pair),
        images=image_of_row[row_of_pair],
        references=_take_texts(to_string_array(references["reference"]), reference_rows),
        reference_starts=compute_offsets(counts[id_of_image]),
        reference_rows=reference_rows,
        corpora=corpora,
        pair_of_row=pair_of_row,
        row_of_pair=row_of_pair,
    )


def build_tables(
    captions: Sequence[str], references: Sequence[Sequence[str]], images: Sequence[object]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Convert parallel sequences to a table of captions and a table of references."""
    references_by_image = dict(zip(images, references, strict=True))
    return (
        pd.DataFrame({"image": images, "caption": captions}),
        pd.DataFrame(
            {
                "image": [image for image, texts in references_by_image.items() for _ in texts],
                "reference": list(chain.from_iterable(references_by_image.values())),
            }
        ),
    )


def to_string_array(column: pd.Series) -> pa.Array:
    """Convert `column` to an Arrow string array, with missing values as empty strings."""
    texts = pa.array(column.astype("str").fillna(""), pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _take_texts(texts: pa.Array, positions: Indices) -> pa.Array:
    """Return `texts[positions]`, without a copy if `positions` is the identity."""
    return texts if np.array_equal(positions, np.arange(len(texts))) else texts.take(positions)


def compute_offsets(sizes: NDArray[np.integer | np.bool_]) -> Indices:
    """Compute the offsets of consecutive ranges of `sizes`, followed by their total size."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def expand_ranges(starts: Indices, sizes: Indices) -> Indices:
    """Concatenate the ranges `[start, start + size)` for all `starts` and `sizes`."""
    output_starts = compute_offsets(sizes)
    positions: Indices = np.arange(output_starts[-1]) + np.repeat(
        starts - output_starts[:-1], sizes
    )
    return positions
