"""Load the sources of a command: read each file, apply its layout, and select its rows."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.cells import format_cell, get_first_value, parse_flags, parse_ids
from capaudit.tables.column_names import (
    ROLES,
    get_excluded_flag,
    get_excluded_statuses,
    get_role_names,
    normalize_name,
)
from capaudit.tables.columns import (
    create_missing_column_error,
    find_column,
    find_image_columns,
    find_mapped_columns,
    get_vote_kind,
    has_exact_column,
    restrict_mappings,
)
from capaudit.tables.files import read_file, validate_encoding
from capaudit.tables.images import IMAGE_NAME
from capaudit.tables.layouts import select_layout
from capaudit.tables.nested import flatten_fields
from capaudit.tables.table import (
    MAX_EXTRA_HEADERS,
    InputTable,
    ReadOptions,
    Source,
    format_value,
    format_values,
    reject_rows,
)

MIN_BASE64_CHARACTERS = 1000
SIGNATURE_BYTES = 64
# An image id has a digit or is a file name, unless the ids are words.
TYPICAL_ID = rf".*[0-9].*|{IMAGE_NAME}"
MIN_TYPICAL_IDS = 2


def load_tables(sources: Sequence[tuple[str, Source]], options: ReadOptions) -> list[InputTable]:
    """Load each `(kind, source)`, with those of the `options` that name one of its columns.

    A column mapping or `where` condition that applies to no source is an error.
    """
    validate_encoding(options.encoding)
    tables = [_load_rows(source, kind, options) for kind, source in sources]
    _validate_where(tables, options)
    _validate_line_counts(tables)
    _validate_mappings(tables, options)
    return [restrict_mappings(table) for table in tables]


def load_table(
    source: Source | InputTable,
    kind: str,
    options: ReadOptions | None = None,
    mapping_columns: tuple[str, str] | None = None,
) -> InputTable:
    """Load one `source` with its own columns, indexed by row. A loaded table is not read again.

    Args:
        kind: The expected content, such as `captions`.
        options: The read options. A loaded table keeps its own.
        mapping_columns: The column names for the keys and values of a source without a header.
    """
    if isinstance(source, InputTable):
        return source
    options = options or ReadOptions()
    validate_encoding(options.encoding)
    table = _load_rows(source, kind, options, mapping_columns)
    _validate_where([table], options)
    _validate_line_counts([table])
    return table


def _load_rows(
    source: Source, kind: str, options: ReadOptions, mapping_columns: tuple[str, str] | None = None
) -> InputTable:
    table = _extract_images(read_file(source, kind, options, mapping_columns))
    table = flatten_fields(select_layout(table).read(table))
    table = _drop_excluded_rows(_select_rows(_drop_extra_headers(table)))
    if table.frame.empty:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in table.dropped.items())
        raise InputError(f"{table.name} has no rows that can be used: {reasons or 'no data'}.")
    return table


def _drop_extra_headers(table: InputTable) -> InputTable:
    """Drop the first rows of captions or references that name the columns again.

    Raise if only their image cell suggests a header. Other kinds of table need no such check,
    since a header is not a valid winner or number.
    """
    if table.kind not in ("captions", "references") or table.is_line_aligned:
        return table
    names = find_mapped_columns(table, "image") or find_image_columns(table, list(table.frame))
    if not names or table.frame.empty:
        return table
    for row_index in table.frame.index[:MAX_EXTRA_HEADERS]:
        cells = table.frame.iloc[0]
        image, texts = str(cells[names[0]]), cells.drop(names[0])
        if re.fullmatch(TYPICAL_ID, image.lower()):
            return table
        has_text_title = any(_is_title(text, "caption", "reference") for text in texts)
        if not (has_text_title and _is_title(image, "image")):
            break
        table = table.drop_rows(pd.Series(table.frame.index == row_index), "a second header")
        if table.frame.empty:
            return table
    if table.has_text_rows:
        ids = table.frame[names[0]].fillna("").astype("str")
        is_atypical = ~ids.str.lower().str.fullmatch(TYPICAL_ID) & (ids != "")
        header_count = int(is_atypical.head(MAX_EXTRA_HEADERS).cummin().sum())
        if is_atypical.sum() == header_count <= len(ids) - MIN_TYPICAL_IDS:
            cause = (
                "{} is unlike the other image ids. If the row is a second header, delete it; "
                "otherwise move it to the end."
            )
            reject_rows(table.name, is_atypical, cause, ids)
    return table


def _is_title(cell: object, *roles: str) -> bool:
    """Return whether `cell`, or one of its words, is a column name of one of `roles`."""
    if not isinstance(cell, str):
        return False
    words = set(map(normalize_name, [cell, *cell.split()]))
    return any(words & get_role_names(role) for role in roles)


def _select_rows(table: InputTable) -> InputTable:
    """Keep the rows that have one of the `where` values in each column that the table has."""
    for name, value in (table.options.where or {}).items():
        if (column := find_column(table, name)) is None:
            continue
        values = value if isinstance(value, list | tuple | set) else [value]
        expected = [unicodedata.normalize("NFC", format_cell(item).strip()) for item in values]
        cells = parse_ids(table.frame[column], table.name)
        # JSON writes `true`, Python `True` and spreadsheets `TRUE`.
        booleans = [text.lower() for text in expected if text.lower() in ("true", "false")]
        is_selected = cells.isin([*expected, *(text.removesuffix(".0") for text in expected)])
        if booleans:
            is_selected |= cells.str.lower().isin(booleans)
        if not is_selected.any():
            raise InputError(
                f"{table.name} has no row where {format_value(column)} "
                f"is {format_values(expected)}. "
                f"Its values are {format_values(cells.unique(), 12)}."
            )
        table = table.drop_rows(~is_selected, f"{column} is not {' or '.join(expected)}")
    return table


def _drop_excluded_rows(table: InputTable) -> InputTable:
    """Drop the rows that a flag or status marks as not counting, unless an option names it."""
    used_names = {find_column(table, name) for name in table.options.where or {}}
    for role in table.options.columns or {}:
        used_names.update(find_mapped_columns(table, role))
    for name in table.frame.columns.drop(used_names, errors="ignore"):
        if (flag := get_excluded_flag(name, table.kind)) is not None:
            reason = f"{name} is {str(flag).lower()}"
            reason = "cancelled in Label Studio" if name == "was_cancelled" else reason
            table = table.drop_rows(parse_flags(table.frame[name]).eq(flag), reason)
        elif excluded_statuses := get_excluded_statuses(name, table.kind):
            statuses = table.frame[name].astype("str").str.strip().str.lower()
            for status in sorted(excluded_statuses.intersection(statuses.unique())):
                is_excluded = statuses.loc[table.frame.index] == status
                table = table.drop_rows(is_excluded, f"{name} is {status}")
    return table


def _validate_where(tables: Sequence[InputTable], options: ReadOptions) -> None:
    for name in options.where or {}:
        if not tables:
            raise InputError(f"--where {name} selects the rows of files, but no file is read.")
        if all(find_column(table, name) is None for table in tables):
            names = dict.fromkeys(column for table in tables for column in table.frame)
            raise InputError(
                f"--where: {' and '.join(table.name for table in tables)}: there is no column "
                f"{format_value(name)}. The columns are {format_values(names, 12)}."
            )


def _validate_mappings(tables: Sequence[InputTable], options: ReadOptions) -> None:
    for role in options.columns or {}:
        readers = [table for table in tables if role in _get_roles(table)]
        for name in options.get_mapped_names(role):
            if not readers:
                raise InputError(
                    f"Cannot map {role} to {format_value(name)}: no {role} is read here."
                )
            mapping = ReadOptions(columns={role: name})
            if not any(find_mapped_columns(replace(t, options=mapping), role) for t in readers):
                table = readers[-1 if role == "reference" else 0]
                description = f"{format_value(name)}, which was given for {role}"
                raise create_missing_column_error(table, description)


def _get_roles(table: InputTable) -> Iterable[str]:
    return ROLES.get(get_vote_kind(table) if table.kind == "votes" else table.kind, ())


def _validate_line_counts(tables: Sequence[InputTable]) -> None:
    """Raise unless line-aligned captions and references match each other line by line."""
    first = next((table for table in tables if table.is_line_aligned), None)
    if first is None:
        return
    kinds = {table.kind for table in tables}
    if kinds != {"captions", "references"} or not all(table.is_line_aligned for table in tables):
        raise InputError(
            f"{first.name} has no header row and no image ids. Add both, or give captions and "
            "references as plain text files with one line for each image."
        )
    for table in tables:
        if table.row_count != first.row_count:
            raise InputError(
                f"{first.name} has {first.row_count:,} lines, but {table.name} has "
                f"{table.row_count:,}. Files without image ids need equal line counts."
            )


def _extract_images(table: InputTable) -> InputTable:
    """Move a column of image bytes, as on the Hugging Face Hub, to `InputTable.images`.

    The image id is the table's own, else the file name stored with the bytes, else their checksum.
    """
    name = next((name for name, cells in table.frame.items() if _has_image_bytes(cells)), None)
    if name is None:
        return _drop_base64_images(table)
    cells = table.frame[name].dropna()
    data = cells.map(lambda cell: cell["bytes"] if isinstance(cell, dict) else cell)
    table = table.drop_columns([str(name)])
    if not has_exact_column(table, "image"):
        paths = cells.map(lambda cell: cell.get("path") if isinstance(cell, dict) else None)
        digests = data.map(lambda image: hashlib.sha256(image).hexdigest()[:16], na_action="ignore")
        has_unique_paths = paths.notna().all() and digests.groupby(paths).nunique().max() <= 1
        table = table.assign_columns(image=paths if has_unique_paths else digests)
    return replace(table, images=data.dropna())


def _has_image_bytes(cells: pd.Series) -> bool:
    value = get_first_value(cells) if cells.dtype == object else None
    if isinstance(value, bytes):
        # TensorFlow and HDF5 store text as bytes too. No image format is printable UTF-8.
        text = value[:SIGNATURE_BYTES].decode(errors="replace").removesuffix("\ufffd")
        return "\ufffd" in text or "\0" in text
    return isinstance(value, dict) and "bytes" in value


def _drop_base64_images(table: InputTable) -> InputTable:
    """Drop `image` where it holds the encoded image and `index` its id, as in VLMEvalKit."""
    if not {"image", "index"} <= set(table.frame):
        return table
    max_length = table.frame["image"].head(100).astype("str").str.len().max()
    return table if max_length < MIN_BASE64_CHARACTERS else table.drop_columns(["image"])
