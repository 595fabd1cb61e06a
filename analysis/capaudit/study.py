"""A study: captions, references, and human judgments of them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

WINNERS = ("a", "b", "tie", "both_bad", "skip")
CAPTION_KEY = ("image", "model", "caption")

COLUMNS = {
    "captions": ("caption_id", "image", "model", "caption", "by_human"),
    "references": ("image", "reference"),
    "battles": (
        *("battle", "unit", "image", "model_a", "model_b", "id_a", "id_b"),
        *("winner", "annotator", "tier", "probability"),
    ),
    "ratings": ("caption_id", "unit", "rating", "annotator", "aspect"),
    "scores": ("caption_id", "rater", "score"),
    "verdicts": ("battle", "rater", "winner"),
    "model_scores": ("model", "rater", "score", "by_human"),
}


def empty_table(name: str) -> pd.DataFrame:
    """Return the table `name` of `COLUMNS` with no rows."""
    return pd.DataFrame(columns=list(COLUMNS[name]))


@dataclass(frozen=True)
class Study:
    """Long tables that join by key. Each has all its columns; what is unknown is missing.

    Attributes:
        captions: One row for each distinct image, model and text. `caption_id` is an integer.
            `by_human` marks a person as the contestant. An optional `corpus` column splits
            the captions into groups that CIDEr counts its frequencies in separately.
        references: Joined to captions by `image`.
        battles: One row for each vote. `battle` is an integer shared by the votes on the same
            two captions in the same order, `unit` is what intervals resample (as a rule the
            image), `id_a` and `id_b` are caption ids, and `winner` is one of `WINNERS`.
        ratings: One row for each rating of a caption. `aspect` says what was rated, such as
            precision; it is missing for an overall rating.
        scores: Scores computed elsewhere. Higher is better.
        verdicts: Verdicts given elsewhere: `a`, `b`, `tie`, or no row where there is none.
        model_scores: Scores of whole models; `by_human` marks those that people gave.
        extra_columns: The other columns of a user's votes file, under their own names, with the
            index of `battles` or `ratings`.
        unit: What the `unit` columns stand for: `image`, `question`, `prompt`, `cluster` or `row`.
        labels: How tables name the raters that come with the study.
        statistics: The statistic that papers report on this study, by aspect. `overall` stands
            for the ratings without an aspect, or for the battles.
        quoted: Published tables that are shown as printed, never recomputed.
        protocol: The protocol fields that the study's published figures need.
        checksums: SHA-256 of each input file, by file name.
        dropped: The number of votes or ratings that were dropped, by reason.
        dropped_by_kind: Further such counts, which apply only to `battles` or to `ratings`.
        notes: What a reader of the results must know about the data.
    """

    name: str
    title: str = ""
    credit: str = ""
    captions: pd.DataFrame = field(default_factory=partial(empty_table, "captions"))
    references: pd.DataFrame = field(default_factory=partial(empty_table, "references"))
    battles: pd.DataFrame = field(default_factory=partial(empty_table, "battles"))
    ratings: pd.DataFrame = field(default_factory=partial(empty_table, "ratings"))
    scores: pd.DataFrame = field(default_factory=partial(empty_table, "scores"))
    verdicts: pd.DataFrame = field(default_factory=partial(empty_table, "verdicts"))
    model_scores: pd.DataFrame = field(default_factory=partial(empty_table, "model_scores"))
    extra_columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    images: Path | None = None
    simulated: bool = False
    unit: str = "image"
    labels: Mapping[str, str] = field(default_factory=dict)
    statistics: Mapping[str, str] = field(default_factory=dict)
    quoted: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    protocol: Mapping[str, Any] = field(default_factory=dict)
    checksums: Mapping[str, str] = field(default_factory=dict)
    dropped: Mapping[str, int] = field(default_factory=dict)
    dropped_by_kind: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def count_dropped(self, kind: str) -> dict[str, int]:
        """Count the dropped rows of `kind`, which is `battles` or `ratings`, by reason."""
        return dict(Counter(self.dropped) + Counter(self.dropped_by_kind.get(kind)))
