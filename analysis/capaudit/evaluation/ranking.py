"""The ranking of models from a table of human votes."""

from functools import cached_property

import numpy as np
import pandas as pd

from capaudit.errors import InputError
from capaudit.evaluation.estimates import Block, build_estimates, stack_blocks, to_columns
from capaudit.evaluation.pairings import Pairings, build_pairings, is_between_models
from capaudit.evaluation.protocol import Protocol
from capaudit.evaluation.votes import (
    SKIPPED,
    RowCounts,
    add_outcomes,
    canonicalize_votes,
    filter_rows,
)
from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.bradley_terry import find_unbounded_models
from capaudit.stats.intervals import compute_interval, compute_rank_interval, compute_ranks

RANKING_COLUMNS = ["model_a", "model_b", "winner", "unit", "image", "probability"]


class HumanRanking:
    """The ranking that all `battles` give. A battle is weighted by 1 / `probability`."""

    def __init__(self, battles: pd.DataFrame, protocol: Protocol) -> None:
        votes, keep, self.rows = _filter_battles(battles, protocol)
        votes = canonicalize_votes(votes[keep])
        self.pairings = build_pairings(votes, protocol)
        self.outcome: Floats = votes["outcome"].to_numpy()

    @cached_property
    def rating_draws(self) -> Floats:
        """Shape (1 + rounds, models). Raises `InputError` if there is no joint ranking."""
        if not self.pairings.models:
            raise InputError("Cannot rank: no battle is between two named models.")
        if problem := self.pairings.problem:
            raise InputError(
                f"Cannot rank: these groups of models never meet: {problem['detail']}."
            )
        return self.pairings.bootstrap_ratings(self.outcome)

    def estimate_models(self) -> pd.DataFrame:
        """Estimate each model's rating, pooled win rate and rank. Keys: model, statistic."""
        pairings = self.pairings
        statistics = {
            "rating": compute_interval(self.rating_draws),
            "win_rate": compute_interval(pairings.bootstrap_win_rates(self.outcome)),
            "rank": compute_rank_interval(self.rating_draws, pairings.is_established),
        }
        columns = {**pairings.get_model_columns(), **compute_model_flags(pairings, self.outcome)}
        blocks = [
            {"statistic": name, **to_columns(bounds), **columns}
            for name, bounds in statistics.items()
        ]
        table = build_estimates(blocks, ["model", "statistic"], pairings.protocol.resampled)
        order = self._sort_models()
        rows = order[:, None] + len(order) * np.arange(len(statistics))
        return table.iloc[rows.ravel()].reset_index(drop=True)

    def estimate_differences(self) -> pd.DataFrame:
        """Estimate each model's rating minus each opponent's. Keys: model, opponent."""
        names = np.array(self.pairings.models)
        order = self._sort_models()
        blocks = []
        for model in order:
            opponents = order[order != model]
            draws = self.rating_draws[:, [model]] - self.rating_draws[:, opponents]
            keys = {"model": names[model], "opponent": names[opponents]}
            blocks.append({**keys, **to_columns(compute_interval(draws))})
        return stack_blocks(blocks, "model", "opponent", "value", "low", "high")

    def tabulate_pairs(self) -> pd.DataFrame:
        """Tabulate the battles and the win rate of each pair. Keys: model, opponent, statistic."""
        names = np.array(self.pairings.models)
        indices = np.nonzero(self.pairings.pair_counts)
        wins = self.pairings.count_wins(self.outcome)
        statistics = {
            "battles": self.pairings.pair_counts[indices],
            "win_rate": wins[indices] / (wins + wins.T)[indices],
        }
        keys = {"model": names[indices[0]], "opponent": names[indices[1]]}
        blocks = [{**keys, "statistic": name, "value": value} for name, value in statistics.items()]
        return stack_blocks(blocks, "model", "opponent", "statistic", "value")

    def _sort_models(self) -> Codes:
        return np.argsort(compute_ranks(self.rating_draws[0]), kind="stable")


def estimate_leaderboard(battles: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Estimate each model's rating, win rate and rank from `battles`, best first."""
    return HumanRanking(battles, protocol).estimate_models()


def get_ratings(board: pd.DataFrame) -> pd.Series:
    """Return the ratings of a leaderboard by model, best first."""
    return board[board["statistic"] == "rating"].set_index("model")["value"]


def compute_model_flags(pairings: Pairings, outcome: Floats) -> Block:
    """Compute each model's `separation`, `depends_on_prior` and `provisional`."""
    wins = pairings.count_wins(outcome)
    separation = np.select(
        [~wins.any(axis=0), ~wins.any(axis=1), find_unbounded_models(wins)],
        ["unbeaten", "winless", "group"],
        "",
    )
    return {
        "separation": separation,
        "depends_on_prior": (separation != "") & (pairings.protocol.rating != "elo"),
        "provisional": ~pairings.is_established,
    }


def _filter_battles(
    battles: pd.DataFrame, protocol: Protocol
) -> tuple[pd.DataFrame, Mask, RowCounts]:
    votes = add_outcomes(battles.filter(RANKING_COLUMNS), protocol)
    reasons = {
        SKIPPED: votes["outcome"].isna().to_numpy(),
        "the battle is not between two different, named models": ~is_between_models(votes),
    }
    return votes, *filter_rows(len(votes), reasons)
