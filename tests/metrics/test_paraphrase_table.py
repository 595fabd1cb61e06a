import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from capaudit.errors import UnavailableError
from capaudit.filesystem import get_cache_directory
from capaudit.metrics.classic.meteor import paraphrase_table, resources

SCORE = """
from capaudit.metrics.classic.overlap import score_tokenized
scores = score_tokenized(["a lot of big cafés"], [["many large cafés"]], ["meteor"])
print(scores["meteor"].compute_corpus_score())
""".encode("ascii", "backslashreplace").decode()
HANG_WHILE_BUILDING = """
import time
from capaudit.metrics.classic.meteor import paraphrase_table
paraphrase_table._build_table = lambda: print("building", flush=True) or time.sleep(600)
paraphrase_table.load_table()
"""


@pytest.mark.slow
def test_load_table_killed_builder_and_race_leave_intact_file(tmp_path, capsys):
    exec(SCORE)
    expected = capsys.readouterr().out
    cache = tmp_path / "a directory with spaces"
    # No Java, and a locale that is neither English nor UTF-8.
    env = {**os.environ, "CAPAUDIT_CACHE": str(cache), "LC_ALL": "tr_TR.ISO-8859-9"}
    env["PATH"] = str(tmp_path)

    def start_python(code):
        command = [sys.executable, "-c", code]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    with start_python(HANG_WHILE_BUILDING) as builder:
        started = builder.stdout.readline()
        builder.kill()
    assert started == "building\n"
    table = cache / "meteor" / paraphrase_table._FILENAME
    assert not table.exists()
    table.write_bytes(b"cut short by a full disk")

    processes = [start_python(SCORE), start_python(SCORE)]
    assert [process.communicate()[0] for process in processes] == [expected, expected]
    assert table.stat().st_size == paraphrase_table._LAYOUT.itemsize
    assert not table.with_suffix(".partial").exists()


@pytest.fixture
def table_path(tmp_path, monkeypatch):
    """A copy of the table in a cache of its own."""
    paraphrase_table.load_table()
    source = get_cache_directory("meteor") / paraphrase_table._FILENAME
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path))
    return Path(shutil.copy(source, get_cache_directory("meteor")))


def test_is_intact_any_corruption_is_detected(table_path):
    assert paraphrase_table._is_intact(table_path)
    data = np.memmap(table_path, dtype=np.uint8, mode="r+")
    for offset in (0, 1_000_003, len(data) // 2, len(data) - 1):
        data[offset] ^= 1
        assert not paraphrase_table._is_intact(table_path)
        data[offset] ^= 1


@pytest.mark.slow
@pytest.mark.parametrize("corruption", ["zeroed", "truncated"])
def test_load_table_corrupt_file_is_rebuilt(table_path, corruption, capsys):
    exec(SCORE)
    expected = capsys.readouterr().out
    size = table_path.stat().st_size
    table_path.write_bytes(bytes(size if corruption == "zeroed" else size // 2))

    assert subprocess.check_output([sys.executable, "-c", SCORE], text=True) == expected
    assert paraphrase_table._is_intact(table_path)


@pytest.mark.slow
def test_load_table_unwritable_cache_builds_in_memory(tmp_path, monkeypatch, caplog):
    cached_table = paraphrase_table.load_table()
    (tmp_path / "file").touch()
    monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / "file"))
    built_table = paraphrase_table._load_table.__wrapped__()
    assert all(map(np.array_equal, built_table, cached_table, strict=True))
    assert "CAPAUDIT_CACHE" in caplog.text


def test_table_spans_cover_each_entry_once():
    table = paraphrase_table.load_table()
    assert np.diff(table.spans).sum() == len(table.targets) == 5_274_084
    assert table.keys[table.targets].all()


def test_language_data_missing_names_package(monkeypatch):
    monkeypatch.setattr(resources, "find_spec", lambda name: None)
    with pytest.raises(UnavailableError, match="pip install pycocoevalcap"):
        resources.read_jar_lines("function/english.words")
