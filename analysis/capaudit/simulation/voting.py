"""Simulated voting under a sampler, and the resulting ranking error."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from capaudit.stats.arrays import Floats
from capaudit.stats.bradley_terry import fit_strengths
from capaudit.stats.sampling import Sampler

# The arena updates its sampler after every vote; the simulation does so in batches.
UPDATES_PER_CHECKPOINT = 4
# The offset between consecutive runs in each pair's shared sequence of votes.
RUN_STRIDE = 256


def count_inversions(strengths: Floats, true_strengths: Floats) -> Floats:
    """Count the pairs that `strengths` (..., M) order unlike `true_strengths`; a tie is 0.5."""
    is_stronger = true_strengths[:, None] > true_strengths[None, :]
    differences = strengths[..., :, None] - strengths[..., None, :]
    return np.asarray((is_stronger * (1 - np.sign(differences)) / 2).sum(axis=(-2, -1)))


def simulate_votes(
    win_rates: Floats, sampler: Sampler, checkpoints: list[int], runs: int, seed: int
) -> Iterator[tuple[Floats, Floats]]:
    """Yield weighted and unweighted wins, each (runs, M, M), at each vote count in `checkpoints`.

    For one `seed`, a run's k-th vote on a pair is the same under every sampler. These common
    random numbers reduce the variance of comparisons between samplers.
    """
    model_count = len(win_rates)
    is_pair = np.triu(np.ones((model_count, model_count), dtype=bool), 1)
    first, second = np.nonzero(is_pair)
    vote_rng, pair_rng = np.random.default_rng(seed).spawn(2)
    sequence_length = runs * RUN_STRIDE + checkpoints[-1]
    cumulative_wins = np.array(
        [
            np.cumsum(vote_rng.random(sequence_length) < win_rate, dtype=np.int32)
            for win_rate in win_rates[is_pair]
        ]
    )
    pair_indices = np.arange(len(first))
    offsets = np.tile(RUN_STRIDE * np.arange(runs)[:, None], len(pair_indices))
    wins, weighted_wins = np.zeros((2, runs, model_count, model_count))
    for start, stop in pairwise([0, *checkpoints]):
        batch_bounds = np.linspace(start, stop, UPDATES_PER_CHECKPOINT + 1).astype(int)
        for batch_size in np.diff(batch_bounds):
            probabilities = sampler.probabilities(wins, is_pair)[:, first, second]
            vote_counts = pair_rng.multinomial(batch_size, probabilities)
            previous_wins = cumulative_wins[pair_indices, offsets]
            offsets += vote_counts
            first_wins = cumulative_wins[pair_indices, offsets] - previous_wins
            for matrices, weight in ((wins, 1), (weighted_wins, 1 / probabilities)):
                matrices[:, first, second] += weight * first_wins
                matrices[:, second, first] += weight * (vote_counts - first_wins)
        # As in a leaderboard, the weights average 1, so that the prior keeps its relative weight.
        total_weights = weighted_wins.sum(axis=(1, 2), keepdims=True)
        yield weighted_wins * stop / total_weights, wins.copy()


def simulate_ranking_errors(
    win_rates: Floats,
    sampler: Sampler,
    checkpoints: list[int],
    runs: int,
    *,
    prior: float,
    seed: int,
) -> Floats:
    """Simulate inversion counts (2, runs, checkpoints) of weighted, then unweighted, ratings.

    The true ranking is the Bradley-Terry fit to `win_rates`, whose diagonal is ignored.
    """
    is_diagonal = np.eye(len(win_rates), dtype=bool)
    true_strengths = fit_strengths(np.where(is_diagonal, 0, win_rates), prior=0)
    inversion_counts = []
    for wins in simulate_votes(win_rates, sampler, checkpoints, runs, seed):
        strengths = fit_strengths(np.array(wins), prior)
        inversion_counts.append(count_inversions(strengths, true_strengths))
    return np.stack(inversion_counts, axis=-1)


def estimate_required_votes(errors: Floats, checkpoints: list[int], targets: Floats) -> Floats:
    """Interpolate the vote count at which `errors` first reach each of `targets`.

    The result is NaN outside the range of `checkpoints`.
    """
    # Errors follow a power law in the vote count, so the interpolation is log-log.
    with np.errstate(divide="ignore"):
        accuracy = -np.log(np.minimum.accumulate(errors))
        target_accuracy = -np.log(targets)
    log_votes = np.interp(target_accuracy, accuracy, np.log(checkpoints), left=np.nan, right=np.nan)
    return np.asarray(np.exp(log_votes))
