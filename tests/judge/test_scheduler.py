import threading
from email.utils import formatdate
from pathlib import Path

import pytest

from capaudit.judge.scheduler import INITIAL_BACKOFF_SECONDS
from support.judge_server import (
    DISCONNECT,
    JudgeServer,
    Response,
    build_completion,
    build_error,
    choose_good_caption,
)


def fail_first_requests(times, response):
    return lambda request: response if request.index < times else choose_good_caption(request)


@pytest.mark.parametrize(
    "response", [*map(build_error, (408, 409, 429, 500, 502, 503)), DISCONNECT]
)
def test_transient_error_is_retried(workspace, server, response):
    workspace.write_battles(1)
    server.respond = fail_first_requests(2, response)
    assert workspace.run_judge_json()["status"] == {"ok": 1}
    assert len(server.requests) == 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(workspace, server, as_date):
    workspace.write_battles(1)
    due_times = []

    def build_response(request):
        if request.index:
            return choose_good_caption(request)
        due_times.append(int(request.arrival_time) + 1 if as_date else request.arrival_time + 0.3)
        return build_error(
            429, Retry_After=formatdate(due_times[0], usegmt=True) if as_date else "0.3"
        )

    server.respond = build_response
    workspace.run_judge()
    assert server.requests[1].arrival_time >= due_times[0] - 0.02


def test_rate_limit_uses_no_retries_while_other_calls_succeed(workspace, server):
    workspace.write_battles(5)
    others_succeeded = threading.Event()

    def build_response(request):
        if request.index == 1:
            others_succeeded.wait(30)
            return build_error(429)
        if request.index == 4:
            others_succeeded.set()
        return choose_good_caption(request)

    server.respond = build_response
    assert workspace.run_judge_json("--workers", 2, "--retries", 0)["status"] == {"ok": 5}


def test_long_retry_after_stops_run(workspace, server):
    workspace.write_battles(3)
    server.respond = lambda request: build_error(429, Retry_After="7200")
    assert "120 minutes" in workspace.run_judge(exit_code=2).stderr
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (build_error(401, "Incorrect API key"), "Incorrect API key"),
        (build_error(429, "Check your plan", "insufficient_quota"), "insufficient_quota"),
        (build_error(404, "No such model"), "No such model"),
    ],
)
def test_fatal_error_stops_run_and_keeps_replies(workspace, server, response, cause):
    workspace.write_battles(8)
    server.respond = lambda request: (
        response if request.index >= 3 else choose_good_caption(request)
    )
    assert cause in workspace.run_judge("--workers", 1, exit_code=2).stderr
    assert len(server.requests) == 4
    assert list(workspace.read_verdicts()["status"]) == ["ok"] * 3 + ["not_asked"] * 5
    server.respond = choose_good_caption
    assert workspace.run_judge_json()["usage"]["calls"] == 5


def test_invalid_key_costs_one_request_and_keeps_output(workspace, server):
    workspace.write_battles(8)
    Path("out.csv").write_text("earlier")
    server.respond = lambda request: build_error(401)
    workspace.run_judge("--force", exit_code=2)
    assert len(server.requests) == 1
    assert Path("out.csv").read_text() == "earlier"


@pytest.mark.parametrize("response", [build_error(500), build_error(400), Response(b"<html>")])
def test_failing_battle_is_isolated_and_resent(workspace, server, response):
    workspace.write_battles(4)
    server.respond = lambda request: (
        response if "kite 0" in request.text else choose_good_caption(request)
    )
    assert workspace.run_judge_json(exit_code=2)["status"] == {"ok": 3, "error": 1}
    server.respond = choose_good_caption
    assert workspace.run_judge_json()["usage"]["calls"] == 1


def test_consecutive_failures_stop_run(workspace, server):
    workspace.write_battles(30)
    server.respond = lambda request: build_error(400, "This model takes no images")
    assert "takes no images" in workspace.run_judge(exit_code=2).stderr
    assert len(server.requests) == 10


def test_unreachable_server_is_named(workspace):
    workspace.write_battles(30)
    with JudgeServer() as closed_server:
        pass
    assert f"No response from 127.0.0.1:{closed_server.server_port}" in (
        workspace.run_judge("--base-url", closed_server.url, "--retries", 0, exit_code=2).stderr
    )


def test_calls_are_concurrent(workspace, server):
    workspace.write_battles(9)
    barrier = threading.Barrier(8, timeout=30)

    def build_response(request):
        if request.index:
            barrier.wait()
        return choose_good_caption(request)

    server.respond = build_response
    assert workspace.run_judge_json("--retries", 0)["status"] == {"ok": 9}


def test_battle_with_403_is_sent_last_on_rerun(workspace, server):
    workspace.write_battles(6)
    server.respond = lambda request: (
        build_error(403) if "kite 0" in request.text else choose_good_caption(request)
    )
    assert "may not use this model" in workspace.run_judge(exit_code=2).stderr
    assert len(server.requests) == 1
    assert workspace.run_judge_json(exit_code=2)["status"] == {"ok": 5, "error": 1}


def test_status_402_is_retried_only_with_retry_after(workspace, server):
    workspace.write_battles(2)
    server.respond = lambda request: build_error(402)
    assert "insufficient credit" in workspace.run_judge(exit_code=2).stderr
    server.respond = lambda request: (
        build_error(402, Retry_After="0.2") if request.index == 1 else choose_good_caption(request)
    )
    assert workspace.run_judge_json("--retries", 0)["status"] == {"ok": 2}
    assert server.requests[2].arrival_time - server.requests[1].arrival_time >= 0.19


def test_per_minute_limit_without_retry_after_is_outlasted(workspace, server, monkeypatch):
    """The production delays, with minimum jitter, are summed instead of slept."""
    workspace.write_battles(1)
    delays, wait = [], threading.Event.wait

    def count_delay(event, timeout=None):
        if timeout and threading.current_thread().name.startswith("ThreadPool"):
            delays.append(timeout)
            timeout = 0
        return wait(event, timeout)

    monkeypatch.setattr(threading.Event, "wait", count_delay)
    monkeypatch.setattr("capaudit.judge.scheduler.INITIAL_BACKOFF_SECONDS", INITIAL_BACKOFF_SECONDS)
    monkeypatch.setattr("capaudit.judge.scheduler.random.uniform", min)
    server.respond = lambda request: (
        build_error(429) if sum(delays) < 61 else choose_good_caption(request)
    )
    assert workspace.run_judge_json()["status"] == {"ok": 1}


def test_permanent_rate_limit_stops_run(workspace, server):
    workspace.write_battles(20)
    server.respond = lambda request: build_error(429, "Requests per day")
    assert "Requests per day" in workspace.run_judge(exit_code=2).stderr
    assert len({request.text for request in server.requests}) == 1


def test_initial_truncations_stop_run(workspace, server):
    workspace.write_battles(40)
    thinking = build_completion("", "length", reasoning="Let me see")
    server.respond = lambda request: (
        thinking if request.body["max_tokens"] < 10_000 else choose_good_caption(request)
    )
    assert "Raise --max-tokens" in workspace.run_judge(exit_code=2).stderr
    assert len(server.requests) == 5
    assert workspace.run_judge_json("--max-tokens", 16_000)["status"] == {"ok": 40}
