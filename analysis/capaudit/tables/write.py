"""Write a table in the format that its file suffix specifies."""

import csv
import json
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.filesystem import write_atomically
from capaudit.overwrite import (
    is_replaceable,
    validate_not_input,
    validate_replaceable,
    write_output_file,
)
from capaudit.tables.formulas import escape_formulas
from capaudit.tables.sources import load_table


def check_output(
    path: Path,
    inputs: Iterable[object] = (),
    *,
    force: bool = False,
    owner: str = "",
    key_columns: Collection[str] = (),
) -> None:
    """Raise early if `write_output` would refuse `path`. Call it before long work.

    A table that has all the `key_columns` passes, since the new table may repeat it.
    """
    check_table_path(path)
    validate_not_input(path, inputs)
    if force or is_replaceable(path, owner):
        return
    with suppress(InputError):
        if key_columns and set(key_columns) <= set(load_table(path, "scores").frame):
            return
    validate_replaceable(path, owner)


def write_output(
    frame: pd.DataFrame,
    path: Path,
    inputs: Iterable[object] = (),
    *,
    force: bool = False,
    owner: str = "",
    allow_new_rows: bool = False,
) -> None:
    """Write `frame` to a `path` that the user named, with overwrite protection.

    A table whose every column `frame` repeats is replaced, whoever wrote it. `allow_new_rows`
    extends that to a table that `frame` continues.
    """
    is_contained = partial(_is_contained, allow_new_rows=allow_new_rows)
    check_output(path, inputs, force=True)
    with write_output_file(path, force=force, owner=owner, is_contained=is_contained) as new_path:
        WRITERS[path.suffix.lower()](frame, new_path)


def _is_contained(old_path: Path, new_path: Path, *, allow_new_rows: bool) -> bool:
    """Return whether the new table has every cell of the old one, up to rounding."""
    with suppress(InputError, KeyError, ValueError, TypeError):
        old, new = (load_table(path, "scores").frame for path in (old_path, new_path))
        new = new.iloc[: len(old)] if allow_new_rows else new
        return old.index.equals(new.index) and all(
            old[name].equals(new[name])
            or np.allclose(old[name].astype(float), new[name].astype(float), 1e-12, 0, True)
            for name in old
        )
    return False


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write the columns of `frame` in full precision, atomically."""
    target = Path(path)
    check_table_path(target)
    with write_atomically(target) as temporary_path:
        WRITERS[target.suffix.lower()](frame, temporary_path)


def check_table_path(path: str | os.PathLike[str]) -> None:
    """Raise unless a table can go by this name. Call it before long work."""
    if Path(path).is_dir():
        raise InputError(f"{path} is a directory; give the name of a file.")
    if Path(path).suffix.lower() not in WRITERS:
        raise InputError(f"{path}: the name of a table must end in one of {', '.join(WRITERS)}.")


def _escape_frame(frame: pd.DataFrame) -> pd.DataFrame:
    escaped = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(position, escape_formulas(frame.iloc[:, position].astype("str")))
    return escaped.set_axis(
        escape_formulas(pd.Series(map(str, frame.columns), dtype="str")), axis=1
    )


def _write_delimited(frame: pd.DataFrame, path: Path, separator: str) -> None:
    write = partial(_escape_frame(frame).to_csv, sep=separator, index=False, lineterminator="\n")
    text = write()
    # Older Pythons leave a carriage return unquoted, where it would end the row.
    path.write_bytes((write(quoting=csv.QUOTE_NONNUMERIC) if "\r" in text else text).encode())


def _serialize_records(frame: pd.DataFrame) -> list[str]:
    # pandas' own writer rounds floats, which can turn two close scores into a tie.
    is_finite = frame.notna() & ~frame.isin([np.inf, -np.inf])
    records = frame.astype(object).where(is_finite, None).to_dict("records")
    return [json.dumps(record, ensure_ascii=False, default=_convert_value) for record in records]


def _convert_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _write_json(frame: pd.DataFrame, path: Path) -> None:
    path.write_bytes(("[\n" + ",\n".join(_serialize_records(frame)) + "\n]\n").encode())


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    path.write_bytes("".join(f"{record}\n" for record in _serialize_records(frame)).encode())


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    frame.to_parquet(path, index=False)


WRITERS: dict[str, Callable[[pd.DataFrame, Path], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}
