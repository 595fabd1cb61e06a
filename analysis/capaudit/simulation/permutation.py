"""The permutation null: raters that have a real metric's noise, but are blind to the models.

A caption's score is split into a linear fit on its human win rate and a residual. Permuting the
residuals among a cluster's captions keeps their distribution and their reuse across battles.
"""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy import special

from capaudit.evaluation.estimates import Block, build_estimates
from capaudit.evaluation.favouritism import build_test, find_testable_models, get_battles
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.raters import HUMAN
from capaudit.stats import ties
from capaudit.stats.arrays import Floats
from capaudit.stats.favouritism import FavouritismResult, compute_normal_margins
from capaudit.stats.intervals import ALPHA
from capaudit.stats.reversals import compute_reversal_p_values, estimate_leads

MAX_RUNS = 200
MIN_RUNS = 20
# Large studies get fewer runs, so that runs times battles stays below this.
MAX_SIMULATED_BATTLES = 1_000_000
BONUS_WIN_RATE = 0.08
BISECTION_STEPS = 12


class PermutationNull:
    """Draws model-blind versions of `rater`, which must have scores."""

    def __init__(self, outcomes: OutcomeMatrix, rater: str) -> None:
        pairings = outcomes.get_pairings(rater)
        votes = outcomes.votes.iloc[pairings.rows]
        self._pairings = pairings
        self._fits_ties = outcomes.protocol.ties != "exact"
        self._human = outcomes.get_column(HUMAN)[pairings.rows]
        self._battles = get_battles(outcomes, pairings)
        self._test = build_test(outcomes, pairings)
        self.tested_models = np.flatnonzero(find_testable_models(pairings))
        self._pairs = self.tested_models[np.array(np.triu_indices(len(self.tested_models), 1))]
        self._human_leads = estimate_leads(self._battles, self._human, self._pairs)
        self._bonuses: dict[int, float] = {}

        side_indices, caption_ids = pd.factorize(pd.concat([votes["id_a"], votes["id_b"]]))
        self._sides = side_indices.reshape(2, -1)
        wins = np.bincount(side_indices, np.concatenate([self._human, 1 - self._human]))
        win_rates = wins / np.bincount(side_indices)
        self._cluster_ids = np.zeros(len(caption_ids), dtype=int)
        self._cluster_ids[side_indices] = np.tile(pairings.cluster_ids, 2)
        scores = outcomes.scores[rater].reindex(caption_ids).astype(float)
        normal_scores = special.ndtri((scores.rank().to_numpy() - 0.5) / len(scores))
        predictor = self._subtract_cluster_means(win_rates)
        target = self._subtract_cluster_means(normal_scores)
        self._fitted = predictor * np.linalg.lstsq(predictor[:, None], target)[0]
        self._residuals = normal_scores - self._fitted
        self._cluster_order = np.argsort(self._cluster_ids, kind="stable")

    def draw_scores(self, random: np.random.Generator) -> Floats:
        """Draw the scores of both sides of each battle, shape (2, N)."""
        shuffled = np.argsort(self._cluster_ids + random.random(len(self._cluster_ids)))
        scores = self._fitted.copy()
        scores[self._cluster_order] += self._residuals[shuffled]
        return np.asarray(scores[self._sides])

    def add_bonus(self, scores: Floats, model: int) -> Floats:
        """Add to the `scores` of `model` a constant worth `BONUS_WIN_RATE`, which is found once."""
        is_model = np.array([self._pairings.a, self._pairings.b]) == model
        if model not in self._bonuses:
            target = self._compute_win_rate(scores, model) + BONUS_WIN_RATE
            low, high = 0.0, float(np.ptp(scores))
            for _ in range(BISECTION_STEPS):
                bonus = (low + high) / 2
                is_short = self._compute_win_rate(scores + bonus * is_model, model) < target
                low, high = (bonus, high) if is_short else (low, bonus)
            self._bonuses[model] = high
        return np.asarray(scores + self._bonuses[model] * is_model)

    def test_favouritism(self, scores: Floats) -> FavouritismResult | None:
        return self._test(self._compute_outcomes(scores), compute_normal_margins(scores))

    def has_reversal(self, scores: Floats) -> bool:
        leads = estimate_leads(self._battles, self._compute_outcomes(scores), self._pairs)
        p_values = compute_reversal_p_values(self._human_leads, leads)
        return bool(p_values.min() * len(p_values) < ALPHA)

    def _subtract_cluster_means(self, values: Floats) -> Floats:
        return np.asarray(values - pd.Series(values).groupby(self._cluster_ids).transform("mean"))

    def _compute_outcomes(self, scores: Floats) -> Floats:
        margin = ties.compute_margins(scores[0], scores[1])
        is_tie = (self._human == 0.5) & self._fits_ties
        threshold = ties.fit_tie_threshold(margin, is_tie, self._pairings.weight)
        return ties.compute_outcomes(margin, threshold)

    def _compute_win_rate(self, scores: Floats, model: int) -> float:
        margins = self._battles.sum_by_model(self._compute_outcomes(scores) - 0.5, -1)
        totals = self._battles.sum_by_model(np.ones(len(self._human)), 1)
        return float(0.5 + margins[model] / totals[model])


def estimate_error_rates(outcomes: OutcomeMatrix, raters: list[str]) -> pd.DataFrame:
    """Estimate `false_favouritism`, `power` and `false_reversal`, as shares of `n` runs.

    Key: statistic. The runs cycle through `raters`, for which favouritism must be testable. A run
    in which it is not tested is not counted. Intervals are Jeffreys'.
    """
    affordable_runs = min(MAX_SIMULATED_BATTLES // len(outcomes.votes), outcomes.protocol.rounds)
    run_count = int(np.clip(affordable_runs, MIN_RUNS, MAX_RUNS))
    random = np.random.default_rng([outcomes.protocol.seed, 4])
    nulls = [PermutationNull(outcomes, rater) for rater in raters[:run_count]]
    events: dict[str, list[bool]] = defaultdict(list)
    for run in range(run_count):
        cycle, rater_index = divmod(run, len(nulls))
        null = nulls[rater_index]
        scores = null.draw_scores(random)
        if blind := null.test_favouritism(scores):
            events["false_favouritism"].append(bool(blind.direction.any()))
        model_index = (cycle + rater_index) % len(null.tested_models)
        if biased := null.test_favouritism(null.add_bonus(scores, null.tested_models[model_index])):
            events["power"].append(bool(biased.direction[model_index] > 0))
        events["false_reversal"].append(null.has_reversal(scores))
    blocks = [{"statistic": name, **_estimate_share(values)} for name, values in events.items()]
    return build_estimates(blocks, ["statistic"], "run")


def _estimate_share(events: list[bool]) -> Block:
    run_count, event_count = len(events), sum(events)
    share = event_count / run_count
    shape = (event_count + 0.5, run_count - event_count + 0.5)
    low, high = special.betaincinv(*shape, [ALPHA / 2, 1 - ALPHA / 2])
    return {"value": share, "low": min(low, share), "high": max(high, share), "n": run_count}
