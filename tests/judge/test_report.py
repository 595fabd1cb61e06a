import pytest

from support.judge_server import (
    build_completion,
)


def test_truncated_prompt_and_changed_model_warn(workspace, server):
    workspace.write_battles(2)
    usage = {"prompt_tokens": 30, "completion_tokens": 5}
    server.respond = lambda request: build_completion(
        "Tie", usage=usage, model=f"stub-{request.index}"
    )
    warnings = workspace.run_judge().stderr
    assert "may have truncated the prompt" in warnings and "stub-0, stub-1" in warnings


def test_position_bias_is_detected(workspace, server):
    workspace.write_battles(20)
    server.respond = lambda request: "Caption 1 is better"
    report = workspace.run_judge_json("--swap-share", 0.25)
    assert (report["first_position_wins"]["value"], report["first_position_wins"]["n"]) == (1, 20)
    assert (report["flip_rate"]["value"], report["flip_rate"]["n"]) == (1, 5)
    assert 0.4 < report["flip_rate"]["low"] < 0.8
    assert workspace.read_verdicts()["winner"].value_counts().to_dict() == {"a": 10, "b": 10}

    both = workspace.run_judge_json("--both-orders")
    assert both["usage"]["calls"] == 15 and both["judge"] != report["judge"]
    assert set(workspace.read_verdicts()["winner"]) == {"tie"}


def test_fair_judge_has_no_position_bias(workspace):
    workspace.write_battles(20)
    report = workspace.run_judge_json("--both-orders")
    assert (report["first_position_wins"]["value"], report["flip_rate"]["value"]) == (0.5, 0)
    assert set(workspace.read_verdicts()["winner"]) == {"a"}
    assert "self_preference" not in report


def test_self_preference_is_relative_to_human_votes(workspace):
    workspace.write_battles(8, winner=["a", "b", "b", "tie"] * 2)
    report = workspace.run_judge_json("--model", "maker/Strong")
    assert report["own_win_rate"]["value"] == 1
    assert report["self_preference"]["value"] == pytest.approx(1 - 3 / 8)
    assert workspace.run_judge_json("--contestant", "weak")["self_preference"][
        "value"
    ] == pytest.approx(-5 / 8)
    workspace.write_battles(8)
    assert workspace.run_judge_json("--contestant", "weak")["self_preference"]["value"] is None
