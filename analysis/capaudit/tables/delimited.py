"""Read delimited text, and find the header in the rows of a text file or sheet."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from capaudit.errors import InputError
from capaudit.tables.column_names import (
    NUMBERED_REFERENCE,
    NUMBERED_TEXT,
    UNNAMED,
    get_field_name,
    normalize_name,
)
from capaudit.tables.formulas import unescape_formulas
from capaudit.tables.images import SUFFIX
from capaudit.tables.table import InputTable, reject_rows, validate_density, validate_row_count
from capaudit.tables.winners import LABELS

SEPARATORS = ",\t;|"
HEAD_BYTES = 200_000
MAX_HEADER_OFFSET = 50
MAX_COLUMNS = 20_000
# A batch is freed before the garbage collector visits it twice.
BATCH_ROWS = 500
ARROW_NAMES = [f"f{index}" for index in range(500)]
TOKEN_LINE = re.compile(rf"[^\t\r\n,;]+({SUFFIX}|#[0-9]+) *\t", re.IGNORECASE)
MARKDOWN_RULE = re.compile("[-:]{6,}")
LINE_WITH_ID = re.compile(rf"[^\t]*\t|\S*[0-9_]\S*[,;|\s]|\S+{SUFFIX}\b", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """A candidate header row.

    Attributes:
        width: The number of names, capped at 2.
        known_count: The number of recognized names, capped at 3.
        offset: The number of rows above it.
    """

    width: int = 0
    known_count: int = 0
    offset: int = 0

    @property
    def score(self) -> tuple[int, int]:
        """A sort key that is highest for the most likely header."""
        return self.width, self.known_count


def read_delimited(
    data: bytes,
    name: str,
    known_names: set[str],
    mapping_columns: tuple[str, str],
    allow_lines: bool,
) -> InputTable:
    """Read the UTF-8 `data` with the separator that yields the most likely header.

    Args:
        mapping_columns: The names of the id and text columns of a file without a header.
        allow_lines: Whether a file without a header and ids is read as one text a line.
    """
    csv.field_size_limit(2**31 - 1)
    if b'"' not in data:
        validate_row_count(name, data.count(b"\n") - MAX_HEADER_OFFSET)
    head = data[:HEAD_BYTES].decode(errors="ignore")
    if TOKEN_LINE.match(head.lstrip()):
        return _read_token_file(data.decode(), name, mapping_columns)
    lines = list(islice(io.StringIO(head, newline=""), MAX_HEADER_OFFSET))
    headers = {
        separator: find_header([_split_line(line, separator) for line in lines], known_names)
        for separator in SEPARATORS
    }
    separator = max(headers, key=lambda separator: headers[separator].score)
    if allow_lines and _is_plain_text(lines, headers[separator], known_names):
        return _read_lines(data.decode(), name, mapping_columns)
    offset = headers[separator].offset
    body = data[len("".join(lines[:offset]).encode()) :]
    columns = _parse_with_arrow(body, separator)
    columns = columns or _transpose_rows(_parse_with_csv(body, separator, name, offset), name)
    rows = pd.DataFrame(
        {
            index: unescape_formulas(pd.Series(pd.array(cells, dtype="str")).str.strip())
            for index, cells in enumerate(columns)
        }
    )
    header = [title.strip() for title in rows.iloc[0].dropna()] if len(rows) else []
    if not any(header):
        raise InputError(f"{name} has no header row.")
    cells = rows.iloc[1:].set_axis(pd.RangeIndex(offset + 2, offset + 1 + len(rows)))
    return replace(read_grid(cells, header, name), decimal_comma=separator == ";")


def find_header(rows: Sequence[Sequence[str]], known_names: set[str]) -> Header:
    """Return the most likely header among the first `MAX_HEADER_OFFSET` of `rows`."""
    candidates = [
        Header(*_score_header(row, known_names), offset)
        for offset, row in enumerate(rows[:MAX_HEADER_OFFSET])
    ]
    return max(candidates, key=lambda header: header.score, default=Header())


def _score_header(row: Sequence[str], known_names: set[str]) -> tuple[int, int]:
    names = {normalize_name(cell) for cell in row if cell.strip()}
    # MTurk's names, such as Input.image_url, have a prefix.
    fields = {get_field_name(cell) for cell in row if cell.startswith(("Input.", "Answer."))}
    known_count = sum(
        name in known_names
        or bool(NUMBERED_REFERENCE.fullmatch(name) or NUMBERED_TEXT.fullmatch(name))
        for name in names | fields
    )
    # A first column may be unnamed, as pandas writes an index.
    width = len(names) + (len(names) == 1 and len(row) == 2 and not row[0].strip())
    known_count += len(row) > 1 and not row[0].strip() and all(cell.strip() for cell in row[1:])
    # A title is one cell, however much it sounds like a column, and `left` alone is a vote.
    is_vote = known_count == 1 and any(name in known_names and name in LABELS for name in names)
    return min(width, 2), 0 if is_vote else min(known_count, 3)


def read_grid(cells: pd.DataFrame, header: Sequence[str], name: str) -> InputTable:
    """Create a table from `header` and the stripped text `cells` below it, indexed by row."""
    is_blank = (cells.isna() | (cells == "")).all(axis=1)
    is_header = pd.Series(True, index=cells.index)
    for column, title in enumerate(header):
        is_header &= (cells[column] == title) | (not title)
    if len(cells) and MARKDOWN_RULE.fullmatch("".join(cells.iloc[0].dropna())):
        is_header.iloc[0] = True
    if (is_skipped := is_blank | is_header).any():
        cells = cells[~is_skipped]
    last_column = max(column for column, title in enumerate(header) if title)
    reject_rows(
        name,
        (cells.iloc[:, last_column + 1 :].fillna("") != "").any(axis=1),
        "there are more cells than the header has names. Name the column, or put quotes around "
        "text or numbers that hold the separator.",
    )
    titles = {column: title for column, title in enumerate(header) if title}
    index_column = min(titles) - 1
    if index_column >= 0 and UNNAMED not in header and (cells[index_column] != "").any():
        titles = {index_column: UNNAMED} | titles
    return InputTable(cells[list(titles)].rename(columns=titles), name, has_text_rows=True)


def _is_plain_text(lines: list[str], header: Header, known_names: set[str]) -> bool:
    """Return whether `lines` have neither a header nor image ids."""
    has_header = header.known_count > 1 or (header.known_count == 1 and header.offset == 0)
    if has_header or normalize_name(lines[0]) in known_names:
        return False
    return not all(LINE_WITH_ID.match(line) for line in lines[1:] or lines if line.strip())


def _read_lines(text: str, name: str, mapping_columns: tuple[str, str]) -> InputTable:
    """Read one text a line, with the line number as its id. A blank line is an empty text."""
    newline = "\n" if "\n" in text else "\r"
    lines = text.removesuffix(newline).split(newline)
    index = pd.RangeIndex(1, len(lines) + 1)
    texts = pd.Series(lines, index)
    if mapping_columns[1] == "reference" and all("|||" in line for line in lines):
        texts = texts.str.split("|||", regex=False)
    frame = pd.DataFrame(dict(zip(mapping_columns, (index, texts), strict=True)), index)
    return InputTable(frame, name, is_line_aligned=True)


def _read_token_file(text: str, name: str, mapping_columns: tuple[str, str]) -> InputTable:
    """Read Flickr's layout: an image name, an optional `#` and number, a tab, and the text."""
    lines = pd.Series(re.split(r"\r\n?|\n", text), dtype="str").rename(lambda row: row + 1)
    lines = lines[lines.str.strip() != ""]
    reject_rows(name, ~lines.str.contains("\t"), "there is no tab after the image's name.")
    cells = lines.str.rstrip().str.partition("\t")
    cause = "the file has no header row, and more than an image and a text. Add a header."
    reject_rows(name, cells[2].str.contains("\t"), cause)
    images = cells[0].str.strip().str.replace(r"#(?:enc#)?[0-9]+$", "", regex=True)
    texts = cells[2].str.strip()
    # A spreadsheet that saves the file again puts quotes around text, and doubles those inside.
    is_quoted = texts.str.fullmatch('"(?:[^"]|"")*"')
    texts = texts.mask(is_quoted, texts.str.slice(1, -1).str.replace('""', '"'))
    return InputTable(pd.DataFrame({mapping_columns[0]: images, mapping_columns[1]: texts}), name)


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _parse_with_arrow(data: bytes, separator: str) -> list[pa.ChunkedArray] | None:
    """Return the columns of `data`, or None unless its rows are even and its quotes regular.

    Arrow is faster than `csv`, but ignores a stray quote, so the quotes are checked first.
    """
    cell = f'(?:"(?:[^"]|"")*"|[^"{separator}\r\n]*)'
    pattern = rf"\A(?:{cell}[{separator}\r\n])*{cell}\z"
    if b'"' in data:
        content = pa.array([data], pa.large_binary())
        if not pc.match_substring_regex(content, pattern)[0].as_py():
            return None
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(ARROW_NAMES, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return list(table.columns) if table.num_columns <= len(ARROW_NAMES) else None


def _parse_with_csv(data: bytes, separator: str, name: str, offset: int) -> pa.Array:
    """Return each row of `data` as a list of cells. `offset` rows precede it in the file."""
    try:
        return _read_rows(data, separator, name, offset)
    except InputError:
        if separator == "\t" and b'""' not in data and not data.startswith(b'"'):
            # Scripts write TSV without quoting, so a quote there is part of the text.
            return _read_rows(data, separator, name, offset, use_quotes=False)
        # The parser takes no padding after a closing quote.
        boundary = re.escape(separator).encode() + rb"\r\n"
        padded = rb'(?<![^%b]) *("(?:[^"]|"")*+")[ ]*(?![^%b])' % (boundary, boundary)
        return _read_rows(re.sub(padded, rb"\1", data), separator, name, offset)


def _read_rows(
    data: bytes, separator: str, name: str, offset: int, use_quotes: bool = True
) -> pa.Array:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    reader = csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if use_quotes else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    row_type = pa.list_(pa.large_string())
    batches: list[pa.Array] = []
    row_count = 0
    while True:
        batch: list[list[str]] = []
        try:
            batch.extend(islice(reader, BATCH_ROWS))
        except csv.Error as error:
            raise InputError(
                f"{name}, row {offset + row_count + len(batch) + 1}: a cell opens with a quote "
                "that does not close at its end. Quote the whole cell and double inner quotes."
            ) from error
        if not batch:
            return pa.chunked_array(batches, row_type).combine_chunks()
        batches.append(pa.array(batch, row_type))
        row_count += len(batch)
        validate_row_count(name, row_count - 1)


def _transpose_rows(rows: pa.Array, name: str) -> list[pa.Array]:
    """Return the columns of `rows`. A cell is missing where its row ends before it."""
    offsets = rows.offsets.to_numpy()
    starts, ends = offsets[:-1], offsets[1:]
    column_count = int(np.max(ends - starts, initial=0))
    if column_count > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    validate_density(name, len(rows), column_count, len(rows.values))
    return [
        rows.values.take(pa.array(starts + index, mask=starts + index >= ends))
        for index in range(column_count)
    ]
