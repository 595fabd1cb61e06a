"""`capaudit.benchmark`: metrics on the field's studies, each with its customary statistic."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd

from capaudit.analyses.benchmark import benchmark_studies
from capaudit.analyses.benchmark_result import Benchmark
from capaudit.analyses.customary import get_customary_statistics
from capaudit.api.metric_choice import (
    Choices,
    add_objects_option,
    apply_lower_is_better,
    choose_metrics,
)
from capaudit.api.sources import Sources, list_sources, open_study
from capaudit.api.study_scores import score_study
from capaudit.errors import InputError, UnavailableError
from capaudit.studies.registry import STUDIES
from capaudit.study import Study
from capaudit.tables.build import build_template
from capaudit.tables.images import find_images, validate_image_directory
from capaudit.tables.raters import add_scores
from capaudit.tables.references import get_file_names
from capaudit.tables.sources import load_tables
from capaudit.tables.table import InputTable, ReadOptions, Source, Where, format_values, reject_rows

Studies = str | Study | Sequence[str | Study] | None

BENCHMARK_STUDIES = (
    *("flickr8k-expert", "flickr8k-cf", "nebula", "pascal50s"),
    *("thumb", "sugarcrepe", "hat", "faithscore", "imageinwords", "factvc"),
)


def benchmark(
    metrics: Choices = None,
    *,
    scores: Sources = (),
    studies: Studies = None,
    images: str | PathLike[str] | None = None,
    lower_is_better: str | Sequence[str] = (),
    encoding: str | None = None,
    where: Where = None,
    objects: Source | None = None,
    options: Mapping[str, object] | None = None,
) -> Benchmark:
    """Compare metrics with human judgments on several studies, beside the published results.

    Args:
        metrics: Names, or functions of a caption and its references. The default is `classic`.
        scores: The template, as a file or DataFrame, with a column for each of your metrics.
        studies: Names or `Study` values. By default, those in `scores`, or the standard ten.
        images: A directory with the studies' images. A study whose images it lacks is skipped.
        lower_is_better: The columns of `scores`, and your functions, where lower is better.
        encoding: The encoding of text files that are neither UTF-8 nor marked by a BOM.
        where: Keep only the rows with these values, as in `{"split": "test"}`.
        objects: For CHAIR, `image, object` rows or COCO's instances file.
        options: Settings of the metrics, by name.
    """
    metrics, negated_columns = apply_lower_is_better(metrics, lower_is_better)
    options = add_objects_option(options, objects, encoding)
    tables = read_filled_templates(scores, ReadOptions(encoding=encoding, where=where))
    loaded_studies, skipped = open_studies(studies or list_template_studies(tables), images)
    required, optional = choose_metrics(
        metrics, has_images=any(study.images for study in loaded_studies)
    )
    user_scores, read_notes = join_template_scores(loaded_studies, tables, negated_columns)
    score = partial(score_study, metrics=required, options=options, if_possible=optional)
    result = benchmark_studies(loaded_studies, user_scores, score, read_notes, skipped)
    return replace(result, inputs=(*list_sources(scores), objects))


def open_studies(
    studies: Studies, images: str | PathLike[str] | None = None
) -> tuple[list[Study], dict[str, str]]:
    """Return the available `studies`, and the reason why each other one is unavailable."""
    validate_image_directory(images)
    if isinstance(studies, str):
        studies = [name.strip() for name in studies.split(",") if name.strip()]
    sources = [studies] if isinstance(studies, Study) else studies or BENCHMARK_STUDIES
    loaded: dict[str, Study] = {}
    skipped = {}
    for source in sources:
        try:
            study = _attach_images(open_study(source), images)
        except UnavailableError as error:
            skipped[source.name if isinstance(source, Study) else source] = str(error)
            continue
        if not get_customary_statistics(study) or study.captions["caption"].isna().all():
            raise InputError(
                f"{study.name} has no captions with human judgments; remove it from `studies`."
            )
        loaded[study.name] = study
    if not loaded:
        raise UnavailableError("\n".join(["No study is available.", *skipped.values()]))
    return list(loaded.values()), skipped


def _attach_images(study: Study, directory: str | PathLike[str] | None) -> Study:
    if directory is None or study.images is not None:
        return study
    try:
        find_images(directory, study.captions["image"].unique(), get_file_names(study.references))
    except InputError as error:
        raise UnavailableError(str(error)) from error
    return replace(study, images=Path(directory))


def _get_caption_ids(study: Study) -> pd.Series:
    return f"{study.name}:" + study.captions["caption_id"].astype(str)


def build_benchmark_template(studies: Iterable[Study]) -> pd.DataFrame:
    """Return `id, study, image, caption, reference_1...` for the captions of `studies`.

    One caption of an image may come with several sets of references, so only `id` names a row.
    """
    parts = []
    for study in studies:
        rows, images = build_template(study), study.captions["image"]
        files = images.map(get_file_names(study.references)).astype("str").fillna(images)
        keys = pd.DataFrame({"id": _get_caption_ids(study), "study": study.name, "image": files})
        parts.append(keys.join(rows.filter(regex=r"^(caption|reference_\d+)$")))
    return pd.concat(parts, ignore_index=True)


def read_filled_templates(sources: Sources, options: ReadOptions) -> list[InputTable]:
    """Read each of `sources`, with its `id` as `image` and the study that the id names."""
    tables = []
    for table in load_tables([("scores", source) for source in list_sources(sources)], options):
        hint = "Start from the file that `capaudit benchmark --template` writes."
        if "id" not in table.frame:
            raise InputError(f"{table.name} has no column id. {hint}")
        ids = table.frame["id"].astype("str").fillna("").str.strip()
        cause = f"{{}} is not an id such as nebula:7. {hint}"
        reject_rows(table.name, ~ids.str.fullmatch(r".+:\d+"), cause, ids)
        frame = table.frame.drop(columns="id")
        frame = frame.assign(image=ids, study=ids.str.replace(r":\d+$", "", regex=True))
        tables.append(replace(table, frame=frame))
    return tables


def list_template_studies(tables: Sequence[InputTable]) -> list[str]:
    """Return the built-in studies that `tables` have rows on, in the default order."""
    study_names = {name for table in tables for name in table.frame["study"].unique()}
    return [name for name in dict.fromkeys([*BENCHMARK_STUDIES, *STUDIES]) if name in study_names]


def join_template_scores(
    studies: Sequence[Study], tables: Sequence[InputTable], lower_is_better: Sequence[str]
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return `study, caption_id, rater, score`, and notes on the rows that did not join."""
    captions = pd.concat(
        [
            study.captions.assign(study=study.name, image=_get_caption_ids(study))
            for study in studies
        ],
        ignore_index=True,
    )
    names, selected_tables = [study.name for study in studies], []
    for table in tables:
        rows = table.frame[table.frame["study"].isin(names)]
        if rows.empty:
            raise InputError(f"{table.name} has no row on {format_values(names, 12)}.")
        selected_tables.append(replace(table, frame=rows.drop(columns="study")))
    combined = Study(
        "the template", captions=captions.assign(caption_id=captions.index, model=None)
    )
    joined = add_scores(combined, *selected_tables, lower_is_better=lower_is_better)
    keys = captions.loc[joined.scores["caption_id"], ["study", "caption_id"]].reset_index(drop=True)
    return keys.join(joined.scores[["rater", "score"]]), joined.notes
