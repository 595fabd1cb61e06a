"""A caption's length in words: the baseline that any metric should beat."""

import numpy as np
import pyarrow as pa

from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.language import (
    find_wordless_texts,
    is_cjk,
    should_split_characters,
    split_characters,
)


def count_words(text: str) -> int:
    """Count the whitespace-separated words of `text`, or its characters if it is unsegmented."""
    return _count_units(text, by_character=not text.isascii() and should_split_characters([text]))


def _count_units(text: str, by_character: bool) -> int:
    return len(split_characters(text) if by_character and is_cjk(text) else text.split())


def _compute_length(batch: Batch) -> Scores:
    by_character = should_split_characters(batch.captions)
    counts = np.array(
        [_count_units(text, by_character) for text in batch.captions], dtype=np.float64
    )
    counts[find_wordless_texts(pa.array(batch.captions, pa.large_string()))] = 0
    return Scores(counts)


LENGTH = Metric("length", "Length", _compute_length, needs_references=False)
