"""Fetching of pinned files: from the local directory, else the mirror, else the pinned URL."""

import csv
import os
import shutil
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from capaudit.errors import UnavailableError
from capaudit.filesystem import get_cache_directory, write_atomically
from capaudit.overwrite import compute_checksum
from capaudit.progress import progress

# The connect timeout and the read timeout, in seconds.
TIMEOUT = (5, 30)
RETRY_STATUSES = (429, 500, 502, 503, 504)
MAX_RETRIES = 4
BACKOFF_SECONDS = 1.0
MAX_RETRY_AFTER_SECONDS = 120
CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class Pin:
    """One file of a data set, with its URL and checksum. `file` is its path within a mirror."""

    file: str
    url: str
    sha256: str

    @property
    def name(self) -> str:
        """The file's path within the study's directory."""
        return self.file.partition("/")[2]


def read_pins(study: str) -> list[Pin]:
    """Read the rows of pins.csv that belong to `study`."""
    return [_create_pin(row) for row in _read_pin_rows() if row["study"] == study]


def _read_pin_rows() -> list[dict[str, str]]:
    text = (files("capaudit.studies") / "pins.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))


def _create_pin(row: dict[str, str]) -> Pin:
    return Pin(row["file"], row["url"], row["sha256"])


def find_in_mirror(file: str) -> Path | None:
    """Return the path of `file` under `CAPAUDIT_MIRROR`, or None if it does not exist there."""
    mirror = os.environ.get("CAPAUDIT_MIRROR")
    return Path(mirror, file) if mirror and Path(mirror, file).exists() else None


def require_downloads_allowed() -> None:
    """Raise `UnavailableError` if `CAPAUDIT_OFFLINE` is set."""
    if os.environ.get("CAPAUDIT_OFFLINE", "0") not in ("", "0"):
        raise UnavailableError("CAPAUDIT_OFFLINE forbids downloads")


def download_file(url: str, target: Path) -> None:
    """Save the response body of `url` to `target`, without verifying it.

    A status in `RETRY_STATUSES` is retried after the server's `Retry-After` delay, or else with
    exponential backoff. `UnavailableError` states the cause; the caller adds a hint.
    """
    require_downloads_allowed()
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    # Connection errors are not retried, so that a machine without a network fails quickly.
    retry = Retry(
        total=MAX_RETRIES,
        connect=0,
        read=False,
        other=0,
        status_forcelist=RETRY_STATUSES,
        backoff_factor=BACKOFF_SECONDS,
        retry_after_max=MAX_RETRY_AFTER_SECONDS,
        raise_on_status=False,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            with session.get(url, stream=True, timeout=TIMEOUT) as response:
                if not response.ok:
                    status = f"{response.status_code} {response.reason}"
                    raise UnavailableError(f"the server answered {status}")
                with target.open("wb") as output:
                    output.writelines(response.iter_content(CHUNK_BYTES))
    except requests.RequestException as error:
        raise UnavailableError(f"the download failed ({type(error).__name__})") from error


def fetch_pinned_file(file: str) -> Path:
    """Return the verified local path of `file`, a path in pins.csv such as `chair/synonyms.txt`.

    The file is kept in the user's cache, and is copied from the mirror or downloaded if it is
    missing or corrupt. Raises `UnavailableError` if neither is possible.
    """
    pin = {row["file"]: _create_pin(row) for row in _read_pin_rows()}[file]
    directory = get_cache_directory("studies") / file.partition("/")[0]
    fetch_pinned([pin], directory)
    return directory / pin.name


def fetch_pinned(pins: list[Pin], directory: Path) -> None:
    """Fetch each of `pins` that is missing or corrupt in `directory`, or raise an error."""
    for pin in progress(pins, f"fetching {directory.name}"):
        target = directory / pin.name
        if target.is_file() and compute_checksum(target) == pin.sha256:
            continue
        try:
            _copy_or_download(pin, target)
        except UnavailableError as error:
            state = "has the wrong checksum" if target.exists() else "is missing"
            raise UnavailableError(
                f"{pin.name} {state}, and {error}. Allow downloads and try again, set "
                f"CAPAUDIT_MIRROR to a directory with a valid {pin.file}, or save {pin.url} "
                f"as {target}."
            ) from error


def _copy_or_download(pin: Pin, target: Path) -> None:
    mirror_path = find_in_mirror(pin.file)
    with write_atomically(target) as temporary_path:
        if mirror_path:
            shutil.copyfile(mirror_path, temporary_path)
        else:
            download_file(pin.url, temporary_path)
        if compute_checksum(temporary_path) != pin.sha256:
            raise UnavailableError(f"{mirror_path or 'the download'} has the wrong checksum")
