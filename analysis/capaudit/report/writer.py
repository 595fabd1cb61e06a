"""The one writer of results."""

from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Protocol

import pandas as pd

from capaudit.filesystem import write_atomically
from capaudit.overwrite import write_output_directory
from capaudit.report.serialization import format_json
from capaudit.tables.write import WRITERS

# A file's name and its content. A DataFrame is written in the format of the name's suffix.
OutputFile = tuple[str, str | bytes | pd.DataFrame]


class Exportable(Protocol):
    def export_files(self) -> Iterator[OutputFile]: ...


def write_result(
    result: Exportable, directory: str | PathLike[str], owner: str, inputs: Iterable[object] = ()
) -> Path:
    """Write all files of `result` to `directory`, or none, and return the directory.

    Only unedited files that `owner` wrote earlier are replaced, and never one of the `inputs`.
    """
    with write_output_directory(Path(directory), inputs, owner) as temporary_directory:
        for name, content in result.export_files():
            path = temporary_directory / name
            if isinstance(content, pd.DataFrame):
                # The directory is staged as a whole, so each file needs no atomic write.
                WRITERS[path.suffix](content, path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory)


def write_json(value: object, path: Path, indent: int | None = 1) -> None:
    """Write a file that only the pipeline owns, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(format_json(value, indent).encode())
