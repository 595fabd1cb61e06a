"""Rank reversals, against a clustered regression from statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from capaudit.analyses import bias
from capaudit.evaluation.protocol import Protocol
from support.simulated_studies import run_audit, simulate_arena

BATTLES, SCORES = simulate_arena((1.4, 0.4, -0.7, -1.6), images=300)
BIASED = SCORES.assign(good=SCORES["good"] - 2 * (SCORES["model"] == "m0"))
EXACT = Protocol(ties="exact", rounds=20)


def fit_lead(outcome):
    """Return m0's strength minus m1's, and its clustered standard error."""
    sides = pd.get_dummies(BATTLES["model_a"], dtype=float) - pd.get_dummies(BATTLES["model_b"])
    clusters = {"groups": BATTLES["image"].astype(int), "use_correction": False}
    fit = sm.OLS(outcome - 0.5, sides.drop(columns="m1")).fit(cov_type="cluster", cov_kwds=clusters)
    return fit.params["m0"], fit.bse["m0"]


def test_reversal_matches_clustered_regression():
    audit = run_audit(BATTLES, BIASED, EXACT)
    (actual,) = audit.reversals.to_dict("records")
    scores = BIASED.set_index(["image", "model"])["good"]
    a, b = (BATTLES.join(scores, on=["image", f"model_{side}"])["good"] for side in "ab")
    human = fit_lead(BATTLES["winner"].map({"a": 1, "tie": 0.5, "b": 0}))
    rater = fit_lead(1.0 * (a > b))
    assert (actual["human_value"], actual["value"]) == pytest.approx((human[0], -rater[0]))
    statistic = min(abs(value) / error for value, error in (human, rater))
    assert stats.t.isf(actual["p"] / 2, 240) == pytest.approx(statistic, rel=0.01)
    assert actual["p_adjusted"] == pytest.approx(6 * actual["p"])

    assert audit.finding.startswith("Rank reversal: humans prefer m0 to m1, but good prefers m1")
    assert audit.summary()[0].title == "Rank reversals"
    metrics = audit.to_json()["metrics"]
    expected = {"human_winner": "m0", "rater_winner": "m1", "p_adjusted": actual["p_adjusted"]}
    assert (metrics["good"]["reversals"], metrics["poor"]["reversals"]) == ([expected], [])


def test_reversals_few_clusters_not_tested():
    audit = run_audit(BATTLES[:60], BIASED, EXACT)
    assert audit.finding.startswith("Rank reversals were not tested")
    assert "reversals" not in audit.to_json()["metrics"]["good"]


def test_favouritism_scatter_named_model_outside_band():
    result = bias.analyse(run_audit(BATTLES, BIASED.drop(columns="poor"), EXACT))
    table = result["worked"].set_index("model")
    is_outside = ~table["rater_strength"].between(table["band_low"], table["band_high"])
    assert table.index[is_outside].tolist() == ["m0"]
    slopes = np.diff(table["line"]) / np.diff(table["human_strength"])
    assert slopes == pytest.approx(slopes[0])
    assert len(result.figure("worked").axes) == 1
    assert "Warning" not in result.finding


def test_favouritism_half_of_models_named_warns():
    battles, scores = simulate_arena(np.linspace(1.5, -1.5, 6), images=600, per_image=6)
    bonus = scores["model"].map({"m1": 1.5, "m2": -1.5, "m3": 1.5, "m4": -1.5}).fillna(0)
    scores = scores.drop(columns="poor").assign(good=scores["good"] + bonus)
    result = bias.analyse(run_audit(battles, scores, EXACT))
    assert len(result["favourites"]) >= 3
    assert "Warning: for good the test names half of the models or more" in result.finding


def test_reversals_pair_without_direct_battles_not_tested():
    is_direct = BATTLES[["model_a", "model_b"]].isin(["m0", "m1"]).all(axis=1)
    audit = run_audit(BATTLES[~is_direct], BIASED, EXACT)
    assert audit.reversals.empty
    assert set(bias.analyse(audit)["reversal_counts"]["n"]) == {5}
