"""Correlations between rankings of a few models, and between scores and ratings of many rows."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from scipy import sparse

from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import is_greater
from capaudit.stats.resample import bootstrap_sums, iter_resampled_sums


def _divide_and_clip(numerator: Floats, denominator: Floats) -> Floats:
    """Divide and clip to [-1, 1]; the result is NaN where `denominator` is not positive."""
    return np.clip(numerator / np.where(denominator > 0, denominator, np.nan), -1, 1)


def _compare_item(values: Floats, index: int) -> Floats:
    """Return the sign of `values[..., index]` minus each value on the last axis."""
    item_values = values[..., [index]]
    return np.asarray(
        is_greater(item_values, values).astype(float) - is_greater(values, item_values)
    )


def _subtract_weighted_mean(values: Floats, weights: Floats) -> Floats:
    values = np.broadcast_to(values, weights.shape)
    # Subtracting an item of positive weight first makes a constant row exactly 0.
    origin_index = np.argmax(weights, axis=-1, keepdims=True)
    values = values - np.take_along_axis(values, origin_index, axis=-1)
    return np.asarray(values - np.sum(weights * values, axis=-1, keepdims=True))


def compute_pearson(x: Floats, y: Floats, count: Floats) -> Floats:
    """Compute Pearson's r along the last axis, with each item repeated `count` times."""
    weights = count / count.sum(axis=-1, keepdims=True)
    x = _subtract_weighted_mean(x, weights)
    y = _subtract_weighted_mean(y, weights)
    x_variance = np.sum(weights * x * x, axis=-1)
    y_variance = np.sum(weights * y * y, axis=-1)
    xy_covariance = np.sum(weights * x * y, axis=-1)
    return _divide_and_clip(xy_covariance, np.sqrt(x_variance * y_variance))


def compute_rank_correlations(x: Floats, y: Floats, count: Floats | None = None) -> Floats:
    """Compute Spearman's rho, Kendall's tau-b and pairwise accuracy (R, 3) of rows (R, M).

    Accuracy is over the pairs not tied in `y`; a tie in `x` counts as 0.5. `count` repeats each
    item. A correlation with a constant row is NaN.
    """
    if count is None:
        count = np.ones(np.broadcast_shapes(x.shape, y.shape))
    x_ranks = np.zeros(count.shape)
    y_ranks = np.zeros(count.shape)
    concordance, x_untied, y_untied = np.zeros((3, len(count)))
    for index in range(count.shape[1]):
        x_signs = _compare_item(x, index)
        y_signs = _compare_item(y, index)
        x_ranks[:, index] = np.vecdot(x_signs, count)
        y_ranks[:, index] = np.vecdot(y_signs, count)
        concordance += count[:, index] * np.vecdot(x_signs * y_signs, count)
        x_untied += count[:, index] * np.vecdot(np.abs(x_signs), count)
        y_untied += count[:, index] * np.vecdot(np.abs(y_signs), count)
    spearman = compute_pearson(x_ranks, y_ranks, count)
    kendall = _divide_and_clip(concordance, np.sqrt(x_untied * y_untied))
    accuracy = (1 + _divide_and_clip(concordance, y_untied)) / 2
    # Rounding and adding 0.0 turn a correlation of -3e-17 into 0.
    return np.column_stack([spearman, kendall, accuracy]).round(14) + 0.0


def _count_concordance(x_ranks: Codes, y_ranks: Codes) -> Floats:
    """Count each row's concordant minus discordant pairs, from dense ranks.

    A pair is counted at the highest bit in which its `y_ranks` differ, in one pass per bit.
    """
    width = int(x_ranks.max()) + 1
    concordance = np.zeros(len(x_ranks))
    for bit in range(int(y_ranks.max()).bit_length()):
        prefixes = y_ranks >> bit
        keys, key_indices, key_counts = np.unique(
            prefixes * width + x_ranks, return_inverse=True, return_counts=True
        )
        cumulative_counts = np.concatenate([[0], np.cumsum(key_counts)])
        # The sibling block holds the rows whose prefix differs only in its last bit.
        sibling_start = ((keys // width) ^ 1) * width
        sibling_keys = sibling_start + keys % width
        boundaries = [sibling_start, sibling_keys, sibling_keys + 1, sibling_start + width]
        offsets = cumulative_counts[np.searchsorted(keys, boundaries)]
        lower_counts = offsets[1] - offsets[0]
        higher_counts = offsets[3] - offsets[2]
        y_signs = 2 * (prefixes & 1) - 1
        concordance += (lower_counts - higher_counts)[key_indices] * y_signs
    return concordance


def _bootstrap_means(
    columns: Sequence[Floats], cluster_ids: Codes, used: Mask, rounds: int, seed: int
) -> Floats:
    """Bootstrap the means (1 + rounds, K) of K `columns`, which hold only the `used` rows."""
    values = np.zeros((len(cluster_ids), 1 + len(columns)))
    values[used] = np.column_stack([np.ones(len(columns[0])), *columns])
    sums = bootstrap_sums(values, cluster_ids, rounds, seed)
    return sums[:, 1:] / sums[:, :1]


def _normalize_values(values: Floats) -> Floats:
    """Rescale `values` so that squares neither overflow nor underflow, and centre them."""
    scaled = values / np.abs(values).max()
    return np.asarray(scaled - scaled.mean())


def bootstrap_rating_correlations(
    score: Floats, rating: Floats, cluster_ids: Codes, used: Mask, rounds: int, seed: int
) -> Floats:
    """Bootstrap tau-b, tau-c and Pearson's r (1 + rounds, 3) over the `used` rows.

    Neither `score` nor `rating` may be constant on those rows.

    The taus are means over pairs. To first order, a resample shifts such a mean twice as far as
    it shifts the mean of the per-row averages (Hoeffding 1948), so pairs are counted only once.
    """
    score = score[used]
    rating = rating[used]
    row_count = len(score)
    _, x_ranks, x_counts = np.unique(score, return_inverse=True, return_counts=True)
    _, y_ranks, y_counts = np.unique(rating, return_inverse=True, return_counts=True)
    pair_columns = [
        _count_concordance(x_ranks, y_ranks) / row_count,
        1 - x_counts[x_ranks] / row_count,
        1 - y_counts[y_ranks] / row_count,
    ]
    x = _normalize_values(score)
    y = _normalize_values(rating)
    moment_columns = [x, y, x * x, y * y, x * y]
    means = _bootstrap_means([*pair_columns, *moment_columns], cluster_ids, used, rounds, seed)

    concordance, x_untied, y_untied = (2 * means[:, :3] - means[0, :3]).T
    tau_b_scale = np.sqrt(np.maximum(x_untied, 0) * np.maximum(y_untied, 0))
    tau_b = _divide_and_clip(concordance, tau_b_scale)
    level_count = min(len(x_counts), len(y_counts))
    tau_c = np.clip(concordance * level_count / (level_count - 1), -1, 1)

    x_mean, y_mean, xx_mean, yy_mean, xy_mean = means[:, 3:].T
    variance_product = (xx_mean - x_mean * x_mean) * (yy_mean - y_mean * y_mean)
    pearson_scale = np.sqrt(np.maximum(variance_product, 0))
    pearson_r = _divide_and_clip(xy_mean - x_mean * y_mean, pearson_scale)
    return np.column_stack([tau_b, tau_c, pearson_r])


def _compute_signed_mean(dense_ranks: Codes, values: Floats) -> Floats:
    """Compute, for each row i, the mean over j of `values[j] * sign(rank[i] - rank[j])`."""
    sums = np.bincount(dense_ranks, values)
    signed_sums = 2 * np.cumsum(sums) - sums - sums.sum()
    return np.asarray(signed_sums[dense_ranks] / len(dense_ranks))


def bootstrap_spearman(
    score: Floats, rating: Floats, cluster_ids: Codes, used: Mask, rounds: int, seed: int
) -> Floats:
    """Bootstrap Spearman's rho (1 + rounds,) over the `used` rows, where neither is constant.

    Rows are ranked once. The effect of a row's weight on the other rows' ranks is included to
    first order (Borkowf 2002).
    """
    _, x_ranks = np.unique(score[used], return_inverse=True)
    _, y_ranks = np.unique(rating[used], return_inverse=True)
    ones = np.ones(len(x_ranks))
    # Centred midranks.
    x = _compute_signed_mean(x_ranks, ones)
    y = _compute_signed_mean(y_ranks, ones)
    influences = [
        x * y - _compute_signed_mean(x_ranks, y) - _compute_signed_mean(y_ranks, x),
        x * x - 2 * _compute_signed_mean(x_ranks, x),
        y * y - 2 * _compute_signed_mean(y_ranks, y),
    ]
    means = _bootstrap_means(influences, cluster_ids, used, rounds, seed)
    sample_moments = np.mean([x * y, x * x, y * y], axis=1)
    xy_covariance, x_variance, y_variance = (means - means[0] + sample_moments).T
    scale = np.sqrt(np.maximum(x_variance, 0) * np.maximum(y_variance, 0))
    return _divide_and_clip(xy_covariance, scale)


def bootstrap_detection(
    score: Floats, is_positive: Mask, cluster_ids: Codes, used: Mask, rounds: int, seed: int
) -> Floats:
    """Bootstrap the AUC and average precision (1 + rounds, 2) of low scores for `is_positive`.

    The `used` rows must contain both classes. Equal scores share one threshold.
    """
    thresholds, threshold_indices = np.unique(score[used], return_inverse=True)
    coordinates = (threshold_indices + len(thresholds) * is_positive[used], cluster_ids[used])
    shape = (2 * len(thresholds), cluster_ids.max() + 1)
    counts = sparse.csr_array((np.ones(len(threshold_indices)), coordinates), shape)
    blocks = chain([counts.sum(axis=1)[None]], iter_resampled_sums(counts, rounds, seed))
    return np.vstack([_compute_detection_statistics(block) for block in blocks])


def _compute_detection_statistics(counts: Floats) -> Floats:
    """Compute AUC and average precision from negative, then positive, counts per threshold."""
    negatives, positives = np.hsplit(counts, 2)
    false_positives = negatives.cumsum(axis=1)
    true_positives = positives.cumsum(axis=1)
    auc_sum = np.vecdot(negatives, true_positives - positives / 2) / false_positives[:, -1]
    precision_sum = np.vecdot(positives, true_positives / (true_positives + false_positives))
    return np.asarray(np.column_stack([auc_sum, precision_sum]) / true_positives[:, -1:])
