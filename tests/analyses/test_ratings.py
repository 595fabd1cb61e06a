"""Aspects and each study's customary statistic, against scipy and published figures."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import capaudit
from capaudit.analyses.agreement import estimate_position_bias
from capaudit.analyses.customary import estimate_customary_results
from capaudit.analyses.ratings import estimate_rating_correlations
from capaudit.api.study_scores import score_study
from capaudit.evaluation.protocol import Protocol, resolve_protocol
from capaudit.evaluation.ratings import build_rating_matrix
from capaudit.stats.correlation import bootstrap_detection, bootstrap_spearman
from capaudit.studies import sugarcrepe
from capaudit.tables.build import build_study


def draw_sample(seed, rows=600):
    """Tied scores and graded ratings, three rows to an image."""
    random = np.random.default_rng(seed)
    unit = np.arange(rows) // 3
    quality = random.normal(size=rows // 3)[unit] + random.normal(size=rows)
    return (quality + random.normal(size=rows)).round(1), quality.round().clip(-2, 1), unit


def compute_naive_detection(score, bad):
    auc = stats.mannwhitneyu(score[~bad], score[bad]).statistic / bad.sum() / (~bad).sum()
    return auc, np.mean([bad[score <= threshold].mean() for threshold in score[bad]])


@pytest.mark.parametrize("seed", range(3))
def test_point_estimates_match_scipy(seed):
    score, rating, unit = draw_sample(seed)
    used, bad = np.arange(len(unit)) % 7 > 0, rating < 0
    rho = stats.spearmanr(score[used], rating[used]).statistic
    assert bootstrap_spearman(score, rating, unit, used, 10, 0)[0] == pytest.approx(rho)
    actual = bootstrap_detection(score, bad, unit, used, 10, 0)[0]
    assert actual == pytest.approx(compute_naive_detection(score[used], bad[used]))


def test_draws_match_sampling_spread():
    def draw_statistics(seed, rounds):
        score, rating, unit = draw_sample(seed)
        resampling = (unit, unit >= 0, rounds, 0)
        rho = bootstrap_spearman(score, rating, *resampling)
        return np.column_stack([rho, bootstrap_detection(score, rating < 0, *resampling)])

    truth = np.std([draw_statistics(seed, 1)[0] for seed in range(400)], axis=0)
    actual = np.mean([draw_statistics(seed, 300)[1:].std(axis=0) for seed in range(20)], axis=0)
    assert actual == pytest.approx(truth, rel=0.1)


def test_aspects_use_own_statistics():
    score, rating, unit = draw_sample(0)
    overall = pd.DataFrame({"image": unit, "caption": [f"text {i}" for i in range(len(unit))]})
    overall["rating"] = rating
    true = overall.assign(aspect="true", rating=1.0 * (rating >= 0))[:300]
    both = build_study("both", ratings=pd.concat([overall, true]), statistics={"true": "auc"})
    scores = both.captions[["caption_id"]].assign(rater="mine", score=score)

    actual = estimate_customary_results(both, scores, Protocol(rounds=50)).estimates
    assert actual[["part", "statistic", "n"]].to_numpy().tolist() == [
        ["overall", "tau_c", 600],
        ["true", "auc", 300],
    ]
    tau = stats.kendalltau(score, rating, variant="c").statistic
    auc, _ = compute_naive_detection(score[:300], rating[:300] < 0)
    assert actual["value"].tolist() == pytest.approx([tau, auc])

    beside, alone = (
        estimate_rating_correlations(build_rating_matrix(study, scores, Protocol()))
        for study in (both, build_study("alone", ratings=overall))
    )
    pd.testing.assert_frame_equal(beside.query("aspect == 'overall'"), alone)


def test_cider_nebula_matches_published(public_study):
    study = public_study("nebula")
    protocol = resolve_protocol("default", study, rounds=20)
    actual = estimate_customary_results(
        study, score_study(study, protocol, "cider").table, protocol
    )
    assert round(100 * actual.estimates["value"].item(), 1) == 48.1


def test_gpt4v_sugarcrepe_matches_published(public_study):
    study = public_study("sugarcrepe")
    results = estimate_customary_results(
        study, None, resolve_protocol("default", study, rounds=200)
    )
    accuracy = results.estimates.set_index(["rater", "part"])["value"].mul(100).round(1)
    assert accuracy[sugarcrepe.TRUE_FIRST, "overall"] == 91.0
    assert accuracy[sugarcrepe.TRUE_SECOND, "overall"] == 93.4
    assert accuracy[sugarcrepe.SHORTER, "add object"] > 95
    bias = estimate_position_bias(
        results.tests.rename(columns={"part": "tier"}).assign(statistic="agreement")
    )
    bias = bias.set_index("tier").loc["overall"]
    assert bias["value"] == pytest.approx((7016 - 6832) / 7511)
    assert 0 < bias["low"] < bias["value"] < bias["high"]


def test_benchmark_faithscore_includes_shorter_baseline(public_study):
    study = public_study("faithscore")
    rated = study.ratings.query("aspect == 'facts'").merge(study.captions, on="caption_id")
    word_counts = rated["caption"].str.split().str.len()
    false, true = (word_counts[rated["rating"] == value] for value in np.unique(rated["rating"]))
    expected = stats.mannwhitneyu(false, true).statistic / len(false) / len(true)
    results = capaudit.benchmark("length", studies=[study]).results
    actual = results.query("metric == 'shorter' and part == 'facts'")["value"].item()
    assert actual == pytest.approx(expected)
    assert actual > 0.55
