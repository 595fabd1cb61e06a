"""Convert nested fields and lists of judgments to columns and rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.cells import (
    SEQUENCE_TYPES,
    get_first_value,
    has_numbers,
    parse_literal,
)
from capaudit.tables.column_names import (
    NUMBERED_JUDGMENTS,
    START_TIME,
    TIME_SPAN,
    VALUE_ROLES,
    get_excluded_flag,
    get_excluded_statuses,
    get_field_name,
    get_role_names,
    normalize_name,
)
from capaudit.tables.columns import find_mapped_columns, has_column, has_exact_column
from capaudit.tables.json_records import create_table
from capaudit.tables.limits import MAX_REPEATED_CHARACTERS
from capaudit.tables.table import InputTable, format_value, format_values, validate_row_count

MAX_NESTED_FIELDS = 200
# The turns of a conversation include the prompt, so they are not alternative texts.
TURN_FIELDS = {"role", "from"}


def flatten_fields(table: InputTable) -> InputTable:
    """Replace each column of objects with a column for each field, such as `doc.answer`."""
    if not any(table.frame.dtypes == "object"):
        return table
    columns: dict[str, pd.Series] = {}
    for name, cells in table.frame.items():
        for path, values in _iterate_fields(str(name), cells):
            columns.setdefault(path, values)
    return replace(table, frame=pd.DataFrame(columns, copy=False))


def _iterate_fields(name: str, cells: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    may_be_nested = cells.dtype == object and isinstance(get_first_value(cells), dict | None)
    values = cells.dropna() if may_be_nested else ()
    is_nested = all(isinstance(value, dict) for value in values)
    keys = dict.fromkeys(key for value in values for key in value) if is_nested else {}
    if not 0 < len(keys) <= MAX_NESTED_FIELDS:
        yield name, cells
        return
    for key in keys:
        field_values = [cell.get(key) if isinstance(cell, dict) else None for cell in cells]
        field_cells = pd.Series(field_values, cells.index, dtype=object)
        yield from _iterate_fields(f"{name}.{key}", field_cells)


def get_items(value: Any) -> list[Any]:
    """Return the items of `value` if it is a list or array, and otherwise none."""
    return list(value) if isinstance(value, SEQUENCE_TYPES) else []


def get_objects(value: Any) -> list[dict[str, Any]]:
    """Return those items of `value` that are objects."""
    return [item for item in get_items(value) if isinstance(item, dict)]


def find_judgment_list(table: InputTable) -> str | None:
    """Return the column whose cells list several values of the table's main role, if any."""
    roles = VALUE_ROLES.get(table.kind, ())
    aliases = {name for role in roles for name in get_role_names(role, table.options)}
    is_text = "caption" in roles or "reference" in roles
    for name, cells in table.frame.items():
        is_named = get_field_name(str(name)) in aliases or normalize_name(name) in aliases
        value = get_first_value(cells) if is_named or cells.dtype == object else None
        if is_named and not is_text and isinstance(value, str) and value.startswith("["):
            value = parse_literal(value)
        if not isinstance(value, SEQUENCE_TYPES):
            continue
        fields = {normalize_name(field) for item in get_objects(value) for field in item}
        if is_named and not is_text and (fields or _is_judgment_column(table, str(name))):
            return str(name)
        if is_named and not fields and _find_parallel_lists(table, str(name)):
            return str(name)
        if not fields & aliases or (is_text and fields & TURN_FIELDS):
            continue
        if is_named and _has_row_fields(table, cells):
            return str(name)
        if not any(has_column(table, role) for role in roles):
            return str(name)
    return None


def _is_row_mark(table: InputTable, name: str) -> bool:
    """Return whether the field `name` can exclude a row."""
    is_flag = get_excluded_flag(name, table.kind) is not None
    return is_flag or bool(get_excluded_statuses(name, table.kind))


def _has_row_fields(table: InputTable, lists: pd.Series) -> bool:
    """Return whether any object in `lists` has a field that only a row of its own can keep."""
    fields = set().union(*(item for item in lists.explode().to_numpy() if isinstance(item, dict)))
    where_names = set(map(normalize_name, table.options.where or {}))
    return any(
        _is_row_mark(table, field)
        or normalize_name(field) in {"model", *where_names}
        or TIME_SPAN.fullmatch(normalize_name(field))
        or START_TIME.fullmatch(normalize_name(field))
        for field in fields
    )


def _find_parallel_lists(table: InputTable, name: str) -> list[str]:
    """Return the columns that list an annotator or a flag for each item of the column `name`."""
    annotator_names = get_role_names("annotator", table.options)

    def count_items(column: str) -> list[int]:
        return [len(get_items(cell)) for cell in table.frame[column]]

    return [
        column
        for column in table.frame.columns.drop(name)
        if (normalize_name(column) in annotator_names or _is_row_mark(table, column))
        and isinstance(get_first_value(table.frame[column]), SEQUENCE_TYPES)
        and count_items(column) == count_items(name)
    ]


def find_judgment_columns(table: InputTable) -> tuple[str, list[str]] | None:
    """Return a role and its columns, such as `rating_1, rating_2`, if no one column has it."""
    roles = [role for role in VALUE_ROLES.get(table.kind, ()) if role in NUMBERED_JUDGMENTS]
    for role in roles:
        names = [n for n in table.frame if NUMBERED_JUDGMENTS[role].fullmatch(normalize_name(n))]
        if role == "rating":
            names = [name for name in names if has_numbers(table.frame[name], table.name)]
        if len(names) < 2:
            continue
        is_mapped = any(find_mapped_columns(table, value_role) for value_role in roles)
        if not is_mapped and not any(has_column(table, value_role) for value_role in roles):
            return role, names
    return None


def read_judgment_columns(table: InputTable) -> InputTable:
    """Create a row for each cell of the numbered columns. Rows are then numbered by cell."""
    match = find_judgment_columns(table)
    assert match is not None
    role, names = match
    lists = pd.Series(table.frame[names].to_numpy().tolist(), table.frame.index)
    table = table.drop_columns(names).assign_columns(**{role: lists})
    table = table.add_note(f"read each of {format_values(names)} as one {role}.")
    return _expand_lists(table, role)


def _is_judgment_column(table: InputTable, name: str) -> bool:
    """Return whether `name` is the column that would be read as the winner or rating."""
    roles = VALUE_ROLES[table.kind]
    remaining_table = table.drop_columns([name])
    is_mapped = any(name in find_mapped_columns(table, role) for role in roles)
    return is_mapped or not any(has_exact_column(remaining_table, role) for role in roles)


def read_judgment_lists(table: InputTable) -> InputTable:
    """Create a row for each item of the list column. Rows are then numbered by item."""
    table = flatten_fields(table)
    name = find_judgment_list(table)
    assert name is not None
    return _expand_lists(table, name)


def _validate_repeated_size(table: InputTable, name: str, item_counts: pd.Series) -> None:
    """Raise if repeating each row's texts `item_counts` times exceeds the limit."""
    texts = table.frame.drop(columns=name)
    sizes = texts.map(lambda cell: len(cell) if isinstance(cell, str) else 1).sum(axis=1)
    if (sizes * item_counts).sum() > MAX_REPEATED_CHARACTERS:
        raise InputError(
            f"{table.name} expands to more than {MAX_REPEATED_CHARACTERS:,} characters with a row "
            f"for each item of {format_value(name)}, which is the limit."
        )


def _expand_lists(table: InputTable, name: str) -> InputTable:
    lists = table.frame[name].astype(object)
    lists = lists.map(lambda cell: parse_literal(cell) if isinstance(cell, str) else cell)
    items = lists.explode()
    validate_row_count(table.name, len(items))
    _validate_repeated_size(table, name, items.index.value_counts())
    index = pd.RangeIndex(1, len(items) + 1)
    frame = table.frame.drop(columns=name).loc[items.index].set_axis(index)
    for parallel_name in _find_parallel_lists(table, name):
        frame[parallel_name] = table.frame[parallel_name].explode().to_numpy()
    # Equal judgments in one list are distinct, and must not be taken for repeated rows.
    frame[f"position in {name}"] = items.groupby(level=0).cumcount().to_numpy() + 1
    records = [item if isinstance(item, dict) else {"value": item} for item in items]
    fields = create_table(dict(zip(index, records, strict=True)), table.name).frame
    for field, cells in fields.items():
        if field != "value":
            frame[f"{name}.{field}" if field in frame else field] = cells
        elif cells.notna().any():
            frame[name] = cells
    images = table.images
    if images is not None:
        images = images.reindex(items.index).set_axis(index).dropna()
    return replace(table, frame=frame, row_count=len(frame), images=images)
