"""The permutation null removes a metric's bias and keeps its noise."""

from dataclasses import replace

import numpy as np
import pytest

import capaudit
from capaudit.simulation.permutation import PermutationNull, estimate_error_rates
from support.simulated_studies import QUICK, run_audit, simulate_arena


def test_null_biased_metric_becomes_blind():
    battles, scores = simulate_arena((0, 0, 0, 0), images=400)
    scores["good"] += 2 * (scores["model"] == "m0")
    outcomes = run_audit(battles, scores, replace(QUICK, ties="exact")).outcomes
    has_m0 = (outcomes.votes["model_a"] == "m0").to_numpy()
    assert outcomes.get_column("good")[has_m0].mean() > 0.85
    null, random = PermutationNull(outcomes, "good"), np.random.default_rng(0)
    draws = np.array([null.draw_scores(random)[:, has_m0] for _ in range(20)])
    assert np.mean(draws[:, 0] > draws[:, 1]) == pytest.approx(0.5, abs=0.03)
    blind = null.draw_scores(random)
    rates = [np.mean((a > b)[has_m0]) for a, b in (blind, null.add_bonus(blind, 0))]
    assert rates[1] - rates[0] == pytest.approx(0.08, abs=0.005)


@pytest.mark.slow
def test_error_rates_thumb_meet_target(public_study):
    audit = capaudit.audit(public_study("thumb"), metrics="cider", protocol=QUICK)
    rates = estimate_error_rates(audit.outcomes, ["cider"]).set_index("statistic")["value"]
    assert rates["false_favouritism"] <= 0.07
    assert rates["false_reversal"] <= 0.01
    assert rates["power"] > 0.5
