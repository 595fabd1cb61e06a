"""Outliers from an increasing regression line, with measurement error in both coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from capaudit.stats.arrays import Floats, Mask
from capaudit.stats.intervals import ALPHA, TOLERANCE

REWEIGHTING_STEPS = 3


@dataclass(frozen=True)
class Points:
    """M points, with the variances and the covariance of each point's measurement errors.

    Attributes:
        prior_slope: The slope's prior mean; its prior standard deviation is half of that. It
            matters only if `x` barely varies.
        min_error: The lower bound on the standard error of a point's residual.
        is_quadratic: Whether the regression has a term in `x` squared.
    """

    x: Floats
    y: Floats
    x_variance: Floats
    y_variance: Floats
    covariance: Floats
    prior_slope: float
    min_error: float
    is_quadratic: bool = False


def compute_bonferroni_z(test_count: int) -> float:
    """Compute the two-sided normal critical value, Bonferroni-corrected for `test_count` tests."""
    return float(special.ndtri(1 - ALPHA / test_count / 2))


def _fit_residuals(points: Points, is_included: Mask) -> tuple[Floats, Floats]:
    """Return each point's residual and its standard error, from its own row of `is_included`.

    Row m of every (M, M) array belongs to the fit for point m. The slope is corrected for the
    errors in x by the method of moments (Fuller 1987).
    """
    point_count = len(is_included)
    # The intercept and the quadratic term are nuisance terms, partialled out of x and y.
    term_count = 1 + points.is_quadratic
    terms = np.vander(points.x**2, term_count)
    slope = np.full((point_count, 1), points.prior_slope)
    prior_precision = 4 / points.prior_slope**2
    for _ in range(REWEIGHTING_STEPS):
        variance = points.y_variance - 2 * slope * points.covariance + slope**2 * points.x_variance
        variance = np.maximum(variance, points.min_error**2)
        weight = is_included / variance
        gram = (weight[:, None] * terms.T) @ terms + TOLERANCE * np.eye(term_count)
        projection = terms @ np.linalg.inv(gram)
        x = points.x - np.vecdot(projection, ((weight * points.x) @ terms)[:, None])
        y = points.y - np.vecdot(projection, ((weight * points.y) @ terms)[:, None])
        term_variance = np.vecdot(projection, terms)
        residual_weight = weight * (1 - weight * term_variance)

        observed_xx = np.maximum(np.sum(weight * x**2, axis=1), TOLERANCE)
        corrected_xx = np.maximum(observed_xx - residual_weight @ points.x_variance, 0)
        corrected_xy = np.sum(weight * x * y, axis=1) - residual_weight @ points.covariance
        precision = corrected_xx**2 / observed_xx + prior_precision
        data_term = corrected_xy * corrected_xx / observed_xx
        posterior_slope = (data_term + prior_precision * points.prior_slope) / precision
        slope = np.maximum(posterior_slope, 0)[:, None]
    residuals = np.diag(y - slope * x)
    errors = np.sqrt(np.diag(variance + term_variance) + np.diag(x) ** 2 / precision)
    return residuals, errors


def fit_line(points: Points, is_inlier: Mask) -> Floats:
    """Return the height, at each point, of the line through the points in `is_inlier`."""
    return points.y - _fit_residuals(points, np.tile(is_inlier, (len(is_inlier), 1)))[0]


def compute_outlier_residuals(points: Points) -> tuple[Floats, Floats]:
    """Compute each point's residual from the line through the others, and its standard error.

    Significant outliers are excluded from the fit, largest first, while a majority remains.
    """
    point_count = len(points.x)
    critical_value = compute_bonferroni_z(point_count)
    is_inlier = np.ones(point_count, dtype=bool)
    while True:
        is_included = is_inlier & ~np.eye(point_count, dtype=bool)
        residuals, errors = _fit_residuals(points, is_included)
        statistics = is_inlier * np.abs(residuals) / errors
        is_smallest_majority = is_inlier.sum() - 1 <= max(point_count / 2, 2)
        if statistics.max() <= critical_value or is_smallest_majority:
            return residuals, errors
        is_inlier[statistics.argmax()] = False
