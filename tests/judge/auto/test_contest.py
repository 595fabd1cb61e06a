import numpy as np
import pandas as pd
import pytest

from capaudit.judge.auto.contest import Contest, compute_sample_size, estimate_score_bounds
from capaudit.judge.run import JudgeBattles
from support.judge_workspace import write_json


def test_baseline_does_not_battle_itself(workspace, server):
    workspace.write_contest(12)
    (model,) = workspace.run_contest("--name", "MiniCPM-V2.6-8B", "--no-references")["models"]
    assert (len(server.requests), model["score_cpm"]["value"]) == (8, 0)
    assert model["score_avg"]["value"] == pytest.approx(100 / 3)
    assert "<reference>" not in server.requests[0].text


def test_incomplete_submission_fails_before_first_call(workspace, server):
    workspace.write_contest(3)
    write_json("mine.json", {"0.png": "a kite", "1.png": ""})
    assert "no caption for '2.png'" in workspace.run_contest(exit_code=2)
    assert not server.requests


def build_contest():
    frame = pd.DataFrame({"model_b": np.resize(["x", "y", "z"], 600)})
    return Contest(JudgeBattles(frame), ("x", "y", "z"), "digest")


def test_precision_judges_fixed_sample_that_can_be_finished(workspace, server):
    workspace.write_contest(60)
    estimate = workspace.run_contest("--precision", 30, "--dry-run")["estimate"]
    report = workspace.run_contest("--precision", 30)
    assert len(server.requests) == estimate["calls"] == 27
    low, high = report["bounds"]
    assert low <= 200 / 3 <= high <= low + 60
    assert report["models"][0]["state"] == "sampled"
    report = workspace.run_contest()
    assert (report["models"][0]["state"], report["usage"]["calls"]) == ("finished", 60 - 27)


@pytest.mark.parametrize("precision", [0.01, 5, 7.5, 10, 500])
def test_compute_sample_size_matches_cochran_formula(precision):
    infinite_size = (1.959964 * 100 / precision) ** 2 / 3
    round_count = np.ceil(infinite_size / (1 + (infinite_size - 1) / 200))
    assert compute_sample_size(build_contest(), precision) == 3 * round_count


def test_estimate_score_bounds_covers_full_score_at_maximum_variance():
    contest = build_contest()
    sample_size = compute_sample_size(contest, 10)
    rng = np.random.default_rng(0)
    population = np.repeat([["a"] * 3, ["b"] * 3], 100, axis=0)
    is_covered = []
    for _ in range(300):
        winners = rng.permuted(population, axis=0).ravel()
        verdicts = contest.battles.frame.assign(status="ok", winner=winners)
        low, high = estimate_score_bounds(contest, verdicts, sample_size)
        is_covered.append(low <= 0 <= high)
    assert 0.92 < np.mean(is_covered) < 0.98


def test_estimate_score_bounds_widens_with_failures():
    contest = build_contest()
    verdicts = contest.battles.frame.assign(status="ok", winner="tie")
    _, high = estimate_score_bounds(contest, verdicts, 90)
    verdicts.loc[:29, ["status", "winner"]] = ["length", None]
    assert estimate_score_bounds(contest, verdicts, 90)[1] > high
    verdicts.loc[0, "status"] = "not_asked"
    assert estimate_score_bounds(contest, verdicts, 90) is None
