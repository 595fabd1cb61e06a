"""The checks on one simulated study, and the share of studies in which each should hold."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from capaudit.analyses.agreement import estimate_agreement
from capaudit.analyses.bias import estimate_bias, estimate_mean_abs_bias
from capaudit.analyses.causes import estimate_style_effects
from capaudit.analyses.correction import estimate_corrected_win_rates
from capaudit.analyses.model_agreement import compare_model_agreement, estimate_model_agreement
from capaudit.evaluation.agreement import compare_agreement
from capaudit.evaluation.outcomes import OutcomeMatrix, build_outcome_matrix
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.ranking import estimate_leaderboard
from capaudit.simulation.arena import BONUS, Arena, Sample
from capaudit.stats import ties
from capaudit.stats.arrays import Floats
from capaudit.stats.correlation import compute_rank_correlations
from capaudit.stats.favouritism import (
    Battles,
    FavouritismResult,
    FavouritismTest,
    compute_normal_margins,
)
from capaudit.stats.intervals import compute_ranks

ROUNDS = 200


@dataclass(frozen=True)
class Target:
    """The range that a share should lie in."""

    text: str
    minimum: float = 0
    maximum: float = 1


NOMINAL_COVERAGE = Target("93–97%", 0.93, 0.97)
MIN_COVERAGE = Target("at least 93%", minimum=0.93)
MAX_ERROR_RATE = Target("at most 7%", maximum=0.07)
MIN_LENGTH_POWER = Target("at least 90%", minimum=0.9)
MIN_FAVOURITISM_POWER = Target("at least 85%", minimum=0.85)
NO_TARGET = Target("")

# A measure, its target, and its value in one simulated study.
type Observation = tuple[str, Target, float | np.bool_]

FALSE_POSITIVE_MEASURE = "blind {rater}, false flag: {kind}"
POWER_MEASURE = "{rater}'s favourite flagged"
LENGTH_FALSE_POSITIVE_MEASURE = "length bias claimed of a blind metric"

BLIND_METRICS = {
    "noisy": "equal noise",
    "sharp": "little noise",
    "doubled": "one model's noise doubled",
    "alternating": "alternating noise",
    "saturating": "saturation",
}
RANDOM_JUDGE = "some random outcomes"
# These are also tested as a judge would be, with their scores hidden.
AS_JUDGES = ("doubled", "alternating", "saturating")


def check_favouritism(arena: Arena, sample: Sample) -> Iterator[Observation]:
    """Check the test of favouritism on `sample`, for false positives and for power."""
    model_count, weight = len(arena.strengths), 1 / sample.probability
    weight /= weight.mean()
    battles = Battles(sample.sides[0], sample.sides[1], sample.image, weight, model_count)
    test = FavouritismTest(battles, sample.vote, np.ones(model_count, dtype=bool))

    def compute_metric_outcomes(metric: str) -> tuple[Floats, Floats]:
        scores = sample.scores[metric][sample.ids]
        margin = ties.compute_margins(*scores)
        threshold = ties.fit_tie_threshold(margin, sample.vote == 0.5, weight)
        return ties.compute_outcomes(margin, threshold), compute_normal_margins(scores)

    def get_directions(result: FavouritismResult | None) -> Floats:
        return result.direction if result else np.zeros(model_count)

    for metric, kind in BLIND_METRICS.items():
        outcome, margins = compute_metric_outcomes(metric)
        yield (
            FALSE_POSITIVE_MEASURE.format(rater="metric", kind=kind),
            MAX_ERROR_RATE,
            get_directions(test(outcome, margins)).any(),
        )
        if metric in AS_JUDGES:
            yield (
                FALSE_POSITIVE_MEASURE.format(rater="judge", kind=kind),
                MAX_ERROR_RATE,
                get_directions(test(outcome)).any(),
            )
    is_false_positive = get_directions(test(sample.judge)).any()
    yield (
        FALSE_POSITIVE_MEASURE.format(rater="judge", kind=RANDOM_JUDGE),
        MAX_ERROR_RATE,
        is_false_positive,
    )

    outcome, margins = compute_metric_outcomes("favouring")
    result, planted = test(outcome, margins), np.arange(model_count) == sample.singled_out
    for rater, rater_result in (("metric", result), ("judge", test(outcome))):
        yield (
            POWER_MEASURE.format(rater=rater),
            MIN_FAVOURITISM_POWER,
            get_directions(rater_result)[planted].item() > 0,
        )
    yield (
        "another model flagged beside the favourite",
        MAX_ERROR_RATE,
        get_directions(result)[~planted].any(),
    )
    bonus = BONUS * planted
    coverage = result and np.all((result.gap.low <= bonus) & (bonus <= result.gap.high))
    yield "favouritism covered for all models", MIN_COVERAGE, bool(coverage)


def _match_rows(table: pd.DataFrame, **keys: str) -> pd.DataFrame:
    """Select the rows that match `keys`. Those without a value stay, and count as not covering."""
    return table[np.all([table[key] == value for key, value in keys.items()], axis=0)]


def _compute_coverage(table: pd.DataFrame, truth: Floats | float, **keys: str) -> float:
    rows = _match_rows(table, **keys) if keys else table
    rows = rows.sort_values("model") if "model" in rows else rows
    return float(np.mean((rows["low"].to_numpy() <= truth) & (truth <= rows["high"].to_numpy())))


def _select_raters(outcomes: OutcomeMatrix, *raters: str) -> OutcomeMatrix:
    return replace(outcomes, table=outcomes.table[list(raters)])


def check_intervals(arena: Arena, sample: Sample) -> Iterator[Observation]:
    """Check the coverage of 95% intervals on `sample`, and the paired tests' false positives."""
    truth, protocol = arena.truth, Protocol(rounds=ROUNDS, seed=int(sample.image[0]))
    outcomes = build_outcome_matrix(*arena.study(sample, ("noisy", "twin", "wordy")), protocol)
    leaderboard = estimate_leaderboard(outcomes.votes, protocol)
    yield (
        "rating covered",
        NOMINAL_COVERAGE,
        _compute_coverage(leaderboard, truth.rating, statistic="rating"),
    )
    yield (
        "win rate covered",
        NOMINAL_COVERAGE,
        _compute_coverage(leaderboard, truth.win_rate, statistic="win_rate"),
    )
    yield (
        "rank covered",
        MIN_COVERAGE,
        _compute_coverage(leaderboard, compute_ranks(truth.rating), statistic="rank"),
    )
    if arena.battles > 2 * arena.images:
        leaderboard = estimate_leaderboard(outcomes.votes, replace(protocol, unit="row"))
        coverage = _compute_coverage(leaderboard, truth.rating, statistic="rating")
        yield "rating covered if rows are resampled", NO_TARGET, coverage

    noisy, bias = _select_raters(outcomes, "noisy"), truth.metric_win_rate - truth.win_rate
    yield "bias covered", NOMINAL_COVERAGE, _compute_coverage(estimate_bias(noisy), bias)
    coverage = _compute_coverage(estimate_mean_abs_bias(noisy), np.abs(bias).mean())
    yield "mean absolute bias covered", MIN_COVERAGE, coverage
    corrected = _match_rows(estimate_corrected_win_rates(noisy, "noisy"), method="corrected")
    yield (
        "corrected win rate covered",
        NOMINAL_COVERAGE,
        _compute_coverage(corrected, truth.win_rate),
    )

    twins = _select_raters(outcomes, "noisy", "twin")
    overall = {"statistic": "agreement", "tier": "all"}
    yield (
        "agreement covered",
        NOMINAL_COVERAGE,
        _compute_coverage(estimate_agreement(twins), truth.agreement, **overall),
    )
    is_different = _match_rows(compare_agreement(twins).test_pairs(), **overall)["different"].any()
    yield "equal metrics differ in agreement", MAX_ERROR_RATE, is_different
    rho = compute_rank_correlations(truth.metric_rating[None], truth.rating[None])[0, 0]
    coverage = _compute_coverage(estimate_model_agreement(twins), rho, statistic="spearman")
    yield "Spearman covered", MIN_COVERAGE, coverage
    tests = compare_model_agreement(twins).test_pairs()
    is_different = _match_rows(tests, statistic="spearman")["different"].any()
    yield "equal metrics differ in Spearman", MAX_ERROR_RATE, is_different

    # Stronger models write more, so a reward for length could hide behind strength.
    effects = estimate_style_effects(_select_raters(outcomes, "noisy", "wordy"))
    length = _match_rows(effects, feature="length").set_index("rater")
    is_detected = length["significant"]["wordy"] and length["value"]["wordy"] > 0
    yield "length bias found", MIN_LENGTH_POWER, is_detected
    yield LENGTH_FALSE_POSITIVE_MEASURE, MAX_ERROR_RATE, length["significant"]["noisy"]
