"""Votes that were drawn unevenly estimate what an even draw would give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import capaudit
from capaudit.analyses.agreement import estimate_agreement
from capaudit.analyses.bias import estimate_bias, estimate_mean_abs_bias
from capaudit.analyses.causes import estimate_length_controlled, estimate_style_effects
from capaudit.analyses.correction import estimate_corrected_win_rates, estimate_votes_saved
from capaudit.analyses.ranking import summarize_tiers
from capaudit.evaluation.agreement import compare_with_chance, estimate_baselines
from capaudit.evaluation.outcomes import build_outcome_matrix
from capaudit.evaluation.ranking import estimate_leaderboard
from capaudit.stats.sampling import SAMPLERS
from support.simulated_studies import QUICK, get_row, run_audit, simulate_arena

STRENGTHS = np.array([2.5, 2.3, 1.0, 0.9, -0.5, -0.6, -2.0, -2.2])
NAMES = np.array([f"m{number}" for number in range(len(STRENGTHS))])
PAIRS = np.triu(np.ones((len(NAMES),) * 2, dtype=bool), 1)


def run_weighted_audit(battles, scores, protocol=QUICK):
    return run_audit(battles, scores, protocol, columns={"probability": "probability"})


def test_weight_three_equals_three_votes():
    battles, scores = simulate_arena(images=200)
    times = np.where((battles["model_a"] == "m0") | (battles["winner"] == "tie"), 3, 1)
    protocol = replace(QUICK, ties="in-sample", prior=0.0001, rounds=10)
    once = run_weighted_audit(battles.assign(probability=0.1 / times), scores, protocol)
    repeated = run_audit(battles.loc[battles.index.repeat(times)], scores, protocol)
    assert "weights:1/probability" in once.signature
    assert "weights:none" in repeated.signature

    def iterate_tables(audit):
        yield audit.human_ranking.estimate_models()
        yield audit.human_ranking.tabulate_pairs()
        yield from (
            estimator(audit.outcomes)
            for estimator in (estimate_agreement, compare_with_chance, estimate_votes_saved)
        )
        yield summarize_tiers(audit.outcomes).query("statistic != 'votes'")
        yield from (
            estimator(audit.outcomes)
            for estimator in (estimate_bias, estimate_mean_abs_bias, estimate_style_effects)
        )
        yield estimate_length_controlled(audit.outcomes)
        yield estimate_corrected_win_rates(audit.outcomes, "good", human_share=0.5)
        yield estimate_baselines(audit.outcomes).query("rater == 'chance'")

    for actual, expected in zip(iterate_tables(once), iterate_tables(repeated), strict=True):
        estimates = actual.get("statistic", pd.Series("", actual.index)) != "battles"
        values = (table.loc[estimates, "value"].tolist() for table in (actual, expected))
        assert next(values) == pytest.approx(next(values), rel=1e-5, abs=1e-4, nan_ok=True), actual


def draw_margins(a, b, random):
    """Side a's lead in people's eyes, and in a metric's."""
    quality = STRENGTHS[a] - STRENGTHS[b] + random.normal(size=len(a))
    return quality + random.normal(size=len(a)), quality + 1.5 * random.normal(size=len(a))


def compute_outcomes(lead, threshold):
    return np.where(np.abs(lead) < threshold, 0.5, lead > 0)


def simulate_uniform_sampling():
    """Agreement, and the strongest model's win rate and bias."""
    random = np.random.default_rng(0)
    a, b = np.repeat(np.nonzero(PAIRS), 20_000, axis=1)
    seen, scored = draw_margins(a, b, random)
    vote = compute_outcomes(seen, 0.5)
    verdict = compute_outcomes(scored, np.quantile(np.abs(scored), np.mean(vote == 0.5)))
    return np.mean(vote == verdict), vote[a == 0].mean(), (verdict - vote)[a == 0].mean()


def simulate_export(seed, batches=30, size=50):
    """Battles dealt by the arena's default sampler, with the columns of its export, and scores."""
    random, wins, tables = np.random.default_rng(seed), np.zeros(PAIRS.shape), []
    for _ in range(batches):
        chances = SAMPLERS["doubt"].probabilities(wins, PAIRS)
        a, b = np.divmod(random.choice(chances.size, size, p=chances.ravel()), len(NAMES))
        seen, scored = draw_margins(a, b, random)
        vote = compute_outcomes(seen, 0.5)
        np.add.at(wins, (a, b), vote)
        np.add.at(wins, (b, a), 1 - vote)
        columns = {"model_a": NAMES[a], "model_b": NAMES[b], "probability": chances[a, b]}
        winner = np.array(["b", "tie", "a"])[(2 * vote).astype(int)]
        tables.append(pd.DataFrame(columns).assign(winner=winner, lead=scored))
    votes = pd.concat(tables, ignore_index=True)
    votes = votes.assign(image=votes.index.astype(str), drawn_probability=votes["probability"])
    sides = [("model_a", votes.pop("lead")), ("model_b", 0.0)]
    scores = [votes[["image"]].assign(model=votes[side], mine=score) for side, score in sides]
    return votes.assign(open_pairs=PAIRS.sum()), pd.concat(scores)


@pytest.mark.slow
def test_weighted_intervals_cover_uniform_truth():
    truth, covered = simulate_uniform_sampling(), {True: [], False: []}
    for seed in range(20):
        study = run_audit(*simulate_export(seed)).study
        for weights, actual in covered.items():
            battles = study.battles if weights else study.battles.assign(probability=np.nan)
            verdicts = build_outcome_matrix(replace(study, battles=battles), None, QUICK)
            estimates = (
                get_row(estimate_agreement(verdicts), statistic="agreement", tier="all"),
                get_row(estimate_leaderboard(battles, QUICK), model="m0", statistic="win_rate"),
                get_row(estimate_bias(verdicts), model="m0"),
            )
            actual.append(
                [e["low"] <= x <= e["high"] for e, x in zip(estimates, truth, strict=True)]
            )
    assert (np.sum(covered[True], axis=0) >= 17).all()
    assert (np.sum(covered[False], axis=0)[:2] <= 2).all()


def test_elo_applies_weights():
    # Even on the weighted record, though x wins three votes in four.
    votes = pd.DataFrame({"model_a": "x", "model_b": "y", "winner": [*"aaab"] * 200})
    votes["probability"] = np.where(votes["winner"] == "a", 0.3, 0.1)
    board = capaudit.rank(votes, protocol="caparena", columns={"probability": "probability"})
    assert get_row(board.leaderboard, model="x", statistic="rating")["value"] == pytest.approx(
        1000, abs=3
    )


@pytest.mark.parametrize(("unit", "signed"), [("image", "question"), ("row", "row")])
def test_signature_names_cluster_unit(unit, signed):
    study = replace(run_audit(*simulate_arena(images=20)).study, unit="question")
    protocol = replace(QUICK, unit=unit)
    assert f"|unit:{signed}|" in capaudit.rank(study, protocol=protocol).signature
    assert f"|unit:{signed}|" in run_audit(study, protocol=protocol).signature
