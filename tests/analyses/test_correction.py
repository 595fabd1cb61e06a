import pytest

from capaudit.analyses.correction import (
    estimate_corrected_win_rates,
    estimate_votes_saved,
    predict_win_rates,
)
from support.reference_outcomes import BATTLES, EXACT, SCORES, add_exact_outcomes, stack_sides
from support.simulated_studies import get_row, run_audit


def test_predict_win_rates_matches_pandas():
    table = add_exact_outcomes(BATTLES, "good").assign(voted=BATTLES["image"].astype(int) < 100)
    study = run_audit(
        BATTLES.assign(winner=BATTLES["winner"].where(table["voted"], "skip")), SCORES
    )
    actual = predict_win_rates(study.study, None, EXACT).query("rater == 'good'")
    actual = actual.eval("width = high - low").set_index(["method", "model"]).sort_index()

    everything = stack_sides(table).set_index("model_a")
    voted = everything.loc[everything["voted"], ["people", "rated"]]
    means = voted.groupby("model_a").mean()
    residuals = voted - voted.groupby("model_a").transform("mean")
    rater_weight = residuals["people"].cov(residuals["rated"]) / residuals["rated"].var()
    overall = everything.groupby("model_a")["rated"].mean()
    expected = means["people"] + rater_weight * (overall - means["rated"])
    assert list(actual.loc["corrected", "value"]) == pytest.approx(list(expected))
    assert actual.loc["corrected", "width"].mean() < 0.95 * actual.loc["human_only", "width"].mean()


def test_corrected_win_rates_remove_large_bias():
    audit = run_audit(BATTLES, SCORES.assign(good=SCORES["good"] + 2 * (SCORES["model"] == "m3")))
    table = estimate_corrected_win_rates(audit.outcomes, "good", human_share=0.3)
    truth, alone, corrected = (
        get_row(table, model="m3", method=method)
        for method in ("all_votes", "rater_only", "corrected")
    )
    assert alone["low"] > truth["value"] + 0.2
    assert corrected["low"] < truth["value"] < corrected["high"]


def test_votes_saved_equals_squared_correlation():
    table = stack_sides(add_exact_outcomes(BATTLES, "good")).set_index("model_a")[
        ["people", "rated"]
    ]
    residuals = table - table.groupby("model_a").transform("mean")
    audit = run_audit(BATTLES, SCORES.assign(contrary=-SCORES["good"]), EXACT)
    saved = estimate_votes_saved(audit.outcomes).set_index("rater")["value"]
    assert saved["good"] == pytest.approx(residuals["people"].corr(residuals["rated"]) ** 2)
    assert saved["contrary"] == 0
