import numpy as np
import pandas as pd
import pytest

from capaudit.analyses.general import auto as plots
from capaudit.judge.auto.leaderboard import build_auto_leaderboard
from capaudit.judge.auto.runs import AutoRun, read_runs
from capaudit.judge.auto.testset import OFFICIAL_BASELINES
from capaudit.studies.published import read_published_table
from support.judge_server import (
    build_error,
    choose_good_caption,
)
from support.judge_workspace import write_json


def build_run(model, outcomes, length=10, judge="judge"):
    battles = pd.DataFrame({"outcome": outcomes, "length": length, "baseline_length": 10})
    battles = battles.assign(
        image=battles.index.astype(str),
        baseline=np.resize(["x", "y"], len(battles)),
        is_requested=battles["outcome"].notna(),
    )
    return AutoRun(model, judge, "set", ("x", "y"), battles)


def build_board(*runs):
    return build_auto_leaderboard(runs).set_index(["model", "statistic"])


def test_unfinished_run_is_marked_and_unbiased(workspace, server):
    workspace.write_contest(30)
    server.respond = lambda request: (
        choose_good_caption(request) if request.index < 9 else build_error(401)
    )
    (model,) = workspace.run_contest("--workers", 1, exit_code=2)["models"]
    assert (model["state"], model["score_avg"]["value"]) == ("unfinished", pytest.approx(200 / 3))
    assert "9 of 30" in workspace.run_cli("auto", "leaderboard", "run.json").stdout


def test_failed_reply_is_excluded_and_official_score_noted(workspace, server):
    workspace.write_contest(6)
    server.respond = lambda request: choose_good_caption(request) if request.index else "Hmm."
    score = workspace.run_contest()["models"][0]["score_avg"]
    assert score["value"] == pytest.approx(200 / 3)
    assert "counts them as 0, which gives 50.00" in score["note"]


def test_official_files_reproduce_published_leaderboard(tmp_path):
    """The files are rebuilt from the published scores against call_cost baseline."""
    published = (
        read_published_table("caparena_auto_leaderboard").set_index("model").iloc[[0, 1, 10, 21]]
    )
    for model, scores in published.iterrows():
        records = []
        for short, baseline in OFFICIAL_BASELINES.items():
            net = round(2 * scores[f"score_{short}"])
            for number in range(200 * (baseline != model)):
                sources = (model, baseline)[:: 1 if number % 2 else -1]
                winner = sources.index(model if net > 0 else baseline) + 1
                message = f"Caption {winner} is better." if number < abs(net) else "Tie"
                record = {"img": f"{short}{number}", "caption1": "a b", "caption2": "c d"}
                record |= {"source1": sources[0], "source2": sources[1], "ref_model": baseline}
                records.append(record | {"judge": message})
        write_json(tmp_path / f"{model}.json", records)
    write_json(tmp_path / "caparena_auto_600.json", {})
    board = build_auto_leaderboard(read_runs([tmp_path]))
    actual = board.pivot(index="model", columns="statistic", values="value").loc[published.index]
    columns = ["score_avg", "score_gpt", "score_cog", "score_cpm"]
    np.testing.assert_allclose(actual[columns], published[columns], atol=0.005)
    assert list(board["model"].unique()) == list(published.index)
    assert list(actual["rank"]) == [1, 2, 3, 4]


def test_intervals_match_standard_error_and_rank_ranges():
    random = np.random.default_rng(0)
    outcomes = {p: random.choice([1.0, -1.0], 600, p=[p, 1 - p]) for p in (0.9, 0.51, 0.5)}
    board = build_board(*(build_run(str(p), drawn) for p, drawn in outcomes.items()))
    score = board.loc["0.5", "score_avg"]
    expected = 2 * 1.96 * 100 * outcomes[0.5].std() / 600**0.5
    assert score["high"] - score["low"] == pytest.approx(expected, rel=0.1)
    ranks = board.xs("rank", level="statistic")[["low", "high"]]
    assert ranks.to_numpy().tolist() == [[1, 1], [2, 3], [2, 3]]


def test_small_sample_has_wide_interval_and_empty_sample_no_score():
    board = build_board(build_run("few", [1.0] * 4), build_run("none", [1.0, np.nan]))
    assert board.loc["few", "score_avg"]["low"] < 50
    assert board.loc["few", "length_controlled"]["low"] < 50
    assert np.isnan(board.loc["none", "score_avg"]["value"])
    assert "a baseline has no verdict" in board.loc["none", "score_avg"]["note"]


def test_judges_are_ranked_separately():
    runs = build_run("best", [1.0] * 20), build_run("worst", [-1.0] * 20, judge="another")
    assert list(build_board(*runs).xs("rank", level="statistic")["value"]) == [1, 1]


def test_length_control_removes_length_effect_and_matches_statsmodels():
    import statsmodels.api as sm

    random = np.random.default_rng(0)
    ratio = random.normal(0.4, 0.5, 2000)
    won = random.random(2000) < 1 / (1 + np.exp(-2 * ratio))
    board = build_board(build_run("wordy", 2.0 * won - 1, 10 * np.exp(ratio)))
    controlled = board.loc["wordy", "length_controlled"]
    assert board.loc["wordy", "score_avg"]["low"] > 25
    assert controlled["low"] < 0 < controlled["high"]

    fit = sm.Logit(won, np.column_stack([np.resize(np.eye(2), (2000, 2)), ratio])).fit(disp=0)
    assert controlled["value"] == pytest.approx(100 * np.tanh(fit.params[:2] / 2).mean(), abs=0.2)
    error = 25 * np.sqrt(fit.cov_params()[:2, :2].sum())
    assert controlled["high"] - controlled["low"] == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_plot_labels_unfinished_run():
    runs = build_run("$x$", [1.0, -1.0] * 5), build_run("half", [1.0, 1.0, np.nan])
    figure = plots.plot_runs(build_auto_leaderboard(runs))
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels == ["half (unfinished)", "$x$"]
