"""The Bayesian bootstrap over clusters (Rubin 1981).

Each round gives every cluster, usually an image, an exponentially distributed weight. Unlike
sampling with replacement, this never drops a model or a tier. The weights depend only on the
cluster count, the round count and the seed, so all raters share the same resamples.

An array of *draws* has 1 + rounds rows; row 0 is the unweighted sample.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from capaudit.stats.arrays import Codes, Floats

BLOCK_CELLS = 4_000_000
MAX_CACHED_CELLS = 12_000_000
JEFFREYS_PRIOR = 0.5


def _draw_weight_blocks(cluster_count: int, rounds: int, seed: int) -> Iterator[Floats]:
    rng = np.random.default_rng(seed)
    block_size = max(1, BLOCK_CELLS // cluster_count)
    for round_offset in range(0, rounds, block_size):
        yield rng.standard_exponential((cluster_count, min(block_size, rounds - round_offset)))


@lru_cache(maxsize=2)
def _get_cached_weight_blocks(cluster_count: int, rounds: int, seed: int) -> tuple[Floats, ...]:
    return tuple(_draw_weight_blocks(cluster_count, rounds, seed))


def iter_resampled_sums(cluster_sums: Any, rounds: int, seed: int) -> Iterator[Floats]:
    """Yield the reweighted row sums of `cluster_sums` in blocks of shape (block rounds, K).

    `cluster_sums` is a dense or sparse (K, clusters) array.
    """
    row_count, cluster_count = cluster_sums.shape
    weight_blocks: Iterable[Floats]
    if cluster_count * rounds <= MAX_CACHED_CELLS:
        weight_blocks = _get_cached_weight_blocks(cluster_count, rounds, seed)
    else:
        weight_blocks = _draw_weight_blocks(cluster_count, rounds, seed)
    block_size = max(1, BLOCK_CELLS // max(row_count, 1))
    for weights in weight_blocks:
        for start in range(0, weights.shape[1], block_size):
            yield (cluster_sums @ weights[:, start : start + block_size]).T


def _stack_draws(cluster_sums: Any, rounds: int, seed: int) -> Floats:
    return np.vstack([cluster_sums.sum(axis=1), *iter_resampled_sums(cluster_sums, rounds, seed)])


def bootstrap_sums(values: Floats, cluster_ids: Codes, rounds: int, seed: int) -> Floats:
    """Bootstrap the column sums (1 + rounds, K) of `values` (N, K) over `cluster_ids` (N,)."""
    row_count = len(cluster_ids)
    membership = sparse.csr_array((np.ones(row_count), (cluster_ids, np.arange(row_count))))
    cluster_sums = (membership @ np.asarray(values, dtype=float)).T
    return _stack_draws(cluster_sums, rounds, seed)


def bootstrap_group_sums(
    values: Floats,
    group_ids: Codes,
    cluster_ids: Codes,
    shape: tuple[int, int],
    rounds: int,
    seed: int,
) -> Floats:
    """Bootstrap the sum of `values` (N,) in each group, as draws (1 + rounds, groups).

    `shape` is the group count and the cluster count.
    """
    cluster_sums = sparse.csc_array((values, (group_ids, cluster_ids)), shape=shape)
    return _stack_draws(cluster_sums, rounds, seed)


@lru_cache(maxsize=4)
def draw_pseudo_counts(rounds: int, column_count: int, seed: int) -> Floats:
    """Draw Jeffreys' prior, half a success and half a failure, as (2, rounds, `column_count`).

    Without it, a record of 5-0 would be the same in every round, with an interval of width 0.
    """
    rng = np.random.default_rng([seed, 1])
    return rng.standard_gamma(JEFFREYS_PRIOR, (2, rounds, column_count))


def compute_proportion_draws(successes: Floats, trials: Floats, seed: int) -> Floats:
    """Compute draws of a proportion from draws (1 + rounds, K) of `successes` and `trials`.

    The resamples include Jeffreys' prior. A column without trials is NaN.
    """
    prior_successes, prior_failures = draw_pseudo_counts(len(trials) - 1, trials.shape[1], seed)
    trials = np.where(trials[0] > 0, trials, np.nan)
    resampled_successes = successes[1:] + prior_successes
    resampled_trials = trials[1:] + prior_successes + prior_failures
    return np.vstack([successes[0] / trials[0], resampled_successes / resampled_trials])
