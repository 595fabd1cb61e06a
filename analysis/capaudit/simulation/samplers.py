"""Comparison of samplers on simulated votes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from capaudit.evaluation.estimates import ESTIMATE, stack_blocks, to_columns
from capaudit.evaluation.protocol import Protocol
from capaudit.simulation.voting import (
    estimate_required_votes,
    simulate_ranking_errors,
)
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import compute_interval
from capaudit.stats.resample import bootstrap_sums
from capaudit.stats.sampling import SAMPLERS, Sampler

CHECKPOINTS = [125 * 2**exponent for exponent in range(9)]
UNIFORM_VOTES = (1000, 2000, 4000)
WEIGHTINGS = ("weighted", "unweighted")
# The arena does not offer doubt-sharp, which spends nearly every vote on close pairs.
COMPARED_SAMPLERS = {**SAMPLERS, "doubt-sharp": replace(SAMPLERS["doubt"], power=4, floor=0.1)}
OUT_OF_RANGE = (
    f"not reached between {CHECKPOINTS[0]} and {CHECKPOINTS[-1]:,} votes in every resample"
)


def compare_samplers(
    win_rates: pd.DataFrame,
    runs: int,
    protocol: Protocol,
    samplers: Mapping[str, Sampler] = COMPARED_SAMPLERS,
) -> pd.DataFrame:
    """Estimate the votes that each sampler needs, as a share of those of `samplers["uniform"]`.

    Each sampler gets `runs` arenas on the square `win_rates`, which the intervals resample. The
    share is a geometric mean over `UNIFORM_VOTES`. The keys are `sampler` and `ratings`.
    """
    error_draws: dict[tuple[str, str], Floats] = {}
    for name, sampler in samplers.items():
        errors = simulate_ranking_errors(
            win_rates.to_numpy(),
            sampler,
            CHECKPOINTS,
            runs,
            prior=protocol.prior,
            seed=protocol.seed,
        )
        for weighting, run_errors in zip(WEIGHTINGS, errors, strict=True):
            values = np.c_[run_errors, np.ones(runs)]
            sums = bootstrap_sums(values, np.arange(runs), protocol.rounds, protocol.seed)
            error_draws[name, weighting] = sums[:, :-1] / sums[:, -1:]

    target_draws = error_draws["uniform", "weighted"][:, np.isin(CHECKPOINTS, UNIFORM_VOTES)]
    blocks = []
    for (name, weighting), draws in error_draws.items():
        keys = {"sampler": name, "ratings": weighting}
        vote_draws = np.array(
            [
                estimate_required_votes(curve, CHECKPOINTS, targets)
                for curve, targets in zip(draws, target_draws, strict=True)
            ]
        )
        ratio_draws = np.exp(np.log(vote_draws / UNIFORM_VOTES).mean(axis=1, keepdims=True))
        blocks.append({**keys, **_summarize_draws(ratio_draws)})
    return stack_blocks(blocks, "sampler", "ratings", *ESTIMATE, "note")


def _summarize_draws(draws: Floats) -> dict[str, Any]:
    """Return the estimate columns of `draws`; a column with any NaN has a note and no estimate."""
    is_in_range = ~np.isnan(draws).any(axis=0)
    estimate = compute_interval(np.where(is_in_range, draws, np.nan))
    return {**to_columns(estimate), "note": np.where(is_in_range, "", OUT_OF_RANGE)}
