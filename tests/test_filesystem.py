import errno
import os
import subprocess
import sys

import pytest

from capaudit.filesystem import write_atomically

KILLED_WRITE = """
import os, sys
from pathlib import Path
from capaudit.filesystem import write_atomically
with write_atomically(Path(sys.argv[1])) as path:
    path.write_text("half")
    os._exit(9)
"""


def test_write_atomically_removes_files_of_killed_process(tmp_path):
    target = tmp_path / "scores.csv"
    subprocess.run([sys.executable, "-c", KILLED_WRITE, target], check=False)
    assert list(tmp_path.glob(".partial-*/scores.csv"))

    with write_atomically(target) as path:
        path.write_text("whole")

    assert list(tmp_path.iterdir()) == [target]


def test_write_atomically_keeps_concurrent_write(tmp_path):
    with write_atomically(tmp_path / "first") as first:
        first.write_text("1")
        with write_atomically(tmp_path / "second") as second:
            second.write_text("2")

    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "first": "1",
        "second": "2",
    }


@pytest.mark.parametrize("has_filename", [True, False])
def test_write_atomically_failure_names_target(tmp_path, has_filename):
    target = tmp_path / "scores.csv"
    with pytest.raises(OSError, match="No space") as caught, write_atomically(target) as path:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path) if has_filename else None)

    assert caught.value.filename == str(target)
    assert ".partial-" not in str(caught.value)
    assert not list(tmp_path.iterdir())
