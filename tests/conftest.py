import os
import shutil
from functools import cache
from pathlib import Path
from threading import RLock
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from hypothesis import settings
from pycocoevalcap.meteor import meteor

from capaudit.cli import main
from capaudit.studies.download import read_pins
from capaudit.studies.registry import STUDIES, load_study

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

MIRROR = os.environ.get("CAPAUDIT_MIRROR")
if MIRROR:
    # Tests change their working directory.
    MIRROR = os.environ["CAPAUDIT_MIRROR"] = str(Path(MIRROR).resolve())
os.environ["CAPAUDIT_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def mirror():
    """Return the directory of public data sets, or skip the test."""
    if not MIRROR or not Path(MIRROR).is_dir():
        pytest.skip("needs the public data sets: set CAPAUDIT_MIRROR")
    return Path(MIRROR)


@pytest.fixture(scope="session", autouse=True)
def runnable_meteor_jar(tmp_path_factory):
    """The jar finds its data by URL, and dies if its own path has a character that URLs escape."""
    directory = Path(meteor.__file__).parent
    with pytest.MonkeyPatch.context() as patch:
        if quote(directory.as_posix()) != directory.as_posix():
            copy = shutil.copytree(directory, tmp_path_factory.mktemp("jar") / "meteor")
            patch.setattr(meteor, "METEOR_JAR", str(copy / meteor.METEOR_JAR))
        # If the jar dies, its wrapper keeps a lock that its destructor would wait for for ever.
        patch.setattr(meteor, "threading", SimpleNamespace(Lock=RLock))
        yield


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def public_file(repository):
    """Return a function that finds a file in the mirror or the downloads, or skips the test."""
    downloads = {
        pin.file: repository / "data" / "raw" / name / pin.name
        for name in STUDIES
        for pin in read_pins(name)
    }

    def find_file(file):
        for path in (MIRROR and Path(MIRROR, file), downloads.get(file)):
            if path and path.exists():
                return path
        hint = "run capaudit fetch, or set" if file in downloads else "set"
        pytest.skip(f"needs {file}: {hint} CAPAUDIT_MIRROR")

    return find_file


@pytest.fixture(scope="session")
def public_study(public_file, tmp_path_factory):
    """Return a function that loads a study from the mirror or the downloads, or skips the test."""
    raw = tmp_path_factory.mktemp("raw")

    @cache
    def load_public_study(name):
        for pin in read_pins(name):
            (raw / name / pin.name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(public_file(pin.file), raw / name / pin.name)
        return load_study(name, raw)

    return load_public_study


@pytest.fixture
def examples(repository, tmp_path, monkeypatch):
    """Change to a directory that holds a copy of the example files."""
    directory = tmp_path / "a directory"
    shutil.copytree(repository / "examples", directory)
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def capaudit_cli():
    """Return a function that runs a command in this process and checks its exit code."""

    def run_cli(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run_cli
