import re
import socket
import time
from dataclasses import replace
from hashlib import sha256

import pytest

from capaudit.errors import InputError, UnavailableError
from capaudit.studies import download
from capaudit.studies.download import Pin, fetch_pinned, fetch_pinned_file, read_pins
from capaudit.studies.registry import STUDIES, fetch_study, load_study

CONTENT = b"the real data\n" * 100


@pytest.fixture
def pin(server):
    server.files["/votes.csv"] = CONTENT
    return Pin("set/votes.csv", f"{server.url}/votes.csv", sha256(CONTENT).hexdigest())


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "raw data"


@pytest.fixture
def mirror_path(tmp_path, monkeypatch, pin):
    monkeypatch.setenv("CAPAUDIT_MIRROR", str(tmp_path))
    (tmp_path / "set").mkdir()
    return tmp_path / pin.file


def test_fetch_downloads_file_once(server, pin, directory):
    fetch_pinned([pin], directory)
    fetch_pinned([pin], directory)
    assert (directory / "votes.csv").read_bytes() == CONTENT
    assert server.requests == ["/votes.csv"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"files": {}}, "answered 404"),
        ({"files": {"/votes.csv": b"<html>Sign in</html>"}}, "download has the wrong checksum"),
        ({"missing_bytes": 10}, "download failed"),
    ],
)
def test_failed_download_leaves_no_file(server, pin, directory, fault, cause):
    vars(server).update(fault)
    with pytest.raises(UnavailableError, match=f"{cause}.*CAPAUDIT_MIRROR.*{re.escape(pin.url)}"):
        fetch_pinned([pin], directory)
    assert list(directory.iterdir()) == []


def test_download_times_out_on_unresponsive_server(pin, directory, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", (1, 0.05))
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        url = f"http://127.0.0.1:{unresponsive_server.getsockname()[1]}/"
        with pytest.raises(UnavailableError, match="Timeout"):
            fetch_pinned([replace(pin, url=url)], directory)


def test_fetch_prefers_mirror_to_network(server, pin, directory, mirror_path):
    mirror_path.write_bytes(CONTENT)
    fetch_pinned([pin], directory)
    assert (directory / "votes.csv").read_bytes() == CONTENT
    assert server.requests == []


def test_fetch_verifies_mirror_checksum(pin, directory, mirror_path):
    mirror_path.write_bytes(CONTENT[:-1])
    with pytest.raises(UnavailableError, match=re.escape(f"{mirror_path} has the wrong checksum")):
        fetch_pinned([pin], directory)
    assert list(directory.iterdir()) == []


def test_corrupt_file_is_kept_until_replacement_succeeds(server, pin, directory, monkeypatch):
    directory.mkdir()
    (directory / "votes.csv").write_bytes(CONTENT[:50])
    monkeypatch.setenv("CAPAUDIT_OFFLINE", "1")
    with pytest.raises(UnavailableError, match="wrong checksum, and CAPAUDIT_OFFLINE forbids"):
        fetch_pinned([pin], directory)
    assert (directory / "votes.csv").read_bytes() == CONTENT[:50]
    assert server.requests == []
    monkeypatch.setenv("CAPAUDIT_OFFLINE", "0")
    fetch_pinned([pin], directory)
    assert (directory / "votes.csv").read_bytes() == CONTENT


@pytest.mark.parametrize("name", [name for name in STUDIES if STUDIES[name].fetch])
def test_unavailable_study_error_has_name_and_hint(name, directory, monkeypatch):
    monkeypatch.delenv("CAPAUDIT_MIRROR", raising=False)
    expected = f"study {name}.*CAPAUDIT_OFFLINE.*https://.*{re.escape(str(directory / name))}"
    with pytest.raises(UnavailableError, match=expected):
        load_study(name, directory)


def test_urls_are_pinned_to_commits():
    pins = [pin for name in [*STUDIES, "chair"] for pin in read_pins(name)]
    assert pins
    assert all(re.match("https://.*/[0-9a-f]{40}/", pin.url) for pin in pins)


def test_fetch_uses_project_directory_else_cache(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path / "notebooks")
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "cache"))
    assert fetch_study("controlled") == tmp_path / "cache" / "studies" / "controlled"
    (tmp_path / "dvc.yaml").write_text("cmd: python -m capaudit stage paper")
    assert fetch_study("controlled") == tmp_path / "data" / "raw" / "controlled"


def test_unknown_study_error_lists_valid_names():
    with pytest.raises(InputError, match=r"no study 'thum'.*thumb"):
        load_study("thum")


@pytest.fixture
def delays(monkeypatch):
    """Record the durations passed to `time.sleep` instead of sleeping."""
    durations = []
    monkeypatch.setattr(time, "sleep", durations.append)
    return durations


@pytest.mark.parametrize(
    ("failures", "expected_delays"),
    [
        ([(429, {"Retry-After": "7"})], [7]),
        ([(503, {"Retry-After": "86400"})], [download.MAX_RETRY_AFTER_SECONDS]),
        ([(429, {}), (500, {}), (502, {})], [2, 4]),
    ],
    ids=["retry-after", "capped retry-after", "exponential backoff"],
)
def test_download_retries_transient_status(
    server, pin, directory, delays, failures, expected_delays
):
    server.failures = list(failures)
    fetch_pinned([pin], directory)
    assert (directory / "votes.csv").read_bytes() == CONTENT
    assert len(server.requests) == len(failures) + 1
    assert delays == expected_delays


@pytest.mark.parametrize(("status", "request_count"), [(429, 1 + download.MAX_RETRIES), (403, 1)])
def test_download_reports_persistent_status(server, pin, directory, delays, status, request_count):
    server.failures = [(status, {})] * 20
    with pytest.raises(UnavailableError, match=f"answered {status}"):
        fetch_pinned([pin], directory)
    assert len(server.requests) == request_count


def test_download_reports_malformed_retry_after(server, pin, directory, delays):
    server.failures = [(429, {"Retry-After": "soon"})]
    with pytest.raises(UnavailableError, match="download failed"):
        fetch_pinned([pin], directory)


def test_fetch_pinned_file_replaces_corrupt_cache_entry(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    expected = (mirror / "chair/synonyms.txt").read_bytes()
    fetch_pinned_file("chair/synonyms.txt").write_bytes(b"corrupt")
    assert fetch_pinned_file("chair/synonyms.txt").read_bytes() == expected
    monkeypatch.delenv("CAPAUDIT_MIRROR")
    assert fetch_pinned_file("chair/synonyms.txt").read_bytes() == expected
