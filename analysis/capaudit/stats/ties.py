"""Conversion of score margins to outcomes, with a tie threshold fitted to the human tie rate."""

import numpy as np

from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import TOLERANCE

FOLD_COUNT = 5


def compute_margins(a: Floats, b: Floats) -> Floats:
    """Compute `a - b`, and exactly 0 where the relative difference is at most 1e-13."""
    difference = a - b
    is_equal = np.abs(difference) <= 1e-13 * np.maximum(np.abs(a), np.abs(b))
    return np.where(is_equal, 0.0, difference)


def fit_tie_threshold(margin: Floats, is_tie: Mask, weight: Floats | None = None) -> float:
    """Fit the absolute `margin` below which lies as much `weight` as the `is_tie` rows have."""
    if not is_tie.any():
        return 0.0
    if weight is None:
        weight = np.ones(len(margin))
    magnitude = np.abs(margin)
    order = np.argsort(magnitude)
    tie_weight = weight[is_tie].sum() * (1 + TOLERANCE)
    index = np.searchsorted(np.cumsum(weight[order]), tie_weight, side="right")
    return float(magnitude[order[index]]) if index < len(magnitude) else np.inf


def draw_folds(cluster_ids: Codes, seed: int) -> Codes:
    """Draw a fold index for each row; rows with equal `cluster_ids` share a fold."""
    rng = np.random.default_rng([seed, 2])
    permutation = rng.permutation(int(cluster_ids.max()) + 1)
    return permutation[cluster_ids] % FOLD_COUNT


def fit_held_out_thresholds(
    margin: Floats, is_tie: Mask, fold_ids: Codes, is_observed: Mask, weight: Floats
) -> Floats:
    """Return each row's threshold, fitted on the `is_observed` rows of the other folds."""
    thresholds = []
    for held_out_fold in range(FOLD_COUNT):
        rows = is_observed & (fold_ids != held_out_fold)
        thresholds.append(fit_tie_threshold(margin[rows], is_tie[rows], weight[rows]))
    return np.array(thresholds)[fold_ids]


def compute_outcomes(margin: Floats, threshold: Floats | float) -> Floats:
    """Convert `margin` to side a's share: 1 or 0, or 0.5 below `threshold`. NaN stays NaN."""
    # The tolerance keeps a margin equal to the threshold decisive when a metric is rescaled.
    is_tie = np.abs(margin) < threshold * (1 - TOLERANCE)
    return np.where(is_tie, 0.5, (1 + np.sign(margin)) / 2)
