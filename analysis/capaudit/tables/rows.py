"""Convert a table's resolved columns to their types, and validate its rows."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from capaudit.errors import InputError
from capaudit.study import CAPTION_KEY
from capaudit.tables.cells import has_numbers, parse_captions, parse_ids, parse_numbers, parse_text
from capaudit.tables.column_names import TEXT_ROLES, get_non_metric_role, normalize_name
from capaudit.tables.columns import (
    add_guess_note,
    find_image_columns,
    find_mapped_columns,
    find_reference_columns,
)
from capaudit.tables.images import SUFFIX
from capaudit.tables.limits import MAX_MODELS
from capaudit.tables.table import (
    InputTable,
    format_value,
    format_values,
    get_header_hint,
    reject_rows,
)

MODEL_ROLES = ("model", "model_a", "model_b")
NUMBER_ROLES = ("rating", "probability")
ID_ROLES = ("image", "annotator", "tier")
# Row numbers, and the keys that capaudit's own templates have. Skipping them needs no note.
INDEX_COLUMN = re.compile(r"|id|index|row|unnamed\d+|captionid|imageid|byhuman|file")


def validate_rows(
    table: InputTable, roles: dict[str, str], required: Sequence[str], optional: Sequence[str]
) -> InputTable:
    """Return a table with one typed column for each role in `required` and `optional`.

    `roles` has the source's column for each role. An empty caption is empty text; any other
    empty cell is missing.
    """
    table = add_guess_note(table, roles.items())
    essential_roles = (*required, *MODEL_ROLES, *TEXT_ROLES)
    _validate_row_lengths(table, [name for role, name in roles.items() if role in essential_roles])
    columns = {role: _parse_column(role, table.frame[name], table) for role, name in roles.items()}

    text_roles = [role for role in TEXT_ROLES if role in columns]
    if all(role in optional and (columns[role] == "").all() for role in text_roles):
        columns = {role: cells for role, cells in columns.items() if role not in text_roles}
    elif null_count := sum(int(table.frame[roles[role]].isna().sum()) for role in text_roles):
        note = f"captions that are null or absent, and taken as empty: {null_count:,}."
        table = table.add_note(note)
    columns |= _normalize_spaces({role: columns[role] for role in text_roles if role in columns})
    for role in ("image", *MODEL_ROLES):
        if role in required:
            is_empty = columns[role].isna()
            reject_rows(table.name, is_empty, f"{roles[role]} is empty.{get_header_hint(is_empty)}")
    if models := [columns[role] for role in MODEL_ROLES if role in columns]:
        _validate_models(pd.concat(models).dropna().drop_duplicates(), table.name)

    for role in optional:
        if role not in columns:
            dtype = float if role in NUMBER_ROLES else "str"
            columns[role] = pd.Series(index=table.frame.index, dtype=dtype)
    frame = pd.DataFrame(columns, columns=[*required, *optional])
    return replace(table, frame=frame, roles=roles, other_ids=_get_other_ids(table, roles, frame))


def validate_scores(
    table: InputTable, roles: dict[str, str], required: Sequence[str], optional: Sequence[str]
) -> InputTable:
    """Return the key columns in `roles`, followed by each column of scores.

    A column has one role, so a human rating, a key or a constant is not a metric.
    """
    used_names = {*roles.values(), *CAPTION_KEY, *find_reference_columns(table)}
    scores, skipped = {}, {}
    for name in table.frame:
        if name in used_names or INDEX_COLUMN.fullmatch(normalize_name(name)):
            continue
        if reason := _get_skip_reason(table, name):
            skipped[name] = reason
        else:
            scores[name] = parse_numbers(table.frame[name], table)
    if table.kind == "scores":
        constants = [name for name, cells in scores.items() if _is_constant(cells)]
        # If no column varies, the constant is the intended metric, and is reported as undefined.
        if len(constants) < len(scores):
            skipped |= dict.fromkeys(constants, "constant")
            scores = {name: cells for name, cells in scores.items() if name not in skipped}
    reasons = ", ".join(f"{format_value(name)} ({reason})" for name, reason in skipped.items())
    if not scores:
        raise InputError(
            f"{table.name} has no column of scores, which are plain numbers. "
            + (
                f"Skipped: {reasons}."
                if skipped
                else f"Its columns are {format_values(table.frame, 12)}."
            )
        )
    _validate_row_lengths(table, list(scores))
    if skipped:
        table = table.add_note(f"not read as scores: {reasons}. To use one, rename it.")
    table = validate_rows(table, roles, required, optional)
    return replace(table, frame=pd.concat([table.frame, pd.DataFrame(scores)], axis=1))


def normalize_model_name(name: str) -> str:
    """Return `name` without differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")


def _normalize_spaces(columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Replace the no-break spaces in each text that `columns` also have with ordinary spaces."""
    if all(cells.str.isascii().all() for cells in columns.values()):
        return columns
    texts = pd.concat(columns.values())
    candidates = texts[texts.str.contains("\xa0", regex=False)].unique()
    originals = {text.replace("\xa0", " "): text for text in candidates}
    duplicates = [originals[text] for text in texts[texts.isin(originals)].unique()]
    if not duplicates:
        return columns
    return {
        role: cells.mask(cells.isin(duplicates), cells.str.replace("\xa0", " "))
        for role, cells in columns.items()
    }


def _get_skip_reason(table: InputTable, name: str) -> str | None:
    if not has_numbers(table.frame[name], table.name):
        return "not numeric"
    if table.kind != "scores":
        return None
    for role in table.options.columns or {}:
        # `score` can be the rating in one file and a metric in another; the join compares them.
        if name in find_mapped_columns(table, role) and normalize_name(name) != "score":
            return f"given as {role}"
    return get_non_metric_role(name)


def _is_constant(cells: pd.Series) -> bool:
    return bool(cells.count() > 1 and cells.min() == cells.max())


def _validate_row_lengths(table: InputTable, names: Sequence[str]) -> None:
    """Raise if a row ends before one of the columns `names`: its cells may have shifted."""
    for name in names if table.has_text_rows else ():
        cause = f"the row ends before the column {format_value(name)}, so a value is missing."
        reject_rows(table.name, table.frame[name].isna(), cause)


def _get_other_ids(
    table: InputTable, roles: dict[str, str], frame: pd.DataFrame
) -> dict[str, pd.Series]:
    """Return each unused column that has one id for each image, indexed by image."""
    unused_names = [name for name in table.frame if name not in roles.values()]
    other_ids = {}
    for name in find_image_columns(table, unused_names) if "image" in roles else ():
        ids = frame[["image"]].assign(other=_parse_column("image", table.frame[name], table))
        ids = ids.dropna().drop_duplicates()
        if len(ids) and ids["image"].is_unique:
            other_ids[name] = ids.set_index("image")["other"]
    return other_ids


def _parse_column(role: str, cells: pd.Series, table: InputTable) -> pd.Series:
    if role == "rating" and str(cells.name).endswith("s") and not table.decimal_comma:
        cause = f"{{}} in {format_value(cells.name)} may be a list. Write [1, 2] or 1.2."
        reject_rows(table.name, cells.astype("str").str.contains(",", regex=False), cause, cells)
    if role in NUMBER_ROLES:
        return parse_numbers(cells, table)
    if role in TEXT_ROLES:
        return parse_captions(cells, table.name)
    text = parse_ids(cells, table.name) if role in ID_ROLES else parse_text(cells, table.name)
    if role == "image" and text.str.contains("#", regex=False).any():
        # Flickr's files append the caption's number to the image name.
        text = text.str.replace(rf"(?i)({SUFFIX})#[0-9]+$", r"\1", regex=True)
    return text.mask(text == "")


def _validate_models(models: pd.Series, name: str) -> None:
    if len(models) > MAX_MODELS:
        raise InputError(f"{name} has {len(models):,} models; the limit is {MAX_MODELS:,}.")
    spellings: dict[str, str] = {}
    for row, model in models.sort_index(kind="stable").items():
        first_spelling = spellings.setdefault(normalize_model_name(model), model)
        if first_spelling != model:
            raise InputError(
                f"{name}, row {row}: the model {format_value(model)} is also written "
                f"{format_value(first_spelling)}. Use one spelling, "
                "or give the models distinct names."
            )
