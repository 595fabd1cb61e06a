"""Project and cache paths, and atomic writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from platformdirs import user_cache_path

TEMPORARY_PREFIX = ".partial-"


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(target.parent, target) as directory:
        temporary_path = directory / target.name
        yield temporary_path
        temporary_path.replace(target)


@contextmanager
def create_temporary_directory(parent: Path, target: Path) -> Iterator[Path]:
    """Yield a directory in `parent` for staging `target`, which a failed write's error names.

    The directory is locked while in use, so those that a killed process left can be removed.
    """
    from filelock import FileLock

    _remove_stale_directories(parent)
    directory = parent / f"{TEMPORARY_PREFIX}{uuid4().hex}"
    lock_path = directory.with_suffix(".lock")
    try:
        with FileLock(lock_path):
            directory.mkdir()
            yield directory
    except OSError as error:
        # A full disk gives no file name. Network errors have no errno, or a subclass of their own.
        is_unnamed = type(error) is OSError and error.errno and not error.filename
        if is_unnamed or str(error.filename).startswith(str(directory)):
            error.filename = str(target)
            del error.filename2
        raise
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        with suppress(OSError):
            lock_path.unlink()


def _remove_stale_directories(parent: Path) -> None:
    from filelock import FileLock

    for directory in parent.glob(f"{TEMPORARY_PREFIX}*/"):
        lock_path = directory.with_suffix(".lock")
        # filelock's Timeout is an OSError: the directory is still in use.
        with suppress(OSError), FileLock(lock_path, blocking=False):
            shutil.rmtree(directory)
            lock_path.unlink()


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of the user's cache, which `CAPAUDIT_CACHE` moves."""
    directory = Path(os.environ.get("CAPAUDIT_CACHE") or user_cache_path("capaudit")) / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def find_project_root() -> Path | None:
    """Find the nearest ancestor of the working directory whose dvc.yaml runs capaudit's stages."""
    for directory in (Path.cwd(), *Path.cwd().parents):
        pipeline_path = directory / "dvc.yaml"
        if pipeline_path.is_file() and b"capaudit stage" in pipeline_path.read_bytes():
            return directory
    return None


def get_packaged_path(name: str) -> Path:
    """Return the path of a repository file, such as a notebook. A wheel carries copies of them."""
    package_directory = Path(__file__).parent
    wheel_directory = package_directory / "repository"
    return (wheel_directory if wheel_directory.is_dir() else package_directory.parents[1]) / name
