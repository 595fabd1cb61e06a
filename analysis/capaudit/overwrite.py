"""Overwrite protection: an output replaces only what capaudit wrote and nobody has edited.

Each output gets a receipt: its checksum and its owner, such as a command or an arena's study.
A single file's receipt is in the user's cache. A report keeps its receipts in a manifest, so that
its directory can be moved to another machine.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capaudit.errors import InputError
from capaudit.filesystem import create_temporary_directory, get_cache_directory, write_atomically

MANIFEST = ".capaudit-report"


def validate_not_input(target: Path, inputs: Iterable[object]) -> None:
    """Raise if `target` is one of the `inputs`, under any name."""
    for source in inputs:
        is_file = isinstance(source, str | os.PathLike) and Path(source).exists()
        if is_file and target.exists() and target.samefile(str(source)):
            raise InputError(f"{target} is an input; choose another name for the output.")


def is_replaceable(target: Path, owner: str = "") -> bool:
    """Return whether `target` is absent, empty, or unchanged since `owner` wrote it."""
    if not target.is_file() or target.stat().st_size == 0:
        return True
    with suppress(OSError):
        return _get_receipt_path(target).read_text("utf-8") == owner
    return False


def validate_replaceable(target: Path, owner: str = "") -> None:
    """Raise unless `is_replaceable(target, owner)`."""
    if not is_replaceable(target, owner):
        raise InputError(
            f"{target} exists, and may hold work that this command did not write. "
            "Choose another name, or replace it with --force."
        )


@contextmanager
def write_output_file(
    target: Path,
    *,
    force: bool = False,
    owner: str = "",
    is_contained: Callable[[Path, Path], bool] | None = None,
) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` if that loses nothing, or with `force`.

    `is_contained(old, new)` tells whether the new file repeats all of the old one's content.
    By default their bytes must be equal.
    """
    with write_atomically(target) as temporary_path:
        yield temporary_path
        is_allowed = force or is_replaceable(target, owner)
        if not is_allowed and not (is_contained or _has_equal_bytes)(target, temporary_path):
            validate_replaceable(target, owner)
    # Without a writable cache, a later run needs --force.
    with suppress(OSError):
        _get_receipt_path(target).write_text(owner, "utf-8")


@contextmanager
def write_output_directory(directory: Path, inputs: Iterable[object], owner: str) -> Iterator[Path]:
    """Yield a temporary directory whose files replace the earlier report of `owner`."""
    ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    if not ancestor.is_dir():
        raise InputError(f"{ancestor} is a file, so it cannot hold the report.")
    earlier_paths = _list_replaceable_files(directory, owner)
    with create_temporary_directory(ancestor, directory) as temporary_directory:
        yield temporary_directory
        new_paths = sorted(temporary_directory.iterdir())
        for target in (directory / path.name for path in new_paths):
            if target.exists() and target not in earlier_paths:
                raise InputError(
                    f"{target} is not as an earlier report left it, and would be overwritten. "
                    "Move it, or choose another directory."
                )
        for path in earlier_paths:
            validate_not_input(path, inputs)
        directory.mkdir(parents=True, exist_ok=True)
        for path in earlier_paths:
            path.unlink()
        receipts = (f"{path.name}\t{owner}\t{compute_checksum(path)}\n" for path in new_paths)
        (directory / MANIFEST).write_text("".join(receipts), "utf-8")
        for path in new_paths:
            path.replace(directory / path.name)


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of the file at `path`."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _list_replaceable_files(directory: Path, owner: str) -> list[Path]:
    manifest = directory / MANIFEST
    lines = manifest.read_text("utf-8").splitlines() if manifest.is_file() else []
    receipts = {tuple(line.split("\t")) for line in lines if line.count("\t") == 2}
    if other_owners := {receipt[1] for receipt in receipts} - {owner}:
        raise InputError(
            f"{directory} holds a report of `{min(other_owners)}`. Choose another directory."
        )
    names = {receipt[0] for receipt in receipts}
    paths = [path for path in directory.glob("*") if path.name in names and path.is_file()]
    return [path for path in paths if (path.name, owner, compute_checksum(path)) in receipts]


def _get_receipt_path(path: Path) -> Path:
    return get_cache_directory("written") / compute_checksum(path)


def _has_equal_bytes(old_path: Path, new_path: Path) -> bool:
    return compute_checksum(old_path) == compute_checksum(new_path)
