"""Read a file or DataFrame into a table with the source's own columns."""

import codecs
import gzip
import hashlib
import io
import os
import re
import sys
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from capaudit.errors import InputError
from capaudit.tables.cells import format_cell
from capaudit.tables.column_names import UNNAMED, get_known_names
from capaudit.tables.delimited import find_header, read_delimited, read_grid
from capaudit.tables.json_records import read_json
from capaudit.tables.limits import (
    GZIP_ALLOWANCE_BYTES,
    MAX_EXPANSION_RATIO,
    MAX_FILE_BYTES,
    PARQUET_ALLOWANCE_BYTES,
    WORKBOOK_ALLOWANCE_BYTES,
)
from capaudit.tables.table import (
    STANDARD_INPUT,
    InputTable,
    ReadOptions,
    Source,
    format_value,
    format_values,
    get_stem,
    validate_density,
    validate_row_count,
)

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# UTF-32 precedes UTF-16, whose little-endian mark is a prefix of UTF-32's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
BLOCK_BYTES = 1 << 24
PARQUET_VALUE_BYTES = 8
SHEET_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>""")
ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)(\s[^>]*|/)?>")
ODS_REPEAT = re.compile(rb'-repeated="(\d{1,18})"')
SHARED_STRING_INDEX = re.compile(rb'\bt="s"[^>]*><(?:\w+:)?v>(\d{1,9})<')


def read_file(
    source: Source, kind: str, options: ReadOptions, mapping_columns: tuple[str, str] | None = None
) -> InputTable:
    """Read `source` into a table that is indexed by row number. The path `-` is standard input.

    Args:
        kind: The expected content, which names a DataFrame and selects a workbook's sheet.
        mapping_columns: The column names for the keys and values of a source without a header.
    """
    known_names = get_known_names(options)
    if isinstance(source, pd.DataFrame):
        table = _read_frame(source, f"the {kind} table")
    elif isinstance(source, str | os.PathLike):
        mapping_columns = mapping_columns or _get_mapping_columns(source, kind)
        try:
            table = _read_path(Path(source), kind, options, known_names, mapping_columns)
        except MemoryError as error:
            raise InputError(f"{source} does not fit in memory. Split the file.") from error
    else:
        type_name = type(source).__name__
        raise InputError(f"Give the {kind} as a path or a DataFrame, not a {type_name}.")
    frame = table.frame.rename(columns=lambda name: str(name).strip())
    validate_row_count(table.name, len(frame))
    if frame.empty:
        raise InputError(f"{table.name} has no rows.")
    if frame.columns.has_duplicates:
        duplicates = frame.columns[frame.columns.duplicated()].unique()
        raise InputError(
            f"{table.name} has more than one column named {format_values(duplicates)}."
        )
    return replace(table, frame=frame, kind=kind, options=options, row_count=len(frame))


def decode_text(data: bytes, name: str, encoding: str | None) -> str:
    """Decode `data` as its BOM specifies, else as UTF-8, else with `encoding`."""
    marked = [codec for mark, codec in BYTE_ORDER_MARKS.items() if data.startswith(mark)]
    codec_names = marked[:1] or ["utf-8", *filter(None, [encoding])]
    if encoding and codecs.lookup(encoding).name.startswith("iso2022") and data.isascii():
        # These encodings use only ASCII bytes, so their text is always valid UTF-8.
        codec_names = [encoding]
    for codec_name in codec_names:
        try:
            text = data.decode(codec_name)
        except UnicodeDecodeError as error:
            line_number = data.count(b"\n", 0, error.start) + 1
            cause = f"not valid {codec_name.upper()} text"
            continue
        # UTF-16 without a BOM can be valid UTF-8, with a NUL in every other byte.
        if "\0" not in text:
            return text
        line_number = text.count("\n", 0, text.index("\0")) + 1
        cause = "the text has a NUL character, as UTF-16 without a byte-order mark does"
    raise InputError(
        f"{name}, line {line_number}: {cause}. Save the file as UTF-8, or give its encoding with "
        "--encoding NAME, such as cp1252, gbk, shift_jis or utf-16-le."
    )


def validate_encoding(encoding: str | None) -> None:
    """Raise unless `encoding` is None or the name of a text encoding."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError as error:
        raise InputError(
            f"--encoding {format_value(encoding)} is not a known text encoding."
        ) from error


def _get_mapping_columns(source: Source, kind: str) -> tuple[str, str]:
    if kind in ("scores", "benchmarks"):
        return "image" if kind == "scores" else "model", get_stem(source, "score")
    return "image", "reference" if kind == "references" else "caption"


def _read_frame(frame: pd.DataFrame, name: str) -> InputTable:
    if frame.index.names == [None] and frame.index.inferred_type == "string":
        frame = frame.rename_axis(UNNAMED)
    keys = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(keys) if keys else frame
    frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1))
    return InputTable(frame.dropna(how="all"), name)


def _read_path(
    path: Path,
    kind: str,
    options: ReadOptions,
    known_names: set[str],
    mapping_columns: tuple[str, str],
) -> InputTable:
    name = STANDARD_INPUT if str(path) == "-" else str(path)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        raise InputError(f"{name} is a directory, where a file of {kind} is expected.")
    data = _read_bytes(path, name)
    checksum = hashlib.sha256(data).hexdigest()
    if data.startswith(b"\x1f\x8b"):
        data = _decompress_gzip(data, name)
    if suffix == ".parquet" or data.startswith(b"PAR1"):
        return replace(_read_parquet(data, name), checksum=checksum)
    if suffix in WORKBOOK_SUFFIXES or data.startswith(b"PK\x03\x04"):
        return replace(_read_workbook(data, name, kind, known_names), checksum=checksum)
    # Concatenated files each contribute a BOM.
    text = decode_text(data, name, options.encoding).replace("\n\ufeff", "\n")
    if not text or text.isspace():
        raise InputError(f"{name} is empty.")
    if suffix in JSON_SUFFIXES or JSON_START.match(text):
        table = read_json(text, name, kind, options, mapping_columns)
    else:
        allow_lines = kind in ("captions", "references") and suffix not in (".csv", ".tsv")
        table = read_delimited(text.encode(), name, known_names, mapping_columns, allow_lines)
    return replace(table, checksum=checksum)


def _read_bytes(path: Path, name: str) -> bytes:
    if name == STANDARD_INPUT:
        buffer = io.BytesIO()
        while block := sys.stdin.buffer.read(BLOCK_BYTES):
            buffer.write(block)
            _validate_size(buffer.tell(), name)
        return buffer.getvalue()
    try:
        _validate_size(path.stat().st_size, name)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from error


def _validate_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES / 1e9:g} GB.")


def _validate_expansion(size: int, data: bytes, name: str, allowance: int) -> None:
    """Raise if `size` bytes exceed the limit for the compressed `data`."""
    if size > max(allowance, MAX_EXPANSION_RATIO * len(data)):
        raise InputError(
            f"{name} expands to more than {allowance / 1e6:,.0f} MB and {MAX_EXPANSION_RATIO} "
            "times its size, which is the limit. If that is intended, save it uncompressed."
        )
    _validate_size(size, name)


def _decompress_gzip(data: bytes, name: str) -> bytes:
    try:
        # The first pass keeps no block, so a file past the limit allocates nothing.
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
            while stream.read(BLOCK_BYTES):
                _validate_expansion(stream.tell(), data, name, GZIP_ALLOWANCE_BYTES)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be decompressed: {error}.") from error


def _read_parquet(data: bytes, name: str) -> InputTable:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        metadata = file.metadata
        validate_row_count(name, metadata.num_rows)
        chunks = [
            metadata.row_group(group).column(column)
            for group in range(metadata.num_row_groups)
            for column in range(metadata.num_columns)
        ]
        size = sum(c.total_uncompressed_size + PARQUET_VALUE_BYTES * c.num_values for c in chunks)
        _validate_expansion(size, data, name, PARQUET_ALLOWANCE_BYTES)
        # Repeated texts are measured as dictionaries, before each cell gets a copy.
        text_paths = {column.path for column in file.schema if column.physical_type == "BYTE_ARRAY"}
        text_paths -= {chunk.path_in_schema for chunk in chunks if not chunk.has_dictionary_page}
        encoded_file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=sorted(text_paths))
        table = encoded_file.read(use_threads=False)
        size = sum(_measure_array(array) for column in table.columns for array in column.chunks)
        _validate_expansion(size, data, name, PARQUET_ALLOWANCE_BYTES)
        # Arrow cannot cast a dictionary to `string_view`.
        has_views = any("_view" in str(data_type) for data_type in file.schema_arrow.types)
        table = file.read(use_threads=False) if has_views else table.cast(file.schema_arrow)
        return _read_frame(table.to_pandas(integer_object_nulls=True), name)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from error


def _measure_array(array: pa.Array) -> int:
    """Return the size in bytes of `array` with its dictionaries decoded."""
    if isinstance(array, pa.StructArray):
        return sum(map(_measure_array, array.flatten()))
    if isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return _measure_array(array.values)
    if isinstance(array, pa.DictionaryArray) and re.search("string|binary", str(array.type)):
        sizes = pc.binary_length(array.dictionary).take(array.indices)
        return int(pc.sum(sizes, min_count=0).as_py())
    return int(array.nbytes)


def _read_workbook(data: bytes, name: str, kind: str, known_names: set[str]) -> InputTable:
    """Read the sheet that is named after `kind`, or else the only sheet with a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    expected_titles = (kind, "battles", "ratings") if kind == "votes" else (kind,)
    sheets = {}
    try:
        if data.startswith(b"PK"):
            _validate_workbook_size(data, name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [t for t in workbook.sheet_names if t.strip().lower() in expected_titles]
        for title in titles or workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            rows = worksheet.to_python(skip_empty_area=False)
            sheets[title] = [[format_cell(cell).strip() for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from error
    headers = {title: find_header(rows, known_names) for title, rows in sheets.items()}
    titles = [title for title, header in headers.items() if header.width > 1 and header.known_count]
    if len(titles) > 1:
        raise InputError(
            f"{name} has tables on the sheets {format_values(titles)}. "
            f"Name the one to read {kind!r}."
        )
    title = max(headers, key=lambda title: headers[title].score)
    if not headers[title].width:
        raise InputError(f"{name} is empty.")
    offset = headers[title].offset
    header, *cells = sheets[title][offset:]
    index = range(offset + 2, offset + 2 + len(cells))
    return read_grid(pd.DataFrame(cells, index, range(len(header)), dtype="str"), header, name)


def _validate_workbook_size(data: bytes, name: str) -> None:
    """Raise if the workbook would expand past a limit.

    Calamine allocates each sheet's bounding box and copies a shared string into every cell that
    uses it. It aborts the process if an allocation fails, so the check must precede it.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        _validate_expansion(size, data, name, WORKBOOK_ALLOWANCE_BYTES)
        if "content.xml" in archive.namelist():
            _validate_ods_density(archive.read("content.xml"), name)
        string_sizes: list[int] = []
        for path in archive.namelist():
            if path.lower().endswith("sharedstrings.xml"):
                string_sizes = [len(item) for item in archive.read(path).split(b"si>")[1::2]]
        text_size = 0
        for path in archive.namelist():
            if "worksheets/" in path and path.endswith(".xml"):
                with archive.open(path) as stream:
                    text_size += _measure_sheet(stream, string_sizes, name)
        _validate_expansion(text_size, data, name, WORKBOOK_ALLOWANCE_BYTES)


def _validate_ods_density(content: bytes, name: str) -> None:
    """Validate the density of each OpenDocument sheet, whose rows and cells have repeat counts."""
    row_count = column_count = max_column_count = value_count = 0
    for match in ODS_TAG.finditer(content):
        tag, attributes = match[1], match[2] or b""
        repeat_count = int(repeat[1]) if (repeat := ODS_REPEAT.search(attributes)) else 1
        if tag == b"table":
            row_count = value_count = max_column_count = 0
        elif tag == b"table-row":
            row_count += repeat_count
            column_count = 0
        else:
            column_count += repeat_count
            if b"value-type" in attributes:
                value_count += 1
                max_column_count = max(max_column_count, column_count)
                validate_density(name, row_count, max_column_count, value_count)


def _measure_sheet(stream: IO[bytes], string_sizes: list[int], name: str) -> int:
    """Validate the sheet's density, and return the total size of its shared string cells."""
    content = stream.read()
    if cells := SHEET_CELL.findall(content):
        row_count = max(int(row) for _, row in cells)
        last_column = max({column for column, _ in cells}, key=lambda text: (len(text), text))
        column_count = 0
        for letter in last_column:
            column_count = column_count * 26 + letter - ord("A") + 1
        validate_density(name, row_count, column_count, len(cells))
    indexes = map(int, SHARED_STRING_INDEX.findall(content))
    return sum(string_sizes[index] for index in indexes if index < len(string_sizes))
