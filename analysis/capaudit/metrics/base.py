"""The interface of a metric: its input (`Batch`), output (`Scores`) and definition (`Metric`)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.errors import InputError

RowIndices = NDArray[np.integer] | slice


class CaptionError(InputError):
    """A metric cannot score the caption at index `position`. The caller adds the file and row."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(position, cause)
        self.position = position
        self.cause = cause


@dataclass(frozen=True)
class Batch:
    """Captions to score. The sequences are parallel, with one entry for each caption.

    Attributes:
        references: Each caption's references; empty tuples if there are none.
        images: Each caption's image id.
        image_folder: The image directory, for the metrics that read images.
        options: Settings by name, such as the model that a metric uses.
        image_files: File names by image id, where the id does not determine the file name.
    """

    captions: Sequence[str]
    references: Sequence[tuple[str, ...]]
    images: Sequence[str]
    image_folder: Path | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    image_files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Scores:
    """One metric's scores of a batch.

    Attributes:
        values: One score for each caption.
        corpus: The corpus score, if neither the mean nor `pool` defines it.
        parts: Sub-scores of each caption, such as precision; NaN where one is undefined.
        signature: The settings that the scores depend on.
        notes: Warnings to show with the scores.
        label: Overrides `Metric.label`, if the settings change the metric's definition.
        statistics: Sufficient statistics of shape (captions, k), if the corpus score is a
            function of their sum.
        pool: Maps sums of `statistics`, of shape (n, k), to n corpus scores.
    """

    values: NDArray[np.float64]
    corpus: float | None = None
    parts: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    signature: str = ""
    notes: tuple[str, ...] = ()
    label: str | None = None
    statistics: NDArray[Any] | None = None
    pool: Callable[[NDArray[Any]], NDArray[np.float64]] | None = None

    def compute_corpus_score(self, rows: RowIndices = slice(None)) -> float:
        """Compute the corpus score of the captions at the indices `rows`."""
        if self.pool is None or self.statistics is None:
            return float(self.values[rows].mean())
        totals = self.statistics[rows].sum(axis=0, keepdims=True)
        return float(self.pool(totals)[0])


@dataclass(frozen=True)
class Metric:
    """A metric's name, its requirements, and the function that computes it.

    Attributes:
        label: The name in tables. It states any difference from the published metric.
        compute: Raises `UnavailableError`, with the install command, if a model is missing.
        seen: The studies whose texts or votes it may have been trained or tuned on.
        options: The keys that it reads from `Batch.options`; an undeclared key is an error.
        lower_is_better: Reverses its direction wherever captions or models are compared.
        parent: For a sub-score, the metric whose `Scores.parts` contains it.
    """

    name: str
    label: str
    compute: Callable[[Batch], Scores]
    needs_references: bool = True
    needs_images: bool = False
    english_only: bool = False
    seen: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    lower_is_better: bool = False
    parent: Metric | None = None
