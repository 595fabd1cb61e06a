"""The votes between two named models, as arrays, with their win rates and ratings."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from capaudit.evaluation.estimates import Block, Status
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.votes import compute_sampling_weights, get_cluster_ids
from capaudit.progress import progress
from capaudit.stats import bradley_terry
from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.resample import bootstrap_group_sums, compute_proportion_draws

MIN_BATTLES = 30
MAX_NAMES = 12


def is_between_models(votes: pd.DataFrame) -> Mask:
    """Return the mask of the votes between two known and different models."""
    a, b = votes["model_a"], votes["model_b"]
    return np.asarray(a.notna() & b.notna() & (a != b), dtype=bool)


def _join_truncated(names: list[str], separator: str) -> str:
    visible_names = names[:MAX_NAMES] + ["…"] * (len(names) > MAX_NAMES)
    return separator.join(visible_names)


@dataclass(frozen=True, eq=False)
class Pairings:
    """Battles among M models. An `outcome` argument has one value per vote of the source table.

    Attributes:
        rows: The battles' indices in the source table.
        a, b: The sides' indices in `models`.
        total_cluster_count: The clusters in the source table, so that all subsets share resamples.
        weight: The sampling weights, scaled to a mean of 1.
    """

    models: tuple[str, ...]
    rows: Codes
    a: Codes
    b: Codes
    cluster_ids: Codes
    total_cluster_count: int
    weight: Floats
    protocol: Protocol

    @cached_property
    def pair_counts(self) -> Floats:
        """The number of battles of each pair, shape (M, M)."""
        ties = np.full(len(self.a), 0.5)
        weight = np.full(len(self.a), 2.0)
        return bradley_terry.build_win_matrix(self.a, self.b, ties, len(self.models), weight)

    @cached_property
    def battle_counts(self) -> Codes:
        """The number of battles of each model."""
        return np.asarray(self.pair_counts.sum(axis=1), dtype=int)

    @cached_property
    def cluster_counts(self) -> Codes:
        """The number of clusters that each model appears in."""
        total = self.total_cluster_count
        appearances = np.concatenate([self.a, self.b]) * total + np.tile(self.cluster_ids, 2)
        return np.bincount(pd.unique(appearances) // total, minlength=len(self.models))

    @cached_property
    def cluster_count(self) -> int:
        """The number of clusters that the battles fall in."""
        return int(np.count_nonzero(np.bincount(self.cluster_ids)))

    @cached_property
    def is_established(self) -> Mask:
        """Whether each model has enough battles to set the mean rating and count in ranks."""
        threshold = min(MIN_BATTLES, np.median(self.battle_counts) / 4)
        return np.asarray(self.battle_counts >= threshold)

    @cached_property
    def problem(self) -> Block:
        """The `status` and `detail` that rule out a joint ranking; empty if there is one."""
        if not self.models:
            return {"status": Status.NO_MODELS}
        component_ids = bradley_terry.label_components(self.pair_counts)
        if component_ids.max() == 0:
            return {}
        components = pd.Series(self.models).groupby(component_ids).agg(list)
        sets = ["{" + _join_truncated(names, ", ") + "}" for names in components]
        return {"status": Status.DISCONNECTED, "detail": _join_truncated(sets, " and ")}

    def get_model_columns(self) -> Block:
        """Return the columns `model`, `n` and `cluster_count` of a table with a row per model."""
        return {"model": self.models, "n": self.battle_counts, "cluster_count": self.cluster_counts}

    def count_wins(self, outcome: Floats) -> Floats:
        """Count the weighted wins, shape (M, M). A tie counts as 0.5."""
        model_count = len(self.models)
        return bradley_terry.build_win_matrix(
            self.a, self.b, outcome[self.rows], model_count, self.weight
        )

    def sum_by_model(self, a_values: Floats, b_values: Floats) -> Floats:
        """Sum each model's values, shape (M,). The arguments have one value per entry of `rows`."""
        sides = np.concatenate([self.a, self.b])
        values = np.concatenate([a_values, b_values])
        return np.asarray(np.bincount(sides, values, len(self.models)), dtype=float)

    def bootstrap_totals(self, a_values: Floats, b_values: Floats) -> Floats:
        """Draw each model's weighted sum of its side's values, shape (1 + rounds, M)."""
        return bootstrap_group_sums(
            np.concatenate([self.weight * a_values[self.rows], self.weight * b_values[self.rows]]),
            np.concatenate([self.a, self.b]),
            np.tile(self.cluster_ids, 2),
            (len(self.models), self.total_cluster_count),
            self.protocol.rounds,
            self.protocol.seed,
        )

    def bootstrap_win_rates(self, outcome: Floats) -> Floats:
        """Draw each model's pooled win rate, over the battles that have an outcome."""
        has_outcome = 1.0 * ~np.isnan(outcome)
        wins = self.bootstrap_totals(np.nan_to_num(outcome), np.nan_to_num(1 - outcome))
        if has_outcome[self.rows].all():
            battles = self._battle_draws
        else:
            battles = self.bootstrap_totals(has_outcome, has_outcome)
        return compute_proportion_draws(wins, battles, self.protocol.seed)

    def bootstrap_ratings(self, outcome: Floats) -> Floats:
        """Draw the ratings by the protocol's method, shape (1 + rounds, M).

        Elo also accepts an `outcome` of shape (N, raters), which is faster than one call per rater.
        """
        rounds, seed = self.protocol.rounds, self.protocol.seed
        shape = (len(self.models), self.total_cluster_count)
        battles = (self.a, self.b, outcome[self.rows], self.cluster_ids, shape)
        if self.protocol.rating == "elo":
            from capaudit.stats import elo

            runs = elo.bootstrap_ratings(*battles, weight=self.weight, rounds=rounds, seed=seed)
            draws = np.array(list(progress(runs, "Resampling", rounds)))
            return np.vstack([np.median(draws, axis=0, keepdims=True), draws])
        fits = bradley_terry.bootstrap_strengths(
            *battles, weight=self.weight, prior=self.protocol.prior, rounds=rounds, seed=seed
        )
        return self.to_ratings(np.array(list(progress(fits, "Resampling", 1 + rounds))))

    def fit_ratings(self, outcome: Floats) -> Floats:
        """Fit the Bradley-Terry ratings without resampling, shape (M,)."""
        return self.to_ratings(
            bradley_terry.fit_strengths(self.count_wins(outcome), self.protocol.prior)
        )

    def to_ratings(self, strengths: Floats) -> Floats:
        """Convert log-strengths (..., M) to ratings with a mean of 1000 over established models."""
        anchor = strengths[..., self.is_established].mean(axis=-1, keepdims=True)
        return bradley_terry.to_rating(strengths - anchor)

    def compute_rating_gaps(self, outcome: Floats) -> Floats:
        """Compute each battle's gap in ratings, rounded so that equal gaps compare equal."""
        if self.problem:
            return np.full(len(self.rows), np.nan)
        ratings = self.fit_ratings(outcome)
        return np.asarray(np.abs(ratings[self.a] - ratings[self.b]).round(6))

    @cached_property
    def _battle_draws(self) -> Floats:
        ones = np.ones(self.rows.max() + 1)
        return self.bootstrap_totals(ones, ones)


def build_pairings(votes: pd.DataFrame, protocol: Protocol, mask: Mask | None = None) -> Pairings:
    """Build the pairings of the canonical `votes`, or of those in `mask`."""
    rows = np.flatnonzero(is_between_models(votes) & (True if mask is None else mask))
    names = pd.concat([votes["model_a"].iloc[rows], votes["model_b"].iloc[rows]])
    codes, models = pd.factorize(names, sort=True)
    a, b = codes.reshape(2, -1)
    cluster_ids = get_cluster_ids(votes, protocol)
    total_cluster_count = int(cluster_ids.max(initial=0)) + 1
    weight = compute_sampling_weights(votes[["probability"]].iloc[rows])
    return Pairings(
        tuple(models), rows, a, b, cluster_ids[rows], total_cluster_count, weight, protocol
    )
