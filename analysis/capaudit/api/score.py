"""`capaudit.score`: metric scores of captions."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from capaudit.api.metric_choice import (
    Choices,
    add_objects_option,
    choose_metrics,
    decode_frequencies,
)
from capaudit.errors import InputError
from capaudit.metrics.scoring import ScoreTable, score_captions
from capaudit.tables.captions import Captions, load_captions
from capaudit.tables.table import Columns, ReadOptions, Source, Where


@dataclass(frozen=True)
class ScoreResult(ScoreTable):
    """The result of `score`. `table` starts with `image, [model], caption`, in input order.

    Attributes:
        models: Each model's corpus scores on the images that all share, if there are several.
        images: The number of images that each model has captions of.
    """

    models: Mapping[str, Mapping[str, float]]
    images: Mapping[str, int]

    def to_json(self) -> dict[str, Any]:
        """Return the output of `capaudit score --json`. An undefined score has no key."""
        document = {"signature": self.signature, "corpus": _drop_undefined(self.corpus)}
        if not self.models:
            return document
        models = {model: _drop_undefined(scores) for model, scores in self.models.items()}
        return {**document, "models": models, "images": self.images}


def score(
    captions: Source,
    references: Source | None = None,
    *,
    images: str | PathLike[str] | None = None,
    metrics: Choices = None,
    columns: Columns = None,
    frequencies: Source = "images",
    encoding: str | None = None,
    where: Where = None,
    objects: Source | None = None,
    options: Mapping[str, object] | None = None,
    cluster: str | None = None,
) -> ScoreResult:
    """Score captions against their references.

    Args:
        captions: A file or DataFrame with `image, caption, [model]`.
        references: The same with `image, reference`. The captions' file may carry them instead.
        images: The directory of images, for the metrics that use them.
        metrics: Names, or functions of a caption and its references. The default is `classic`.
        columns: Maps a canonical column name to yours, as in `{"caption": "hyp"}`.
        frequencies: CIDEr's corpus: `images`, `rows`, `coco-val2014`, or a table.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
        objects: For CHAIR, `image, object` rows or COCO's instances file.
        options: Settings of the metrics, by name.
        cluster: The address of a Dask scheduler.
    """
    loaded = load_captions([captions], references, ReadOptions(columns, None, encoding, where))
    scored = score_loaded_captions(
        loaded,
        metrics,
        images,
        frequencies=decode_frequencies(frequencies, encoding),
        options=add_objects_option(options, objects, encoding),
        cluster=cluster,
    )
    frame = loaded.frame
    is_distinct = loaded.get_distinct_mask()
    corpus = scored.corpus
    if not is_distinct.all():
        corpus = scored.compute_corpus_score(np.flatnonzero(is_distinct))
    notes = [*loaded.notes, *scored.notes]
    distinct_rows = frame[is_distinct]
    is_repeated = distinct_rows.duplicated(["image", "model"])
    if image_count := distinct_rows.loc[is_repeated, "image"].nunique():
        notes.append(
            f"{image_count:,} images have several captions by one model, and all are scored. "
            "If a column distinguishes the models, name it "
            f"(--column model={loaded.run_column or 'NAME'})."
        )
    model_scores, model_notes = _compute_model_scores(loaded, scored)
    keys = frame.assign(image=frame["given_image"])[["image", "model", "caption"]]
    overrides = {
        "table": keys.dropna(axis=1, how="all").join(scored.table),
        "corpus": corpus,
        "notes": (*notes, *model_notes),
    }
    image_counts = frame.groupby("model")["image"].nunique().to_dict()
    return ScoreResult(**(vars(scored) | overrides), models=model_scores, images=image_counts)


def score_loaded_captions(
    loaded: Captions, metrics: Choices, images: str | PathLike[str] | None, **settings: Any
) -> ScoreTable:
    """Score every row of `loaded` with `metrics`."""
    images = loaded.images if images is None else images
    required, optional = choose_metrics(metrics, has_images=images is not None)
    scored = score_captions(
        loaded.frame,
        loaded.references,
        required,
        optional=optional,
        images=images,
        names=loaded.names,
        **settings,
    )
    if not scored.corpus:
        reasons = dict.fromkeys(scored.left_out.values())
        raise InputError(" ".join(["No metric could be computed.", *reasons]))
    return scored


def _compute_model_scores(
    loaded: Captions, scored: ScoreTable
) -> tuple[dict[str, Mapping[str, float]], list[str]]:
    """Compute each model's corpus scores on the shared images, with notes on the other images."""
    if loaded.frame["model"].nunique() < 2:
        return {}, []
    is_counted = loaded.get_distinct_mask()
    is_shared = loaded.shared()
    notes = []
    if not is_shared.any():
        notes.append(
            "No image has captions by all models, so their scores cannot be compared. "
            f"Each is on the model's own images: {loaded.describe_coverage()}."
        )
    elif not is_shared.all():
        is_counted = is_counted & is_shared
        notes.append(loaded.describe_shared_images())
    scores: dict[str, Mapping[str, float]] = {}
    for model, rows in loaded.frame.groupby("model").indices.items():
        scores[str(model)] = scored.compute_corpus_score(rows[is_counted[rows]])
    return scores, notes


def _drop_undefined(scores: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in scores.items() if np.isfinite(value)}
