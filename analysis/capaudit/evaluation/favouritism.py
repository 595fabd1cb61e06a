"""The part of a rater's bias that its noise does not explain."""

import numpy as np
import pandas as pd

from capaudit.evaluation.caching import cache_on_owner
from capaudit.evaluation.estimates import Block, Status, build_estimates
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.pairings import Pairings
from capaudit.evaluation.raters import HUMAN
from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.favouritism import (
    Battles,
    FavouritismResult,
    FavouritismTest,
    compute_normal_margins,
)
from capaudit.stats.intervals import ALPHA
from capaudit.stats.outliers import fit_line

FAVOURED, DISFAVOURED = "favoured", "disfavoured"
NO_FINDING, NOT_TESTED = "no finding", "not tested"
SIGNIFICANT_STATUSES = (FAVOURED, DISFAVOURED)
MIN_TESTED_MODELS = 3
MIN_MODEL_CLUSTERS = 20
EXTRA_COLUMNS = (
    *("reason", "bias", "golden", "rated"),
    *("expected", "expected_low", "expected_high", "p_adjusted"),
    *("human_strength", "rater_strength", "line", "band_low", "band_high"),
)


def estimate_favouritism(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate each rater's bias on each model beyond what its noise explains, in win rate.

    Keys: rater, model.

    Columns:
        value, low, high: `rated` minus `expected`.
        status: `favoured`, `disfavoured`, `no finding` or `not tested`.
        reason: The `Status` that explains the last two.
        golden, rated, bias: The human win rate, the win rate under the rater, and the difference.
        expected, expected_low, expected_high: The win rate under a rater that is equally noisy
            but blind to this model. The intervals are simultaneous over the rater's models.
        p_adjusted: Adjusted over the rater's models.
        human_strength, rater_strength: The least-squares strengths, centred, in win rate.
        line: The common line through the models that are not named, at `human_strength`.
        band_low, band_high: The values of `rater_strength` that the test would accept.
        half_named: Whether the test names half of the rater's tested models or more.
    """
    blocks = []
    for rater in outcomes.raters:
        if outcomes.get_pairings(rater).models:
            columns = {"rater": rater, "coverage": outcomes.get_coverage(rater)}
            blocks += [{**columns, **block} for block in _estimate_rater(outcomes, rater)]
    table = build_estimates(blocks, ["rater", "model"], outcomes.cluster_unit, EXTRA_COLUMNS)
    order = np.lexsort([pd.factorize(table["model"], sort=True)[0], table["rater"].factorize()[0]])
    return table.iloc[order].reset_index(drop=True)


def _estimate_rater(outcomes: OutcomeMatrix, rater: str) -> list[Block]:
    pairings = outcomes.get_pairings(rater)
    golden = _compute_win_rates(pairings, outcomes.get_column(HUMAN))
    rated = _compute_win_rates(pairings, outcomes.get_column(rater))
    columns = {name: np.array(values) for name, values in pairings.get_model_columns().items()}
    columns |= {"bias": rated - golden, "golden": golden, "rated": rated}
    untested = {**columns, "status": NOT_TESTED}
    if problem := pairings.problem:
        return [{**untested, "reason": problem["status"], "detail": problem.get("detail", "")}]
    is_tested = find_testable_models(pairings)
    if is_tested.sum() < MIN_TESTED_MODELS:
        return [{**untested, "reason": Status.FEW_TESTABLE_MODELS}]
    outcome = outcomes.get_column(rater)[pairings.rows]
    favour = build_test(outcomes, pairings)(outcome, _compute_leads(outcomes, rater))
    if not favour:
        return [{**untested, "reason": Status.UNCORRELATED}]
    tested = {name: values[is_tested] for name, values in columns.items()}
    skipped = {name: values[~is_tested] for name, values in columns.items()}
    return [
        {**tested, **_tabulate_test(favour, rated[is_tested])},
        {**skipped, "status": NOT_TESTED, "reason": Status.FEW_MODEL_CLUSTERS},
    ]


def find_testable_models(pairings: Pairings) -> Mask:
    """Return the mask of the models that appear in enough clusters for a test."""
    return pairings.cluster_counts >= MIN_MODEL_CLUSTERS


@cache_on_owner
def get_battles(outcomes: OutcomeMatrix, pairings: Pairings) -> Battles:
    """Return `pairings` as arrays, shared by all tests on those battles."""
    model_count = len(pairings.models)
    return Battles(pairings.a, pairings.b, pairings.cluster_ids, pairings.weight, model_count)


@cache_on_owner
def build_test(outcomes: OutcomeMatrix, pairings: Pairings) -> FavouritismTest:
    """Build the favouritism test for any rater of the battles in `pairings`."""
    battles = get_battles(outcomes, pairings)
    human = outcomes.get_column(HUMAN)[pairings.rows]
    return FavouritismTest(battles, human, find_testable_models(pairings))


def _compute_win_rates(pairings: Pairings, outcome: Floats) -> Floats:
    weight, outcome = pairings.weight, outcome[pairings.rows]
    wins = pairings.sum_by_model(weight * outcome, weight * (1 - outcome))
    return wins / pairings.sum_by_model(weight, weight)


def _compute_leads(outcomes: OutcomeMatrix, rater: str) -> Floats | None:
    """Compute side a's lead in normal scores; None for a rater without scores."""
    if rater not in outcomes.scores:
        return None
    rows = outcomes.get_pairings(rater).rows
    scores = outcomes.scores[rater]
    sides = [scores.reindex(outcomes.votes[column].iloc[rows]) for column in ("id_a", "id_b")]
    # Scores that differ only by rounding have a margin of 0, and so no lead.
    differs = outcomes.margins[rater].to_numpy()[rows] != 0
    return np.asarray(compute_normal_margins(np.array(sides, dtype=float)) * differs)


def _tabulate_test(favour: FavouritismResult, rated: Floats) -> Block:
    """Return the columns of the tested models, whose win rates under the rater are `rated`."""
    gap = favour.gap
    # An expected win rate must lie between 0 and 1.
    value, low, high = np.clip([gap.value, gap.low, gap.high], rated - 1, rated)
    reason = np.select(
        [favour.direction != 0, favour.p >= ALPHA, gap.value > 0],
        [Status.OK, Status.WITHIN_NOISE, Status.ABOVE_NOISE_UNDERRATED],
        Status.BELOW_NOISE_OVERRATED,
    )
    is_named = favour.direction != 0
    half_named = bool(is_named.mean() >= 0.5)
    points = favour.points
    return {
        "value": value,
        "low": low,
        "high": high,
        "expected": rated - value,
        "expected_low": rated - high,
        "expected_high": rated - low,
        "p_adjusted": favour.p,
        "status": np.array([DISFAVOURED, NO_FINDING, FAVOURED])[favour.direction.astype(int) + 1],
        "reason": reason,
        "human_strength": points.x,
        "rater_strength": points.y,
        "line": fit_line(points, ~is_named | half_named),
        "band_low": points.y - gap.high,
        "band_high": points.y - gap.low,
        "half_named": half_named,
        "pooled_noise": not favour.has_model_slopes,
    }
