"""Online Elo ratings over resamples of the battles, as CapArena's released code computes them."""

from collections.abc import Iterator
from pickle import UnpicklingError

import numpy as np
from numba import njit

from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.bradley_terry import POINTS_PER_LOGIT, to_rating

K_FACTOR = 4.0
SAMPLED_CLUSTERS_PER_BLOCK = 500_000
# In log-odds. Below this step size, the Taylor series of exp is accurate to ten digits.
MAX_SERIES_STEP = 0.1


@njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _run_updates(
    a: Codes,
    b: Codes,
    outcome: Floats,
    step_sizes: Floats,
    cluster_offsets: Codes,
    sampled_clusters: Codes,
    model_count: int,
) -> Floats:
    """Return exp(strength) (R, M, raters); that form avoids an exp per win probability."""
    exp_strengths = np.ones((sampled_clusters.shape[1], model_count, outcome.shape[1]))
    # Rounds are interleaved, so that consecutive updates have no data dependency.
    for draw_index in range(sampled_clusters.shape[0]):
        for round_index in range(sampled_clusters.shape[1]):
            cluster_id = sampled_clusters[draw_index, round_index]
            for row in range(cluster_offsets[cluster_id], cluster_offsets[cluster_id + 1]):
                exp_a = exp_strengths[round_index, a[row]]
                exp_b = exp_strengths[round_index, b[row]]
                step_size = step_sizes[row]
                for rater in range(outcome.shape[1]):
                    win_probability = exp_a[rater] / (exp_a[rater] + exp_b[rater])
                    change = step_size * (outcome[row, rater] - win_probability)
                    if step_size < MAX_SERIES_STEP:
                        # Unlike exp, a series is vectorised over raters.
                        square = change * change
                        cosh = 1 + square * (1 / 2 + square * (1 / 24 + square * (1 / 720)))
                        sinh = change * (1 + square * (1 / 6 + square * (1 / 120)))
                        factor_a, factor_b = cosh + sinh, cosh - sinh
                    else:
                        factor_a, factor_b = np.exp(change), np.exp(-change)
                    exp_a[rater] *= factor_a
                    exp_b[rater] *= factor_b
    return exp_strengths


def compute_ratings(
    a: Codes,
    b: Codes,
    outcome: Floats,
    cluster_ids: Codes,
    sampled_clusters: Codes,
    model_count: int,
    weight: Floats | None = None,
) -> Floats:
    """Compute ratings (R, M) by replaying the clusters in each column of `sampled_clusters`.

    An `outcome` of shape (N, raters) gives ratings (R, M, raters). `weight` scales a battle's step.
    """
    order = np.argsort(cluster_ids, kind="stable")
    sorted_weight = np.ones(len(a)) if weight is None else weight[order]
    cluster_count = max(cluster_ids.max(), sampled_clusters.max()) + 1
    cluster_offsets = np.searchsorted(cluster_ids[order], np.arange(cluster_count + 1))
    # Unsigned indices remove the compiled loop's check for negative ones.
    arguments = (
        a[order].astype(np.uint32),
        b[order].astype(np.uint32),
        np.ascontiguousarray(outcome[order].reshape(len(a), -1)),
        K_FACTOR / POINTS_PER_LOGIT * sorted_weight,
        cluster_offsets.astype(np.uint32),
        sampled_clusters,
        model_count,
    )
    try:
        exp_strengths = _run_updates(*arguments)
    except EOFError, UnpicklingError:  # Numba's disk cache is corrupt.
        _run_updates.recompile()
        exp_strengths = _run_updates(*arguments)
    return to_rating(np.log(exp_strengths)).reshape(-1, model_count, *outcome.shape[1:])


def bootstrap_ratings(
    a: Codes,
    b: Codes,
    outcome: Floats,
    cluster_ids: Codes,
    shape: tuple[int, int],
    *,
    weight: Floats | None = None,
    rounds: int,
    seed: int,
) -> Iterator[Floats]:
    """Yield the ratings of each of `rounds` resamples, which draw clusters with replacement.

    `shape` is the model count and the cluster count.
    """
    model_count, cluster_count = shape
    rng = np.random.default_rng(seed)
    block_size = max(16, SAMPLED_CLUSTERS_PER_BLOCK // cluster_count)
    for round_offset in range(0, rounds, block_size):
        block_shape = (cluster_count, min(block_size, rounds - round_offset))
        sampled_clusters = rng.integers(cluster_count, size=block_shape, dtype=np.uint32)
        yield from compute_ratings(
            a, b, outcome, cluster_ids, sampled_clusters, model_count, weight
        )
