"""The input table, the options and limits of reading, and error messages that cite rows."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.errors import InputError
from capaudit.tables.limits import MAX_ROWS, MAX_SPARSE_CELLS, MAX_SPARSITY

type Source = str | os.PathLike[str] | pd.DataFrame
type Columns = Mapping[str, str | Sequence[str]] | None
type Winners = Mapping[str, str] | None
type Where = Mapping[str, object] | None

STANDARD_INPUT = "standard input"
MAX_EXTRA_HEADERS = 2


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading the files of one command.

    Attributes:
        columns: The source's column name, or names, for each role.
        winners: The outcome that each winner label stands for.
        encoding: The encoding of text that is neither UTF-8 nor marked by a BOM.
        where: The value, or list of values, that a row must have in each column.
    """

    columns: Columns = None
    winners: Winners = None
    encoding: str | None = None
    where: Where = None

    def get_mapped_names(self, role: str) -> list[str]:
        """Return the column names that `columns` maps to `role`."""
        names = (self.columns or {}).get(role, ())
        return [names] if isinstance(names, str) else list(names)


@dataclass(frozen=True)
class InputTable:
    """The rows and metadata of one file or DataFrame.

    Attributes:
        frame: The rows that were kept, in input order. The row number counts as a spreadsheet
            does, or counts records from 1. It is the index until a reader moves it to `row`.
        name: The name of the source in messages.
        kind: The expected content, such as `captions`; `votes` is battles or ratings.
        options: The options that apply to this table.
        row_count: The number of data rows, including dropped rows.
        dropped: The number of dropped rows, by reason.
        checksum: The SHA-256 of the file; empty for a DataFrame.
        notes: Messages for the user about how the source was read.
        document: The JSON object that contains the records, if any.
        decimal_comma: Whether the separator implies that `1,234` equals 1.234.
        has_text_rows: Whether the source is rows of text, where a missing cell is a short row.
        is_line_aligned: Whether the source has no ids, so that `image` is the line number.
        images: The bytes of each row's image, if the source embeds them.
        roles: The source's column name for each role.
        other_ids: The source's other image id columns, each indexed by `image`.
        unreferenced_images: The images whose references are all empty.
    """

    frame: pd.DataFrame
    name: str
    kind: str = ""
    options: ReadOptions = ReadOptions()
    row_count: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    checksum: str = ""
    notes: tuple[str, ...] = ()
    document: Mapping[str, Any] = field(default_factory=dict)
    decimal_comma: bool = False
    has_text_rows: bool = False
    is_line_aligned: bool = False
    images: pd.Series | None = None
    roles: dict[str, str] = field(default_factory=dict)
    other_ids: dict[str, pd.Series] = field(default_factory=dict)
    unreferenced_images: tuple[str, ...] = ()

    def drop_rows(self, mask: pd.Series, reason: str) -> InputTable:
        """Drop the rows that `mask` selects, and count them under `reason`."""
        if not mask.any():
            return self
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + int(mask.sum())}
        return replace(self, frame=self.frame[~mask.to_numpy()], dropped=dropped)

    def assign_columns(self, /, **columns: pd.Series) -> InputTable:
        """Add or replace `columns`."""
        return replace(self, frame=self.frame.assign(**columns))

    def drop_columns(self, names: Iterable[str]) -> InputTable:
        """Drop those of the columns `names` that exist."""
        return replace(self, frame=self.frame.drop(columns=list(names), errors="ignore"))

    def add_note(self, note: str) -> InputTable:
        """Add `note`, prefixed with the file name. Reports are shared, so it has no directory."""
        return replace(self, notes=(*self.notes, f"{Path(self.name).name}: {note}"))

    def add_row_note(self, mask: pd.Series, description: str) -> InputTable:
        """Add a note that counts and cites the `row` values that `mask` selects, if any."""
        rows = self.frame["row"][mask.index[mask]].tolist()
        if not rows:
            return self
        return self.add_note(f"{description}: {len(rows):,} (row {format_values(rows)}).")

    @property
    def all_notes(self) -> list[str]:
        """The notes, and one more for each reason in `dropped`."""
        name = Path(self.name).name
        counts = [f"{name}: dropped {n:,} ({reason})." for reason, n in self.dropped.items()]
        return [*self.notes, *counts]


def get_stem(source: Source | InputTable, default: str) -> str:
    """Return the file name of `source` without suffixes, or `default` if it is not a file."""
    if isinstance(source, InputTable):
        path = source.name if source.checksum else "-"
    else:
        path = str(source) if isinstance(source, str | os.PathLike) else "-"
    return default if path in ("-", STANDARD_INPUT) else Path(path.removesuffix(".gz")).stem


def reject_rows(name: str, mask: pd.Series, cause: str, cells: pd.Series | None = None) -> None:
    """Raise if `mask`, indexed by row, selects any. The first of `cells` replaces `{}`."""
    if not mask.any():
        return
    first_index = int(mask.to_numpy().argmax())
    other_count = int(mask.sum()) - 1
    if cells is not None:
        cause = cause.replace("{}", format_value(cells.iloc[first_index]), 1)
    suffix = f" (and {other_count:,} more)" if other_count else ""
    raise InputError(f"{name}, row {mask.index[first_index]}{suffix}: {cause}")


def get_header_hint(mask: pd.Series) -> str:
    """Return a hint if the invalid rows that `mask` selects may be extra header rows."""
    first_count = int(mask.iloc[:MAX_EXTRA_HEADERS].sum())
    if len(mask) > first_count and mask.iloc[0] and mask.sum() == first_count:
        return " If the row is a second header, delete it."
    return ""


def validate_row_count(name: str, row_count: int) -> None:
    """Raise if `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit.")


def validate_density(name: str, row_count: int, column_count: int, value_count: int) -> None:
    """Raise if `value_count` values would be expanded into a large, mostly empty table."""
    if row_count * column_count > max(MAX_SPARSE_CELLS, MAX_SPARSITY * value_count):
        raise InputError(
            f"{name} spans {row_count:,} rows and {column_count:,} columns, but has only "
            f"{value_count:,} values. Delete the cells outside the table."
        )


def format_value(value: object) -> str:
    """Format `value` for a message: truncated, with control characters escaped."""
    text = str(value)
    if isinstance(value, Integral):
        return text
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_values(values: Iterable[object], max_count: int = 5) -> str:
    """Format the first `max_count` of `values`, and the number of remaining ones."""
    items = list(values)
    prefix = ", ".join(map(format_value, items[:max_count]))
    return prefix if len(items) <= max_count else f"{prefix} and {len(items) - max_count:,} more"
