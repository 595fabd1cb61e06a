"""The test of favouritism, on made-up and on real votes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import capaudit
from capaudit.evaluation.favouritism import estimate_favouritism
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.report.notes import add_notes
from capaudit.simulation.arena import Arena
from capaudit.stats.favouritism import Battles
from capaudit.stats.outliers import Points, compute_outlier_residuals
from support.simulated_studies import QUICK, run_audit, simulate_arena

SIX = np.linspace(1, -1, 6)


def estimate_cells(battles, scores, **options):
    return add_notes(estimate_favouritism(run_audit(battles, scores, **options).outcomes))


def list_significant(table):
    rows = table[table["status"].isin(["favoured", "disfavoured"])]
    return set(zip(rows["rater"], rows["model"], rows["status"], strict=True))


@pytest.fixture(scope="module")
def planted():
    """The metric `good` is noisy, and heavily underrates the best model."""
    battles, scores = simulate_arena(SIX, images=1000)
    noisy = scores["good"] + 1.5 * np.random.default_rng(1).normal(size=len(scores))
    return battles, scores.assign(good=noisy - 2.5 * (scores["model"] == "m0"))


def test_favouritism_underrated_model_implicates_no_other(planted):
    table = estimate_cells(*planted)
    assert list_significant(table) == {("good", "m0", "disfavoured")}
    weakest = table.set_index(["rater", "model"]).loc["good", "m5"]
    assert weakest["bias"] > 0.05
    assert weakest["status"] == "no finding"
    outside = ~table["rated"].between(table["expected_low"], table["expected_high"])
    assert outside.tolist() == (table["p_adjusted"] < 0.05).tolist()


def test_favouritism_invariant_to_monotone_transform(planted):
    battles, scores = planted
    exact = replace(QUICK, ties="exact")
    plain, skewed = (
        estimate_cells(battles, variant, protocol=exact)
        for variant in (scores, scores.assign(good=np.exp(scores["good"])))
    )
    pd.testing.assert_frame_equal(plain, skewed)


def test_favouritism_uncorrelated_metric_not_tested():
    battles, scores = simulate_arena(SIX, images=600)
    noise = np.random.default_rng(1).normal(size=len(scores)) + (scores["model"] == "m2")
    table = estimate_cells(battles, scores.assign(good=-scores["good"], poor=noise))
    assert table["note"].str.startswith("the verdicts do not follow the votes").all()
    assert (table["status"] == "not tested").all()
    assert table["value"].isna().all()


def test_favouritism_few_votes_not_tested():
    table = estimate_cells(*simulate_arena(images=15))
    assert (table["status"] == "not tested").all()
    assert set(table["note"]) == {"the test needs 3 models with votes on 20 images or more each"}


def test_favouritism_rare_model_not_tested():
    battles, scores = simulate_arena(SIX, images=400)
    rare = (battles[["model_a", "model_b"]] == "m2").any(axis=1)
    table = estimate_cells(battles[~rare | (battles["image"].astype(int) < 15)], scores)
    cells = table[table["rater"] == "good"].set_index("model")
    assert cells.loc["m2", "note"] == "has votes on fewer than 20 images"
    assert cells["status"].tolist() == ["no finding"] * 2 + ["not tested"] + ["no finding"] * 3


def test_favouritism_large_sample_recovers_bonus():
    world = Arena(tuple(SIX), battles=40_000, images=10**6, weighted=True)
    metrics = ("doubled", "alternating", "saturating", "favouring")
    verdicts = build_outcome_matrix(*world.study(world.draw(0, singled_out=1), metrics), QUICK)
    for as_given in (verdicts, replace(verdicts, scores={})):
        table = estimate_favouritism(as_given)
        assert list_significant(table) == {("favouring", "model 001", "favoured")}
        values = table.loc[table["rater"] == "favouring", "value"]
        assert values.tolist() == pytest.approx([0, 0.08, 0, 0, 0, 0], abs=0.02)
    # Close pairs were drawn more often, so only weighted win rates equal an even draw's.
    assert table["golden"][:6].tolist() == pytest.approx(world.truth.win_rate, abs=0.012)


def test_gaps_exact_x_match_weighted_regression():
    random, x, none = np.random.default_rng(0), np.linspace(-1, 1, 8), np.zeros(8)
    variance = random.uniform(1e-4, 4e-4, 8)
    y = 0.7 * x + random.normal(0, np.sqrt(variance)) + 0.5 * (np.arange(8) == 2)
    gap, error = compute_outlier_residuals(Points(x, y, none, variance, none, 1.0, 0.0))
    rest = np.arange(8) != 2
    fit = sm.WLS(y[rest], sm.add_constant(x[rest]), 1 / variance[rest]).fit(cov_type="fixed scale")
    line = fit.get_prediction([1, x[2]], weights=1)
    assert gap[2] == pytest.approx(y[2] - line.predicted_mean[0], abs=1e-3)
    assert error[2] == pytest.approx(np.sqrt(variance[2] + line.se_mean[0] ** 2), rel=1e-3)


def test_clustered_covariance_matches_dense():
    random = np.random.default_rng(0)
    a, unit, weight = random.integers(4, size=50), random.integers(30, size=50), random.random(50)
    b, (first, second) = (a + random.integers(1, 4, size=50)) % 4, random.normal(size=(2, 50))
    side_a, side_b = np.eye(4)[a], np.eye(4)[b]
    rows = np.hstack([(side_a - side_b) * first[:, None], (side_a + side_b) * second[:, None]])
    sums = np.eye(30)[unit].T @ (weight[:, None] * rows)
    actual = Battles(a, b, unit, weight, 4).estimate_covariance((first, -1), (second, 1))
    assert actual == pytest.approx(sums.T @ sums)


@pytest.mark.parametrize("fields", [{}, {"ties": "in-sample", "exclude_humans": "none"}])
def test_favouritism_thumb_overlap_metrics_disfavour_humans(public_study, fields):
    metrics, protocol = ["bleu1", "bleu4", "rouge-l", "cider"], replace(QUICK, **fields)
    audit = capaudit.audit(public_study("thumb"), metrics=metrics, protocol=protocol)
    table = estimate_favouritism(audit.outcomes).set_index(["rater", "model"], drop=False)
    assert table["bias"]["cider", "Up-Down"] > 0.1
    assert list_significant(table.loc[metrics]) == {
        (metric, "Human", "disfavoured") for metric in metrics
    }


def test_favouritism_pascal_overrated_model_not_disfavoured(public_study):
    audit = capaudit.audit(public_study("pascal50s"), metrics=["bleu4"], protocol=QUICK)
    cells = estimate_favouritism(audit.outcomes).query("rater == 'bleu4'").set_index("model")
    assert cells.index[cells["status"] == "disfavoured"].tolist() == ["Machine 2"]
    assert cells.loc["Machine 3", "reason"] == "below_noise_overrated"
