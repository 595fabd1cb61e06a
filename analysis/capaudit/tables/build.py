"""Build a `Study` from tables, and assign the ids of its captions and battles."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.study import CAPTION_KEY, COLUMNS, Study
from capaudit.tables.cells import get_first_value, parse_ids, parse_text
from capaudit.tables.clusters import has_image_ids, merge_battle_units, merge_rating_units
from capaudit.tables.column_names import TEXT_ROLES, get_field_name, get_role_names
from capaudit.tables.columns import (
    find_mapped_columns,
    find_reference_columns,
    get_vote_kind,
    is_vague_id,
)
from capaudit.tables.images import unpack_images, validate_image_directory
from capaudit.tables.keys import (
    align_image_ids,
    factorize_rows,
    format_keys,
    normalize_keys,
    unify_image_ids,
)
from capaudit.tables.raters import record_input
from capaudit.tables.read import (
    BATTLE_DETAILS,
    read_battles,
    read_captions,
    read_ratings,
    read_references,
)
from capaudit.tables.references import (
    drop_unreferenced_images,
    find_reference_models,
    get_file_names,
    join_references,
    read_carried_references,
    split_reference_sets,
)
from capaudit.tables.rows import ID_ROLES
from capaudit.tables.sources import load_table
from capaudit.tables.table import (
    InputTable,
    Source,
    format_value,
    format_values,
    get_stem,
    reject_rows,
)
from capaudit.tables.winners import parse_label

CAPTION_DETAILS = ("by_human", "corpus")
NUMBER_COLUMNS = ("rating", "probability", "by_human")
# The required and the optional columns of each argument that is a DataFrame.
SCHEMAS = {
    "captions": (("image", "caption"), ("model", *CAPTION_DETAILS)),
    "references": (("image", "reference"), ("file",)),
    "battles": (
        ("model_a", "model_b", "winner"),
        (*BATTLE_DETAILS, "probability", "unit", "corpus"),
    ),
    "ratings": (
        ("image", "caption", "rating"),
        ("model", "annotator", "aspect", "unit", *CAPTION_DETAILS),
    ),
}


def build_study(
    name: str,
    *,
    captions: pd.DataFrame | None = None,
    references: pd.DataFrame | None = None,
    battles: pd.DataFrame | None = None,
    ratings: pd.DataFrame | None = None,
    **study_fields: Any,
) -> Study:
    """Build a study from DataFrames with the columns in `SCHEMAS`.

    No layout, column or image id is guessed. A winner is a side, or else a model's exact name.
    Caption ids increase in order of first appearance: in `captions`, then in `ratings`, then in
    `battles`. Battles and ratings keep their order.
    """
    frames = {"captions": captions, "battles": battles, "ratings": ratings}
    tables = {kind: _convert_frame(f, kind) for kind, f in frames.items() if f is not None}
    study = _create_study(name, tables, study_fields)
    if references is None:
        return study
    frame = _convert_frame(references, "references").frame.drop(columns="row")
    frame = frame.dropna(axis=1, how="all")
    if tables:
        frame = frame[frame["image"].isin(set(study.captions["image"]))]
    return replace(study, references=frame.reset_index(drop=True))


def read_study(
    source: Source | InputTable,
    *,
    references: Source | InputTable | None = None,
    captions: Source | InputTable | None = None,
    images: str | os.PathLike[str] | None = None,
) -> Study:
    """Read a study from a user's battles or ratings in `source`.

    `captions` has the texts of battles that name only the image and models. Without `references`,
    the reference columns of `source` or `captions` are used.
    """
    validate_image_directory(images)
    source_table = load_table(source, "votes")
    kind = get_vote_kind(source_table)
    votes = read_battles(source_table) if kind == "battles" else read_ratings(source_table)
    votes = _drop_repeated_votes(unify_image_ids(votes), source_table)
    votes, unit = _assign_units(votes, source_table)
    if images is None and source_table.images is not None:
        images = unpack_images(source_table.images, votes.frame.set_index("row")["image"])

    reference_table: InputTable | None
    if references is not None:
        reference_table = read_references(references)
        votes = drop_unreferenced_images(votes, reference_table)
    elif kind == "battles":
        reference_table = read_carried_references(source_table)
    else:
        votes, reference_table = split_reference_sets(votes, source_table)
    tables = {kind: votes}
    if captions is not None:
        caption_source = load_table(captions, "captions")
        texts = unify_image_ids(read_captions(caption_source))
        aligned = align_image_ids(texts.frame, votes.frame["image"], texts.name)
        texts = texts.assign_columns(image=aligned["image"])
        reference_table = reference_table or read_carried_references(caption_source)
        if references is not None and reference_table:
            texts = drop_unreferenced_images(texts, reference_table)
        tables["captions"] = texts

    fields = {
        "images": None if images is None else Path(images),
        "unit": unit,
        "extra_columns": _get_extra_columns(votes, source_table),
    }
    study = record_input(_create_study(get_stem(source, "votes"), tables, fields), votes)
    image_column = votes.roles.get("image") or ""
    has_ids = bool(image_column) or unit == "question"
    if has_ids and not has_image_ids(getattr(study, kind)):
        study = _merge_reused_captions(study, kind, has_named_units=not is_vague_id(image_column))
    other_inputs = [tables["captions"]] if "captions" in tables else []
    if reference_table:
        joined, reference_table = join_references(reference_table, study.captions["image"], votes)
        study = replace(study, references=joined)
        other_inputs.append(reference_table)
    for table in other_inputs:
        # `Study.dropped` counts votes, so other dropped rows are counted in the notes.
        study = record_input(study, replace(table, notes=tuple(table.all_notes)))
    return _mark_human_models(study)


def build_template(study: Study) -> pd.DataFrame:
    """Return the captions to score: `image, model, caption, [file], reference_1...`.

    With a column of numbers added, it is a scores file.
    """
    keys = study.captions[list(CAPTION_KEY)].dropna(axis=1, how="all")
    if "image" not in keys and "caption" not in keys:
        raise InputError(f"{study.name} has neither images nor captions, so nothing to score.")
    if study.references.empty:
        return keys
    if files := get_file_names(study.references):
        keys = keys.assign(file=keys["image"].map(files))
    number = study.references.groupby("image").cumcount() + 1
    wide = study.references.assign(number=number).pivot(
        index="image", columns="number", values="reference"
    )
    return keys.join(wide.add_prefix("reference_"), on="image")


def _convert_frame(frame: pd.DataFrame, kind: str) -> InputTable:
    """Convert the columns that `SCHEMAS` lists for `kind` to their types."""
    required, optional = SCHEMAS[kind]
    name = f"the {kind} table"
    if missing := [column for column in required if column not in frame]:
        raise InputError(f"{name} has no column {format_values(missing)}.")
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    columns = {}
    for column in (*required, *optional):
        if column in NUMBER_COLUMNS:
            columns[column] = frame[column].astype(float) if column in frame else np.nan
        elif column not in frame or (column in optional and frame[column].isna().all()):
            columns[column] = pd.Series(index=frame.index, dtype="str")
        else:
            text = (parse_ids if column in ID_ROLES else parse_text)(frame[column], name)
            columns[column] = text if column in TEXT_ROLES else text.mask(text == "")
    table = InputTable(pd.DataFrame(columns), name)
    for column in {"winner", "rating"}.intersection(required):
        table = table.drop_rows(table.frame[column].isna(), f"no {column}")
    if kind == "battles":
        labels = table.frame["winner"]
        winners = labels.map({label: parse_label(label) for label in labels.unique()})
        for side in "ab":
            is_winner = winners.isna() & (labels == table.frame[f"model_{side}"])
            winners = winners.astype("str").mask(is_winner, side)
        reject_rows(name, winners.isna(), "the winner {} is no side, tie or model.", labels)
        table = table.assign_columns(winner=winners.astype("str"))
    return replace(table, frame=table.frame.assign(row=table.frame.index).reset_index(drop=True))


def _create_study(name: str, tables: dict[str, InputTable], fields: dict[str, Any]) -> Study:
    """Create a study from the `captions`, `ratings` and `battles` in `tables`."""
    battles, ratings = tables.get("battles"), tables.get("ratings")
    mentions: dict[str, pd.DataFrame] = {
        kind: tables[kind].frame for kind in ("captions", "ratings") if kind in tables
    }
    if battles:
        mentions |= {side: _get_side(battles, side, tables.get("captions")) for side in "ab"}
    frames: dict[str, Any] = {}
    if mentions:
        frames["captions"], ids = _assign_caption_ids(mentions)
    if battles:
        frames["battles"] = _assign_battle_ids(battles.frame, ids["a"], ids["b"])
        if battles.frame.filter(["image", "unit"]).isna().all(axis=None):
            fields = {"unit": "row", **fields}
    if ratings:
        frame = ratings.frame.assign(caption_id=ids["ratings"], unit=_get_units(ratings.frame))
        frames["ratings"] = frame[list(COLUMNS["ratings"])]
    dropped: Counter[str] = Counter(fields.get("dropped"))
    for votes in filter(None, (battles, ratings)):
        dropped.update(votes.dropped)
    notes = tuple(fields.get("notes", ()))
    study = Study(name, **{**fields, **frames, "dropped": dict(+dropped), "notes": notes})
    if battles and study.unit == "row" and battles.frame["image"].isna().all():
        return _merge_reused_captions(study, "battles")
    return study


def _merge_reused_captions(study: Study, kind: str, *, has_named_units: bool = False) -> Study:
    """Make one unit of the `kind` of rows that reuse a caption, as a rater's error on it recurs."""
    if study.captions["caption"].isna().all():
        return study
    rows = getattr(study, kind)
    merge_units = merge_battle_units if kind == "battles" else merge_rating_units
    units = merge_units(rows, study.captions, has_named_units=has_named_units)
    if (unit_count := units.nunique()) == rows["unit"].nunique():
        return study
    note = (
        f"{kind.capitalize()} that reuse a caption are resampled together, "
        f"in {unit_count:,} clusters."
    )
    tables = {kind: rows.assign(unit=units)}
    return replace(study, **tables, unit="cluster", notes=(*study.notes, note))


def _get_extra_columns(votes: InputTable, source: InputTable) -> pd.DataFrame:
    """Return the scalar columns of `source` that have no role, aligned with `votes`."""
    used_names = {*votes.roles.values(), *find_reference_columns(source)}
    names = [
        name
        for name, cells in source.frame.items()
        if name not in used_names and pd.api.types.is_scalar(get_first_value(cells))
    ]
    return source.frame.loc[votes.frame["row"], names].set_axis(votes.frame.index)


def _drop_repeated_votes(votes: InputTable, source: InputTable) -> InputTable:
    """Drop the rows of a named annotator that equal an earlier row in every column.

    Equal rows without an annotator may be different people's votes, so they all count.
    """
    frame = votes.frame
    is_candidate = frame["annotator"].notna() & frame["image"].notna()
    if is_candidate.any():
        is_candidate &= frame.drop(columns="row").duplicated(keep=False)
    if not is_candidate.any():
        return votes
    repeated = source.frame.loc[frame["row"][is_candidate]].map(str).duplicated()
    return votes.drop_rows(frame["row"].isin(repeated.index[repeated]), "repeated row")


def _assign_units(votes: InputTable, source: InputTable) -> tuple[InputTable, str]:
    """Add `unit` to `votes`, and return what it stands for: image, question or row.

    An image comes first: one prompt for many images does not make them one question.
    """
    frame, image = votes.frame, votes.roles.get("image")
    mapped_names = find_mapped_columns(source, "question")
    if image and not is_vague_id(image) and not mapped_names and frame["image"].notna().any():
        return votes, "image"
    names = get_role_names("question")
    questions = {
        name: _strip_cells(source.frame.loc[frame["row"], name]).set_axis(frame.index)
        for name in mapped_names or [name for name in source.frame if get_field_name(name) in names]
    }
    counts = {name: texts.nunique() for name, texts in questions.items()}
    if not (varied := [name for name in questions if counts[name] > 1 or mapped_names]):
        return votes, "row" if frame["image"].dropna().is_unique else "image"
    coarsest = min(varied, key=counts.__getitem__)
    votes = votes.assign_columns(unit=questions[coarsest])
    return votes.add_note(
        f"rows that share {format_value(coarsest)} are resampled together."
    ), "question"


def _strip_cells(cells: pd.Series) -> pd.Series:
    texts = cells.astype("str").str.strip()
    return texts.mask(texts == "")


def _mark_human_models(study: Study) -> Study:
    """Set `by_human` for the models whose captions are the references."""
    captions = study.captions
    if study.references.empty:
        return study
    models = find_reference_models(captions[~captions["by_human"]], study.references)
    if not models:
        return study
    note = (
        f"The captions of {format_values(models)} are the references, "
        "so they count as human-written."
    )
    marked = captions.assign(by_human=captions["by_human"] | captions["model"].isin(models))
    return replace(study, captions=marked, notes=(*study.notes, note))


def _get_side(battles: InputTable, side: str, captions: InputTable | None) -> pd.DataFrame:
    """Return the captions on one `side` of `battles`, from `captions` if it has no texts."""
    frame = battles.frame.rename(columns={f"model_{side}": "model", f"caption_{side}": "caption"})
    if captions is None or frame["caption"].notna().any():
        return frame
    key = ["image", "model"]
    texts = captions.frame.drop_duplicates(list(CAPTION_KEY))
    caption_keys, battle_keys = factorize_rows(
        normalize_keys(texts[key]), normalize_keys(frame[key])
    )
    by_key = texts.set_axis(caption_keys)
    if (is_missing := ~np.isin(battle_keys, caption_keys)).any():
        missing_key = format_keys(frame[key][is_missing])
        cause = f"{captions.name} has no caption for image and model {missing_key}."
        reject_rows(battles.name, pd.Series(is_missing, frame["row"]), cause)
    reject_rows(
        captions.name,
        pd.Series(by_key.index.duplicated(), texts["row"]),
        f"a second caption of image {{}} by one model, and {battles.name} does not say which "
        "was shown. Give it caption_a and caption_b columns.",
        texts["image"],
    )
    return by_key.loc[battle_keys]


def _assign_caption_ids(mentions: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the distinct captions, and the caption id of each row in `mentions`."""
    parts = [frame.filter([*CAPTION_KEY, *CAPTION_DETAILS]) for frame in mentions.values()]
    ids = factorize_rows(*(part[list(CAPTION_KEY)] for part in parts))
    first = np.unique(np.concatenate(ids), return_index=True)[1]
    captions = pd.concat(parts).iloc[first].reset_index(drop=True)
    by_name = (captions["model"].str.lower() == "human").astype(float)
    captions["by_human"] = captions.get("by_human", by_name).fillna(by_name).astype(bool)
    captions["caption_id"] = captions.index
    corpus = ["corpus"] if "corpus" in captions and captions["corpus"].notna().any() else []
    return captions[[*COLUMNS["captions"], *corpus]], dict(zip(mentions, ids, strict=True))


def _assign_battle_ids(frame: pd.DataFrame, id_a: np.ndarray, id_b: np.ndarray) -> pd.DataFrame:
    # With neither image nor text, nothing shows that two votes are on the same captions.
    unknown = frame["image"].isna() & frame["caption_a"].isna()
    pair = np.where(unknown, -frame["row"], id_a << 32 | id_b)
    numbered = frame.assign(
        battle=pd.factorize(pair)[0], unit=_get_units(frame), id_a=id_a, id_b=id_b
    )
    return numbered[list(COLUMNS["battles"])]


def _get_units(frame: pd.DataFrame) -> pd.Series:
    """Return the resampling unit of each row: `unit`, else `image`, else the row number."""
    unit = frame["unit"].fillna(frame["image"]) if "unit" in frame else frame["image"]
    return unit.fillna("row " + frame["row"].astype("str")) if unit.hasnans else unit
