from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from capaudit.analyses import causes
from capaudit.analyses.causes import (
    _fit_clustered,
    estimate_length_controlled,
    estimate_style_effects,
)
from support.reference_outcomes import (
    BATTLES,
    EXACT,
    SCORES,
    add_exact_outcomes,
    build_design,
)
from support.simulated_studies import (
    get_row,
    run_audit,
)


def compute_length_ratios(battles):
    a, b = (np.log2(battles[f"caption_{side}"].str.split().str.len()) for side in "ab")
    return a - b


def test_style_effects_match_fixed_effects_regression():
    table = add_exact_outcomes(BATTLES, "poor")
    columns = build_design(table).drop(columns="m0").assign(length=compute_length_ratios(table))
    images = {"groups": table["image"].astype(int)}
    fit = sm.OLS(table["rated"] - table["people"], columns).fit("pinv", "cluster", images, True)
    actual = get_row(
        estimate_style_effects(run_audit(BATTLES, SCORES, EXACT).outcomes),
        rater="poor",
        feature="length",
    )
    expected = [fit.params["length"], *fit.conf_int().loc["length"]]
    assert list(actual[["value", "low", "high"]]) == pytest.approx(expected, abs=1e-6)


def test_fit_clustered_weighted_matches_statsmodels():
    random = np.random.default_rng(0)
    features, weight = random.normal(size=(200, 2)), random.uniform(0.2, 3, 200)
    cluster_ids = 3 * random.integers(25, size=200)
    target = features @ [1, -2] + random.normal(size=75)[cluster_ids]
    expected = sm.WLS(target, features, weight).fit("pinv", "cluster", {"groups": cluster_ids})
    coefficients, errors = _fit_clustered(target, features, weight, cluster_ids, 0)
    assert coefficients == pytest.approx(expected.params)
    assert errors == pytest.approx(expected.bse)


def test_style_effects_row_protocol_uses_clusters():
    audit = run_audit(BATTLES, SCORES, replace(EXACT, unit="row", rounds=20))
    assert set(causes.analyse(audit)["style_effects"]["cluster_count"]) == {500}


def test_style_effects_detect_only_injected_feature():
    battles = BATTLES[
        ~BATTLES.assign(pair=build_design(BATTLES).abs() @ [1, 2, 4, 8]).duplicated(
            ["image", "pair"]
        )
    ]
    bold = {side: battles[f"caption_{side}"].str.len() % 2 == 0 for side in "ab"}
    battles = battles.assign(
        **{
            f"caption_{s}": battles[f"caption_{s}"] + np.where(bold[s], " **x**", " x")
            for s in "ab"
        }
    )
    affected = np.random.default_rng(0).random(len(battles)) < 0.4
    preferences = {
        "length": compute_length_ratios(battles),
        "markdown": 1.0 * bold["a"] - bold["b"],
        "position": np.ones(len(battles)),
    }
    for feature, preference in preferences.items():
        winner = battles["winner"].mask(
            affected & (preference != 0), np.where(preference > 0, "a", "b")
        )
        table = estimate_style_effects(
            run_audit(battles, verdicts=battles.assign(winner=winner)).outcomes
        )
        actual = table[table["significant"] & (table["rater"] != "people")]
        assert list(actual["feature"]) == [feature]
        assert actual["low"].item() > 0


def test_length_control_matches_logit():
    table = add_exact_outcomes(BATTLES, "good")
    columns = build_design(table).drop(columns="m0").assign(length=compute_length_ratios(table))
    logit = sm.Logit(table["rated"], columns).fit(disp=False).params.drop("length")
    protocol = replace(EXACT, prior=0.0001)
    actual = estimate_length_controlled(run_audit(BATTLES, SCORES, protocol).outcomes)
    ratings = actual.query("rater == 'good' and statistic == 'rating'")["value"].to_numpy()
    assert ratings[1:] - ratings[0] == pytest.approx(logit.to_numpy() * 400 / np.log(10), abs=0.01)
