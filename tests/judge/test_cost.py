import time
from pathlib import Path

import pytest

from support.judge_server import (
    DISCONNECT,
    build_completion,
)
from support.judge_workspace import PRICES


def test_dry_run_estimates_without_side_effects(workspace, server):
    workspace.write_battles(10)
    estimate = workspace.run_judge_json("--dry-run", "--swap-share", 0.2, *PRICES)["estimate"]
    assert estimate["calls"] == 12
    assert estimate["cost"] == pytest.approx(
        estimate["input_tokens"] / 1000 + estimate["output_tokens"] / 500
    )
    assert not server.requests
    assert sorted(path.name for path in Path().iterdir()) == ["battles.csv", "my images"]


@pytest.mark.parametrize("prompt_tokens", [500, 25_000])
def test_budget_holds_under_concurrency(workspace, server, prompt_tokens):
    workspace.write_battles(40)
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 50}
    call_cost = prompt_tokens / 1000 + 0.1

    def build_delayed_response(request):
        time.sleep(0.02)
        return build_completion("Tie", usage=usage)

    server.respond = build_delayed_response
    report = workspace.run_judge_json(
        *PRICES, "--max-tokens", 50, "--budget", 20 * call_cost, exit_code=2
    )
    assert 17 <= len(server.requests) <= 20
    assert report["usage"]["cost"] == pytest.approx(len(server.requests) * call_cost)
    assert "budget" in report["stopped"]


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}])
def test_missing_usage_gives_unknown_cost_and_stops_budget(workspace, server, usage):
    workspace.write_battles(5)
    server.respond = lambda request: build_completion("Tie", usage=usage)
    assert "no usage" in workspace.run_judge(*PRICES, "--budget", 1000, exit_code=2).stderr
    assert len(server.requests) == 1
    usage = workspace.run_judge_json(*PRICES)["usage"]
    assert (usage["cost"], usage["input_tokens"], usage["calls_without_usage"]) == (None, None, 4)


@pytest.mark.parametrize("response", [build_completion("Tie", usage=None), DISCONNECT])
def test_unknown_cost_is_charged_at_maximum(workspace, server, response):
    workspace.write_battles(40)
    server.respond = lambda request: response if request.index else build_completion("Tie")
    assert (
        "budget"
        in workspace.run_judge(*PRICES, "--max-tokens", 20, "--budget", 5.4, exit_code=2).stderr
    )
    assert len(server.requests) <= 10


@pytest.mark.parametrize("max_tokens", [20, 100])
@pytest.mark.parametrize("visible", [{"completion_tokens": 1}, {}])
def test_thinking_tokens_count_toward_cost_and_budget(workspace, server, max_tokens, visible):
    workspace.write_battles(40)
    usage = {"prompt_tokens": 9, "total_tokens": 103, **visible}
    server.respond = lambda request: build_completion("Tie", usage=usage)
    prices = ("--price-in", 1, "--price-out", 100)
    report = workspace.run_judge_json(
        *prices, "--max-tokens", max_tokens, "--budget", 0.2, exit_code=2
    )
    billed = len(server.requests) * (9 + 94 * 100) / 1e6
    assert report["usage"]["cost"] == pytest.approx(billed)
    assert 0.17 < billed <= 0.2
