from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from capaudit.evaluation.agreement import compare_agreement, estimate_baselines
from support.reference_outcomes import (
    BATTLES,
    EXACT,
    SCORES,
    add_exact_outcomes,
    stack_sides,
)
from support.simulated_studies import (
    build_battles,
    get_row,
    run_audit,
)


def test_agreement_and_bias_match_pandas():
    table = add_exact_outcomes(BATTLES, "good")
    actual = run_audit(BATTLES, SCORES, EXACT).to_json()["metrics"]["good"]
    same = table["people"] == table["rated"]
    assert actual["agreement"]["value"] == pytest.approx(same.mean())
    assert actual["without_ties"]["value"] == pytest.approx(same[table["people"] != 0.5].mean())
    bias = stack_sides(table).eval("gap = rated - people").groupby("model_a")["gap"].mean()
    assert {m: e["value"] for m, e in actual["bias"].items()} == pytest.approx(bias.to_dict())
    assert actual["mean_abs_bias"]["value"] == pytest.approx(bias.abs().mean())


def test_paired_tests_match_clustered_t_test():
    scores = SCORES.assign(rescaled=1000 * SCORES["good"] + 5)
    audit = run_audit(BATTLES, scores, replace(EXACT, rounds=2000))
    overall = {"statistic": "agreement", "tier": "all"}
    groups = [get_row(audit.agreement, rater=r, **overall)["group"] for r in audit.outcomes.raters]
    assert groups == ["a", "b", "a"]
    good, poor = (add_exact_outcomes(BATTLES, r).eval("people == rated") for r in ("good", "poor"))
    lead = (1.0 * good - poor).groupby(BATTLES["image"]).mean()
    actual = get_row(
        compare_agreement(audit.outcomes).test_pairs(), rater="good", other="poor", **overall
    )
    assert actual["value"] == pytest.approx(lead.mean())
    expected = stats.ttest_1samp(lead, 0).statistic
    assert stats.t.isf(actual["p"] / 2, len(lead) - 1) == pytest.approx(expected, rel=0.05)
    assert actual["p_adjusted"] == pytest.approx(3 * actual["p"], abs=0)


def test_human_baseline_ignores_own_votes():
    votes = build_battles(("x", "y", "b", 1), ("x", "y", "a", 2), ("x", "y", "tie", 1))
    votes = votes.assign(image="1", annotator=["p", "p", "q", "r"])
    scores = pd.DataFrame({"image": "1", "model": ["x", "y"], "mine": [1, 0]})
    overall = {"statistic": "agreement", "tier": "all"}
    baselines = estimate_baselines(run_audit(votes, scores).outcomes)
    ceiling, chance = (
        get_row(baselines, rater=r, **overall)["value"] for r in ("people", "chance")
    )
    assert ceiling == pytest.approx(np.mean([0, 1 / 2, 1 / 3, 0]))
    assert chance == 0.375  # a coin gets half of the three decisive votes
