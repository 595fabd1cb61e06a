"""Find the records in a JSON or JSON Lines document."""

import json
import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.column_names import (
    VALUE_ROLES,
    get_aliases,
    get_known_names,
    get_role_names,
    normalize_name,
)
from capaudit.tables.images import match_images
from capaudit.tables.table import (
    InputTable,
    ReadOptions,
    format_values,
    validate_density,
    validate_row_count,
)

NOT_SPACE = re.compile(r"\S")
WRAPPER = re.compile(
    "data|database|records|rows|items|results|predictions|"
    "annotations|captions|references|battles|votes|ratings|scores|verdicts"
)


@dataclass(frozen=True)
class _Schema:
    """The normalized field names to look for.

    Attributes:
        known_names: The names of all roles.
        key_names: The names that identify a record's image or models.
        value_names: The names of the observations in the expected kind of table.
        mapping_columns: The column names for the keys and values of a mapping.
    """

    known_names: set[str]
    key_names: set[str]
    value_names: set[str]
    mapping_columns: tuple[str, str]


def read_json(
    text: str, name: str, kind: str, options: ReadOptions, mapping_columns: tuple[str, str]
) -> InputTable:
    """Read the records in `text`. `mapping_columns` names the keys and values of a mapping."""
    key_roles, value_roles = ("image", "model", "model_a"), VALUE_ROLES.get(kind, ())
    key_names = {alias for role in key_roles for alias in get_role_names(role, options)}
    value_names = {alias for role in value_roles for alias in get_role_names(role, options)}
    key_names -= {"id", "index", "key"}
    schema = _Schema(get_known_names(options), key_names, value_names, mapping_columns)
    values = _decode_values(text, name)
    document = next(iter(values.values()))
    is_json_lines = name.lower().endswith(".jsonl") and _is_record(document, schema.known_names, 1)
    if len(values) > 1 or is_json_lines or _is_label_studio_task(document):
        return create_table(values, name)
    return _read_document(document, name, schema)


def create_table(records: dict[int, Any], name: str) -> InputTable:
    """Create a table from `records`, whose keys are row numbers."""
    validate_row_count(name, len(records))
    for row, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f"{name}, row {row}: expected an object with named fields.")
    rows = list(records.values())
    validate_density(name, len(rows), len(set().union(*rows)), sum(map(len, rows)))
    try:
        # With `object`, a gap in a column of long ids does not round them to floats.
        return InputTable(pd.DataFrame(rows, index=list(records), dtype=object), name)
    except UnicodeEncodeError as error:
        raise InputError(f"{name}: a field's name holds half of a Unicode character.") from error


def _is_label_studio_task(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return isinstance(document.get("data"), dict) and isinstance(document.get("annotations"), list)


def _read_document(document: Any, name: str, schema: _Schema) -> InputTable:
    if isinstance(document, list):
        return create_table(dict(enumerate(document, 1)), name)
    if not isinstance(document, dict):
        raise InputError(f"{name} holds a single value, where a list of records is expected.")
    if _is_record_list(document.get("annotations")):
        return replace(_read_document(document["annotations"], name, schema), document=document)
    if (content := _find_wrapped_table(document, schema)) is not None:
        return _read_document(content, name, schema)
    if _is_record(document, schema.known_names):
        return create_table({1: document}, name)
    return _read_mapping(document, name, schema.known_names, schema.mapping_columns)


def _find_wrapped_table(document: dict[str, Any], schema: _Schema) -> Any:
    """Return the value of the only key of `document` that holds the table, if there is one."""
    table_keys: list[str] = []
    for depth in range(3):
        table_keys = table_keys or [
            key for key, value in document.items() if _has_records(value, schema.key_names, depth)
        ]
    if len(table_keys) == 1:
        return document[table_keys[0]]
    list_keys = [key for key, value in document.items() if _is_record_list(value)]
    value_keys = [key for key in table_keys if _has_records(document[key], schema.value_names, 0)]
    for keys in (value_keys, list_keys):
        if len(keys) == 1 < len(document):
            return document[keys[0]]
    wrappers = [key for key in document if WRAPPER.fullmatch(normalize_name(key))]
    if len(wrappers) != 1 or table_keys:
        return None
    content = document[wrappers[0]]
    if not isinstance(content, dict):
        return content if _is_record_list(content) else None
    # In a table that is stored by column, every column has the same keys.
    is_column = len(document) > 1 and all(
        isinstance(other, dict) and other.keys() == content.keys() for other in document.values()
    )
    return None if is_column else content


def _has_records(value: Any, field_names: set[str], depth: int) -> bool:
    """Return whether `value` has records with one of `field_names`, `depth` levels down."""
    if depth:
        children = value.values() if isinstance(value, dict) else ()
        return any(_has_records(child, field_names, depth - 1) for child in children)
    return _is_record_list(value) and any(
        normalize_name(field) in field_names for field in value[0]
    )


def _decode_values(text: str, name: str) -> dict[int, Any]:
    """Return the JSON values in `text`, keyed by the line on which each starts."""

    def create_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            duplicates = [
                key for key, count in Counter(key for key, _ in pairs).items() if count > 1
            ]
            raise InputError(
                f"{name}: an object has the key {format_values(duplicates)} more than once."
            )
        return record

    decoder = json.JSONDecoder(object_pairs_hook=create_object, strict=False)
    values: dict[int, Any] = {}
    line, previous, start = 1, 0, _skip_whitespace(text, 0)
    try:
        while start < len(text):
            # Values that share a line are numbered on from it.
            line += max(text.count("\n", previous, start), bool(values))
            values[line], end = decoder.raw_decode(text, start)
            is_next_line = text.startswith("\n{", end)
            previous, start = start, end + 1 if is_next_line else _skip_whitespace(text, end)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})."
        ) from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name}, line {line}: {error}") from error
    except RecursionError as error:
        raise InputError(f"{name} is nested too deeply to be a table.") from error
    return values


def _skip_whitespace(text: str, offset: int) -> int:
    match = NOT_SPACE.search(text, offset)
    return match.start() if match else len(text)


def _is_record(document: Any, known_names: set[str], min_known_count: int = 2) -> bool:
    """Return whether `document` is a single record, as in a JSON Lines file of one line."""
    return (
        isinstance(document, dict)
        and any(
            normalize_name(key) in known_names and isinstance(value, str | int | float)
            for key, value in document.items()
        )
        and sum(normalize_name(key) in known_names for key in document) >= min_known_count
    )


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _read_mapping(
    document: dict[str, Any], name: str, known_names: set[str], mapping_columns: tuple[str, str]
) -> InputTable:
    """Read a table that is stored by column, or a mapping from images or models to values."""
    key_column, value_column = mapping_columns
    values = list(document.values())
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        header = [str(title) for title in document["columns"]]
        rows = (
            dict(zip(header, row, strict=True))
            if isinstance(row, list) and len(row) == len(header)
            else row
            for row in document["data"]
        )
        return create_table(dict(enumerate(rows, 1)), name)
    is_by_column = any(normalize_name(key) in known_names for key in document) and len(document) > 1
    if is_by_column and all(isinstance(value, list | dict) for value in values):
        if len({len(value) for value in values}) > 1:
            raise InputError(f"{name}: the columns {format_values(document)} differ in length.")
        frame = pd.DataFrame(
            {key: pd.Series(cells, dtype=object) for key, cells in document.items()}
        )
        return InputTable(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), name)
    records = [
        (_add_key(key, item, key_column) if isinstance(value, list) else {key_column: key, **item})
        if isinstance(item, dict)
        else {key_column: key, value_column: item}
        for key, value in document.items()
        for item in (value if isinstance(value, list) and value else [value])
    ]
    return create_table(dict(enumerate(records, 1)), name)


def _add_key(key: str, record: dict[str, Any], key_column: str) -> dict[str, Any]:
    """Add `key` to `record`: as the image, or as the model if `record` has another image."""
    aliases = [*get_aliases(key_column)[0], *get_aliases(key_column)[1]]
    ids = [str(value) for field, value in record.items() if normalize_name(field) in aliases]
    if not ids or match_images([key], ids[:1], key) or key in ids:
        return {key_column: key, **record}
    # Lists of whole records under names that are not their images: one list for each model.
    return {"key": key, **record}
