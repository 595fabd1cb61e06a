"""Load a study by name or from a user's files, and add the user's raters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.studies.registry import STUDIES, load_study
from capaudit.study import Study
from capaudit.tables.build import read_study
from capaudit.tables.images import validate_image_directory
from capaudit.tables.raters import add_scores, add_verdicts
from capaudit.tables.read import get_score_columns, read_model_scores
from capaudit.tables.sources import load_tables
from capaudit.tables.table import (
    Columns,
    InputTable,
    ReadOptions,
    Source,
    Where,
    Winners,
    format_values,
)

Sources = Source | Sequence[Source]
Models = str | Sequence[str] | None

UNSELECTED_MODEL = "a model is not among the selected models"


def list_sources(sources: Sources) -> list[Any]:
    """Return `sources` as a list, even if it is a single source."""
    return [sources] if isinstance(sources, str | PathLike | pd.DataFrame) else list(sources)


def open_study(
    source: Source | Study,
    *,
    references: Source | None = None,
    captions: Source | None = None,
    images: str | PathLike[str] | None = None,
    scores: Sources = (),
    verdicts: Sources = (),
    judge_logs: Sources = (),
    lower_is_better: str | Sequence[str] = (),
    columns: Columns = None,
    winners: Winners = None,
    encoding: str | None = None,
    where: Where = None,
    models: Models = None,
) -> Study:
    """Load the study `source`, a name or a file, and add the user's raters.

    Each entry of `columns` and `where` must apply to at least one of the files.
    """
    is_built_in = isinstance(source, Study) or _is_study_name(source)
    files = {
        "votes": None if is_built_in else source,
        "references": references,
        "captions": captions,
    }
    inputs: list[tuple[str, Any]] = [item for item in files.items() if item[1] is not None]
    inputs += [("scores", file) for file in list_sources(scores)]
    inputs += [("verdicts", file) for file in list_sources(verdicts)]
    tables = load_tables(inputs, ReadOptions(columns, winners, encoding, where))
    by_kind = {table.kind: table for table in tables}
    if is_built_in:
        if winners and "verdicts" not in by_kind:
            raise InputError("Winner labels were given, but no file of votes or verdicts is read.")
        study = source if isinstance(source, Study) else load_study(str(source))
        if references is not None or captions is not None:
            raise InputError(f"The study {study.name} has its own captions and references.")
        validate_image_directory(images)
        study = study if images is None else replace(study, images=Path(images))
    else:
        study = read_study(
            by_kind["votes"],
            references=by_kind.get("references"),
            captions=by_kind.get("captions"),
            images=images,
        )
    score_tables = [table for table in tables if table.kind == "scores"]
    study = add_scores(study, *score_tables, lower_is_better=lower_is_better)
    for table in tables:
        if table.kind == "verdicts":
            study = add_verdicts(study, table)
    for log in list_sources(judge_logs):
        study = add_verdicts(study, _read_logged_verdicts(study, Path(log)))
    return select_models(study, models)


def select_models(study: Study, models: Models) -> Study:
    """Keep the battles among `models` and the ratings of their captions. Ids do not change."""
    if not models:
        return study
    names = _parse_model_names(study, models)
    captions = study.captions[study.captions["model"].isin(names)]
    battle_mask = study.battles[["model_a", "model_b"]].isin(names).all(axis=1)
    rating_mask = study.ratings["caption_id"].isin(captions["caption_id"])
    battles, ratings = study.battles[battle_mask], study.ratings[rating_mask]
    masks = {"battles": battle_mask, "ratings": rating_mask}
    masks = {kind: mask for kind, mask in masks.items() if len(mask)}
    if masks:
        judged_ids = {*battles["id_a"], *battles["id_b"], *ratings["caption_id"]}
        if battles.empty and ratings.empty:
            raise InputError(f"{study.name} has no votes among the models {format_values(names)}.")
        captions = captions[captions["caption_id"].isin(judged_ids)]

    dropped = dict(study.dropped_by_kind)
    for kind, mask in masks.items():
        unselected = Counter({UNSELECTED_MODEL: int((~mask).sum())})
        dropped[kind] = Counter(dropped.get(kind)) + unselected
    extra_columns = study.extra_columns
    if len(extra_columns):
        extra_columns = extra_columns[next(iter(masks.values()))]
    tables = {
        "captions": captions,
        "references": study.references[study.references["image"].isin(captions["image"])],
        "battles": battles,
        "ratings": ratings,
        "scores": study.scores[study.scores["caption_id"].isin(captions["caption_id"])],
        "verdicts": study.verdicts[study.verdicts["battle"].isin(battles["battle"])],
        "model_scores": study.model_scores[study.model_scores["model"].isin(names)],
        "extra_columns": extra_columns,
    }
    fields: dict[str, Any] = {name: table.reset_index(drop=True) for name, table in tables.items()}
    return replace(study, **fields, dropped_by_kind=dropped)


def _parse_model_names(study: Study, models: str | Sequence[str]) -> list[str]:
    """Split each entry of `models` at commas, unless it is the name of a model in `study`."""
    columns = [study.battles["model_a"], study.battles["model_b"], study.captions["model"]]
    known_names = set(pd.concat([*columns, study.model_scores["model"]]).dropna().unique())
    if not known_names:
        raise InputError(f"{study.name} names no models, so none can be selected.")
    names = []
    for entry in [models] if isinstance(models, str) else map(str, models):
        parts = [entry] if entry in known_names else entry.split(",")
        names += [part.strip() for part in parts if part.strip()]
    for name in names:
        if name not in known_names:
            choices = ", ".join(sorted(known_names))
            raise InputError(f"{study.name} has no model {name!r}. Its models are {choices}.")
    return names


def _is_study_name(source: Source) -> bool:
    if not isinstance(source, str) or source == "-":
        return False
    if Path(source).exists() and not Path(source).is_dir():
        return False
    if source not in STUDIES and not Path(source).suffix:
        names = ", ".join(STUDIES)
        raise InputError(f"{source} is neither a file nor a study. The studies are {names}.")
    return source in STUDIES


def read_long_model_scores(source: Source | InputTable) -> pd.DataFrame:
    """Read a table of models' scores as `model, rater, score`."""
    table = read_model_scores(source)
    return table.frame.melt("model", get_score_columns(table), "rater", "score").dropna()


def _read_logged_verdicts(study: Study, log: Path) -> pd.DataFrame:
    from capaudit.judge.verdicts import verdicts_from_log

    texts = study.captions.set_index("caption_id")["caption"]
    battles = study.battles.drop_duplicates("battle")
    pairs = battles.assign(
        caption_a=battles["id_a"].map(texts), caption_b=battles["id_b"].map(texts)
    )
    columns = ["image", "model_a", "model_b", "caption_a", "caption_b"]
    return verdicts_from_log(log, pairs[columns], study.references)
