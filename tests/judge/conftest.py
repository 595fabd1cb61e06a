import pytest

from support.judge_server import JudgeServer
from support.judge_workspace import Workspace


@pytest.fixture
def server():
    with JudgeServer() as judge_server:
        yield judge_server


@pytest.fixture
def workspace(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("CAPAUDIT_API_KEY", raising=False)
    monkeypatch.setattr("capaudit.judge.scheduler.INITIAL_BACKOFF_SECONDS", 0.001)
    return Workspace(server)
