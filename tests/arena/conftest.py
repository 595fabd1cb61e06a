import pytest


@pytest.fixture(autouse=True)
def study_directory(tmp_path, monkeypatch):
    """Run each test in its temporary directory, where the commands look for `arena.db`."""
    monkeypatch.chdir(tmp_path)
