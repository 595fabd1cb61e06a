import base64
from pathlib import Path

import pytest

from capaudit.judge.client import Client
from capaudit.judge.credentials import Server
from support.judge_server import (
    build_completion,
    build_error,
)
from support.judge_workspace import LOG

KEY = "sk-test/0123456789+abcdef"


def collect_output(result):
    files = (path.read_text() for path in Path().iterdir() if path.is_file())
    return result.output + "".join(files)


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_echoed_key_is_redacted(workspace, server, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    workspace.write_battles(2)

    def build_echo_response(request):
        message = f"{'x' * 250} {request.headers['authorization']}"
        return (
            build_completion(message, model=message)
            if status == 200
            else build_error(status, message)
        )

    server.respond = build_echo_response
    result = workspace.run_judge(exit_code=0 if status == 200 else 2)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert "0123456789" not in collect_output(result)


def test_url_secrets_are_redacted(workspace, server):
    workspace.write_battles(1)
    server.respond = lambda request: build_error(
        500, f"{request.path} {request.headers['authorization']} hunter2"
    )
    address = server.url.replace("//", "//me:hunter2@") + "?token=opensesame"
    written = collect_output(workspace.run_judge("--base-url", address, exit_code=2))
    assert server.requests[0].path == "/v1/chat/completions?token=opensesame"
    for secret in ("hunter2", "opensesame", base64.b64encode(b"me:hunter2").decode()):
        assert secret not in written


@pytest.mark.parametrize(
    ("address", "is_expected"),
    [
        ("https://api.openai.com/v1", True),
        ("http://localhost:8000/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://api.openai.com@example.org/v1", False),
    ],
)
def test_get_key_withholds_openai_key_from_other_hosts(monkeypatch, address, is_expected):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("CAPAUDIT_API_KEY", raising=False)
    assert Server(address).get_key() == (KEY if is_expected else "")
    assert Server(address, "OPENAI_API_KEY").get_key() == KEY
    monkeypatch.setenv("CAPAUDIT_API_KEY", "another")
    assert Server(address).get_key() == "another"


def test_key_given_as_variable_name_is_not_echoed(workspace):
    workspace.write_battles(1)
    assert KEY not in workspace.run_judge("--key-variable", KEY, exit_code=2).output


@pytest.mark.parametrize("login", ["Authorization", "authorization", "api-key"])
def test_environment_headers_go_only_to_openai(workspace, server, monkeypatch, login):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team : private\n{login}: Bearer private")
    monkeypatch.setenv("CAPAUDIT_API_KEY", "mine-0123456789")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-private")
    workspace.write_battles(1)
    workspace.run_judge()
    assert "private" not in str(server.requests[0].headers)
    assert "Bearer mine-0123456789" in str(server.requests[0].headers)
    unused = Client(Server("https://api.openai.com/v1"), 1, {}, None)._openai
    assert unused.default_headers["OpenAI-Organization"] == "org-private"


@pytest.mark.parametrize(
    "setting",
    [
        "api_key=0123456789",
        "token=0123456789",
        'extra_headers={"Authorization": "0123456789"}',
        'data_sources=[{"authentication": {"key": "0123456789"}}]',
        "user=sk-0123456789",
        "user=mine-0123456789",
    ],
)
def test_secret_setting_is_rejected_and_not_echoed(workspace, server, monkeypatch, setting):
    monkeypatch.setenv("CAPAUDIT_API_KEY", "mine-0123456789")
    workspace.write_battles(1)
    message = workspace.run_judge("--set", setting, exit_code=2).output
    assert "the log would store it" in message and "0123456789" not in message
    assert not server.requests and not LOG.exists()


def test_settings_resembling_secrets_are_accepted(workspace):
    workspace.write_battles(1)
    workspace.run_judge(
        "--set", "stop_token_ids=[1]", "--set", "prompt_cache_key=a", "--set", "eos_token=b"
    )
    assert list(workspace.read_verdicts()["status"]) == ["ok"]
