"""Scoring a table of captions with any combination of metrics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import Batch, CaptionError, Metric, Scores
from capaudit.metrics.checks import (
    ScoringInput,
    check_options,
    check_references,
    describe_empty_captions,
    describe_markup,
    get_skip_reason,
)
from capaudit.metrics.classic import FAMILIES
from capaudit.metrics.classic.corpus import Corpus, FrequencySource, resolve_frequencies
from capaudit.metrics.classic.overlap import score_overlap
from capaudit.metrics.custom import MetricFunction, create_metric
from capaudit.metrics.markup import strip_markup
from capaudit.metrics.registry import (
    CHUNKABLE,
    CLASSIC,
    METRICS,
    create_sub_metric,
    load_metric,
    select_sub_score,
)
from capaudit.metrics.workers import score_on_cluster
from capaudit.metrics.workload import Workload, build_workload, to_string_array
from capaudit.tables.references import get_file_names


@dataclass(frozen=True)
class ScoreTable:
    """The scores of a table of captions.

    Attributes:
        table: The captions' index, and a column for each metric that was computed.
        parts: The same index, and a column `metric.part` for each sub-score not in `table`.
        corpus: Each metric's corpus score.
        labels: Each metric's name in tables.
        signature: The version and the settings that the scores depend on.
        notes: Warnings to show with the scores.
        left_out: The reason for each metric that was skipped.
        scores: Each metric's full result, with one entry for each row.
    """

    table: pd.DataFrame
    parts: pd.DataFrame
    corpus: Mapping[str, float]
    labels: Mapping[str, str]
    signature: str
    notes: tuple[str, ...]
    left_out: Mapping[str, str]
    scores: Mapping[str, Scores]

    def compute_corpus_score(self, rows: NDArray[np.intp]) -> dict[str, float]:
        """Compute each metric's corpus score of the captions at the indices `rows`."""
        return {name: scores.compute_corpus_score(rows) for name, scores in self.scores.items()}


def score_captions(
    captions: pd.DataFrame,
    references: pd.DataFrame | None,
    metrics: Sequence[str | Metric | MetricFunction] | None = None,
    *,
    images: str | PathLike[str] | None = None,
    frequencies: FrequencySource = "images",
    options: Mapping[str, object] | None = None,
    cluster: str | None = None,
    optional: Sequence[str] = (),
    names: tuple[str, str] = ("captions", "references"),
) -> ScoreTable:
    """Score each row of `captions` (image, caption) against `references` (image, reference).

    Args:
        metrics: Names, `Metric` values, or functions of a caption and its references. One that
            does not apply to these captions raises. None means the classic metrics, as `optional`.
        images: The image directory, for the metrics that read images.
        frequencies: CIDEr's documents: "images" (each scored image once), "rows" (each row, as
            pycocoevalcap does), "coco-val2014", or a table or file of references. With the first
            two, a `corpus` column in `captions` splits the documents into groups.
        options: Settings that the metrics declare, and `markup`: "keep" or "strip".
        cluster: The address of a Dask scheduler, for BLEU, ROUGE-L, METEOR, CIDEr and `CHUNKABLE`.
        optional: Further metrics, each skipped with the reason if it does not apply.
        names: The two tables' names in messages, which cite a `row` column if there is one.
    """
    if captions.empty:
        raise InputError(f"{names[0]} has no captions to score.")
    if references is None:
        references = pd.DataFrame(columns=["image", "reference"])
    required = resolve_metrics(metrics or ())
    defaults = CLASSIC if metrics is None else ()
    selected = resolve_metrics([*defaults, *optional]) | required
    options = options or {}
    notes = check_options(options, selected.values())
    corpus = resolve_frequencies(frequencies)

    workload = build_workload(captions, references)
    stripped = options.get("markup") == "strip"
    notes += describe_markup(captions, workload, stripped=stripped)
    if stripped:
        captions = _strip_column(captions, "caption")
        references = _strip_column(references, "reference")
        workload = build_workload(captions, references)
    image_directory = None if images is None else Path(images)
    has_corpus = isinstance(corpus, Corpus)
    inputs = ScoringInput(captions, references, names, workload, image_directory, has_corpus)
    if not references.empty and any(map(_may_read_references, selected.values())):
        check_references(inputs)

    skipped = {}
    for name, metric in selected.items():
        if reason := get_skip_reason(metric, inputs, options):
            if name in required:
                raise InputError(reason)
            skipped[name] = reason

    applicable = {name: metric for name, metric in selected.items() if name not in skipped}
    results, unavailable = _compute_metrics(applicable, inputs, corpus, options, cluster)
    notes = describe_empty_captions(workload) + notes
    notes += [note for scores in results.values() for note in scores.notes]
    values = {name: scores.values for name, scores in results.items()}
    return ScoreTable(
        table=pd.DataFrame(values, captions.index),
        parts=pd.DataFrame(_collect_parts(results), captions.index),
        corpus={name: _get_corpus_score(scores) for name, scores in results.items()},
        labels={name: scores.label or selected[name].label for name, scores in results.items()},
        signature=_format_signature(results, workload, stripped),
        notes=tuple(dict.fromkeys(notes)),
        left_out=skipped | unavailable,
        scores=results,
    )


def resolve_metrics(metrics: Sequence[str | Metric | MetricFunction]) -> dict[str, Metric]:
    """Resolve names, `Metric` values and functions to metrics by name.

    A name such as `mine.recall` selects a sub-score of a `Metric` in `metrics`.
    """
    items = [metrics] if isinstance(metrics, str) else metrics
    parents = {item.name.lower(): item for item in items if isinstance(item, Metric)}
    resolved: dict[str, Metric] = {}
    for item in items:
        if isinstance(item, str):
            metric = _resolve_name(item, parents)
        else:
            metric = item if isinstance(item, Metric) else create_metric(item)
        existing = load_metric(metric.name) if metric.name in METRICS else resolved.get(metric.name)
        if existing not in (None, metric):
            raise InputError(f"Two metrics are called {metric.name!r}; give yours another name.")
        resolved[metric.name] = metric
    return resolved


def _resolve_name(name: str, parents: Mapping[str, Metric]) -> Metric:
    parent_name, _, part = name.rpartition(".")
    if name not in METRICS and (parent := parents.get(parent_name.lower())):
        return create_sub_metric(parent, part)
    return load_metric(name)


def _strip_column(table: pd.DataFrame, column: str) -> pd.DataFrame:
    texts = to_string_array(table[column]).to_pylist()
    return table.assign(**{column: [strip_markup(text) for text in texts]})


def _may_read_references(metric: Metric) -> bool:
    """Include custom metrics, which run without references but may rely on those given."""
    return metric.needs_references or metric.name not in METRICS


def _compute_metrics(
    metrics: Mapping[str, Metric],
    inputs: ScoringInput,
    corpus: str | Corpus,
    options: Mapping[str, object],
    cluster: str | None,
) -> tuple[dict[str, Scores], dict[str, str]]:
    """Return the scores of `metrics`, and the reason for each one that is unavailable.

    A metric is computed once, however many of its sub-scores are selected.
    """
    sources = {name: metric.parent or metric for name, metric in metrics.items()}
    overlap_names = [name for name in metrics if name in FAMILIES]
    computed = _score_overlap(inputs, overlap_names, corpus, cluster) if overlap_names else {}
    pending = {source.name: source for source in sources.values() if source.name not in computed}
    errors = {}
    if pending:
        with_references = any(map(_may_read_references, pending.values()))
        batch = _build_batch(inputs, {"frequencies": corpus, **options}, with_references)
        for name, source in pending.items():
            try:
                computed[name] = _score_rows(source, batch, inputs, cluster)
            except UnavailableError as error:
                errors[name] = str(error)

    results = {}
    unavailable = {}
    for name, source in sources.items():
        if source.name in errors:
            unavailable[name] = errors[source.name]
        elif source.name == name:
            results[name] = computed[name]
        else:
            part = name.removeprefix(f"{source.name}.")
            results[name] = select_sub_score(source, part, computed[source.name])
    return results, unavailable


def _score_overlap(
    inputs: ScoringInput, names: list[str], frequencies: str | Corpus, cluster: str | None
) -> dict[str, Scores]:
    try:
        return score_overlap(inputs.workload, names, frequencies=frequencies, cluster=cluster)
    except CaptionError as error:
        raise InputError(f"{inputs.locate_caption(error.position)}: {error.cause}.") from error


def _build_batch(
    inputs: ScoringInput, options: Mapping[str, object], with_references: bool
) -> Batch:
    workload = inputs.workload
    references = workload.get_reference_tuples() if with_references else [()] * len(workload.images)
    return Batch(
        captions=workload.captions.to_pylist(),
        references=references,
        images=to_string_array(inputs.captions["image"]).take(workload.row_of_pair).to_pylist(),
        image_folder=inputs.image_directory,
        options=options,
        image_files=get_file_names(inputs.references),
    )


def _score_rows(metric: Metric, batch: Batch, inputs: ScoringInput, cluster: str | None) -> Scores:
    """Score the distinct captions in `batch`, and expand the result to the input's rows."""
    try:
        if cluster is not None and metric.name in CHUNKABLE:
            scores = score_on_cluster(metric.name, batch, cluster)
        else:
            scores = metric.compute(batch)
        values = np.asarray(scores.values, dtype=np.float64)
        if values.shape != (len(batch.captions),):
            raise InputError(
                f"{metric.name} returned {values.size} scores for {len(batch.captions)} captions."
            )
        invalid_indices = np.flatnonzero(~np.isfinite(values))
        if len(invalid_indices):
            index = invalid_indices[0]
            raise CaptionError(index, f"returned {values[index]}, not a finite number")
    except CaptionError as error:
        location = inputs.locate_caption(error.position)
        raise InputError(f"{location}: {metric.name} {error.cause}.") from error
    rows = inputs.workload.pair_of_row
    parts = {name: np.asarray(part)[rows] for name, part in scores.parts.items()}
    statistics = None if scores.statistics is None else scores.statistics[rows]
    return replace(scores, values=values[rows], parts=parts, statistics=statistics)


def _collect_parts(results: Mapping[str, Scores]) -> dict[str, NDArray[np.float64]]:
    return {
        f"{name}.{part}": values
        for name, scores in results.items()
        for part, values in scores.parts.items()
        if f"{name}.{part}" not in results
    }


def _get_corpus_score(scores: Scores) -> float:
    return scores.compute_corpus_score() if scores.corpus is None else float(scores.corpus)


def _format_signature(results: Mapping[str, Scores], workload: Workload, stripped: bool) -> str:
    settings = [f"capaudit:{version('capaudit')}"]
    if any(name in CLASSIC for name in results):
        settings.append("tok:ptb+cjk-char" if workload.by_character else "tok:ptb")
    if stripped:
        settings.append("markup:stripped")
    for name, scores in results.items():
        if scores.signature:
            settings.append(f"{name}:{scores.signature}")
    return "|".join(settings)
