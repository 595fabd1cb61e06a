"""95% confidence intervals from draws: arrays whose row 0 is the sample, followed by resamples."""

from dataclasses import dataclass

import numpy as np

from capaudit.stats.arrays import Floats, Mask

ALPHA = 0.05
CRITICAL_Z = 1.959963984540054
# Values within this relative tolerance are treated as equal.
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Estimate:
    """Point estimates and their interval bounds, as arrays of one shape."""

    value: Floats
    low: Floats
    high: Floats


def _compute_quantile(resamples: Floats, probability: float | list[float]) -> Floats:
    quantile = np.nanquantile if np.isnan(resamples).any() else np.quantile
    # Weibull's plotting positions keep the coverage correct with few resamples.
    return np.asarray(quantile(resamples, probability, axis=0, method="weibull"))


def compute_interval(draws: Floats) -> Estimate:
    """Compute the percentile interval of `draws`, extended to contain the point estimate."""
    value = draws[0]
    resamples = np.where(np.isnan(value), 0, draws[1:])
    low, high = _compute_quantile(resamples, [ALPHA / 2, 1 - ALPHA / 2])
    return Estimate(value, np.minimum(low, value), np.maximum(high, value))


def compute_standard_error(draws: Floats) -> Floats:
    """Compute the standard deviation over the resamples in `draws`, ignoring NaN."""
    if np.isnan(draws).any():
        return np.asarray(np.ma.masked_invalid(draws[1:]).std(axis=0).filled(np.nan))
    return np.asarray(draws[1:].std(axis=0))


def build_symmetric_draws(value: Floats, errors: Floats) -> Floats:
    """Build draws by alternately adding `errors` (rounds, K) to `value` and subtracting them.

    Use it for a statistic that noise biases in one direction. Resampling adds noise and so more
    bias, which would put the percentile interval on the wrong side of `value`.
    """
    signs = np.where(np.arange(len(errors)) % 2, -1, 1)[:, None]
    return np.vstack([value, value + signs * errors])


def is_greater(first: Floats, second: Floats) -> Mask:
    """Return where `first` exceeds `second` by more than the relative tolerance."""
    return np.asarray(first > second + TOLERANCE * np.abs(second))


def compute_ranks(values: Floats, is_ranked: Mask | None = None) -> Floats:
    """Rank `values` on the last axis: 1 + the count of greater values that have `is_ranked`."""
    opponent_values = values if is_ranked is None else values[..., is_ranked]
    is_outranked = is_greater(opponent_values[..., None, :], values[..., :, None])
    return np.asarray(1.0 + is_outranked.sum(axis=-1))


def compute_rank_interval(draws: Floats, is_ranked: Mask | None = None) -> Estimate:
    """Compute ranks and their intervals from `draws` (1 + rounds, M) of strengths.

    A model's interval follows from simultaneous intervals for its differences to all `is_ranked`
    models (Mogstad, Romano, Shaikh and Wilhelm 2024). Percentiles of resampled ranks undercover
    for models of similar strength.
    """
    round_count = len(draws) - 1
    model_count = draws.shape[1]
    is_opponent = np.ones(model_count, dtype=bool) if is_ranked is None else is_ranked
    errors = np.ascontiguousarray((draws[1:] - draws[0]).T)
    covariance = errors @ errors.T / round_count
    difference_variance = np.diag(covariance)[:, None] + np.diag(covariance) - 2 * covariance
    difference_error = np.sqrt(np.maximum(difference_variance, TOLERANCE**2))[:, is_opponent]

    opponent_errors = errors[is_opponent]
    max_statistics = np.empty((round_count, model_count))
    statistics = np.empty_like(opponent_errors)
    for model in range(model_count):
        np.subtract(opponent_errors, errors[model], out=statistics)
        statistics *= 1 / difference_error[model, :, None]
        max_statistics[:, model] = np.abs(statistics, out=statistics).max(axis=0, initial=0)
    critical_values = _compute_quantile(max_statistics, 1 - ALPHA)
    half_widths = difference_error * critical_values[:, None] + TOLERANCE

    differences = draws[0, is_opponent] - draws[0, :, None]
    low = 1.0 + np.sum(differences > half_widths, axis=1)
    # A ranked model has counted itself.
    high = 1.0 + np.sum(differences >= -half_widths, axis=1) - is_opponent
    return Estimate(compute_ranks(draws[0], is_ranked), low, high)
