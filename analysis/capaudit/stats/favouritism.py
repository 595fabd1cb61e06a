"""The favouritism test, on arrays: which models deviate from the shrinkage that noise explains?

A model-blind rater attenuates human preferences, so its strengths lie on an increasing line
against the human strengths. The attenuation slope may differ by model, if the rater is noisier on
one model or saturates on the best. That difference is measurable *within* pairs of models, where
a constant bonus has no effect. The test therefore fits two lines, one with a common slope and one
with per-model slopes. A favoured model is an outlier from both.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from capaudit.stats.arrays import Codes, Floats, Mask
from capaudit.stats.intervals import ALPHA, CRITICAL_Z, TOLERANCE, Estimate
from capaudit.stats.outliers import Points, compute_bonferroni_z, compute_outlier_residuals
from capaudit.stats.significance import compute_critical_value

# The equivalence margin: the lower bound on a residual's standard error, in win rate.
EQUIVALENCE_MARGIN = 0.0075
# The prior standard deviation of a model's slope around its trend with strength, over the mean.
SLOPE_PRIOR_SCALE = 0.2
# Per-model slopes correct a strength only to first order; this fraction of that counts as error.
CORRECTION_ERROR = 0.5
# From this share of nonzero entries, a dense matrix product is faster than a sparse one.
MIN_DENSE_SHARE = 0.1


class _Cells(NamedTuple):
    """The observed (cluster, model) cells, and the cell index (2N,) of each battle side."""

    cluster_ids: Codes
    model_ids: Codes
    side_indices: Codes


@dataclass(frozen=True)
class LinearFit:
    """Least-squares strengths (M,), and the residuals (N,) of the battles' margins."""

    strengths: Floats
    residual: Floats


@dataclass(frozen=True)
class Battles:
    """N weighted battles between the models with codes `a` and `b`."""

    a: Codes
    b: Codes
    cluster_ids: Codes
    weight: Floats
    model_count: int

    def sum_by_pair(self, values: Floats | float) -> Floats:
        """Sum the weighted `values` over each pair's battles, as a symmetric (M, M) array."""
        cell_indices = self.a * self.model_count + self.b
        sums = np.bincount(cell_indices, self.weight * values, self.model_count**2)
        matrix = sums.reshape(self.model_count, -1)
        return np.asarray(matrix + matrix.T)

    def sum_by_model(self, values: Floats, sign: int) -> Floats:
        """Sum the weighted `values` by model (M,), multiplied by `sign` on side b."""
        sums_a = np.bincount(self.a, self.weight * values, self.model_count)
        sums_b = np.bincount(self.b, self.weight * values, self.model_count)
        return np.asarray(sums_a + sign * sums_b)

    @cached_property
    def inverse_gram(self) -> Floats:
        """The pseudoinverse (M, M) of X'WX, where X has 1 for side a and -1 for side b."""
        return _compute_pseudoinverse(_build_gram(self.sum_by_pair(1.0), -1))

    def fit_strengths(self, margin: Floats) -> LinearFit:
        """Fit `margin` (N,) as side a's strength minus side b's, by weighted least squares."""
        strengths = self.inverse_gram @ self.sum_by_model(margin, -1)
        return LinearFit(strengths, margin - strengths[self.a] + strengths[self.b])

    @cached_property
    def _cells(self) -> _Cells:
        keys = self.cluster_ids.astype(np.int64) * self.model_count + np.array([self.a, self.b])
        cell_keys, side_indices = np.unique(keys.ravel(), return_inverse=True)
        return _Cells(cell_keys // self.model_count, cell_keys % self.model_count, side_indices)

    def _sum_by_cell(self, values: Floats | float, sign: int) -> Floats:
        side_values = np.outer([1, sign], self.weight * values)
        return np.asarray(np.bincount(self._cells.side_indices, side_values.ravel()), dtype=float)

    def count_effective_clusters(self) -> Floats:
        """Compute each model's effective number of equally weighted clusters (Kish 1965)."""
        model_ids = self._cells.model_ids
        weights = self._sum_by_cell(1.0, 1)
        return np.asarray(np.bincount(model_ids, weights) ** 2 / np.bincount(model_ids, weights**2))

    def estimate_mean_margin(self, margin: Floats) -> tuple[Floats, Floats]:
        """Estimate each model's mean `margin`, negated on side b, and its standard error."""
        model_ids = self._cells.model_ids
        cell_weights = self._sum_by_cell(1.0, 1)
        cell_sums = self._sum_by_cell(margin, -1)
        model_weights = np.bincount(model_ids, cell_weights)
        means = np.bincount(model_ids, cell_sums) / model_weights
        cell_residuals = cell_sums - means[model_ids] * cell_weights
        return means, np.sqrt(np.bincount(model_ids, cell_residuals**2)) / model_weights

    def estimate_covariance(self, *terms: tuple[Floats, int]) -> Floats:
        """Estimate the cluster-robust covariance (KM, KM) of K sums of residuals by model.

        Each of the K `terms` holds the `values` and the `sign` of one `sum_by_model`.
        """
        cell_sums = np.column_stack([self._sum_by_cell(values, sign) for values, sign in terms])
        columns = self._cells.model_ids[:, None] + self.model_count * np.arange(len(terms))
        cells_per_cluster = np.bincount(self._cells.cluster_ids)
        row_offsets = len(terms) * np.append(0, np.cumsum(cells_per_cluster))
        shape = len(cells_per_cluster), len(terms) * self.model_count
        sums = sparse.csr_array((cell_sums.ravel(), columns.ravel(), row_offsets), shape=shape)
        if sums.nnz < MIN_DENSE_SHARE * shape[0] * shape[1]:
            return np.asarray((sums.T @ sums).toarray())
        dense_sums = sums.toarray()
        return np.asarray(dense_sums.T @ dense_sums)


@dataclass(frozen=True)
class FavouritismResult:
    """The favouritism test's result for one rater, with one entry per tested model.

    Attributes:
        gap: The win rate that noise does not explain, with simultaneous intervals.
        p: The p-value, adjusted for the number of models.
        direction: 1 for a favoured model, -1 for a disfavoured one, otherwise 0. It is also 0 if
            the raw bias is significant in the direction opposite to `gap`.
        has_model_slopes: Whether per-model slopes were estimated, which requires a correlation with
            the human outcomes within pairs.
        points: The centred human (x) and rater (y) strengths.
    """

    gap: Estimate
    p: Floats
    direction: Floats
    has_model_slopes: bool
    points: Points


def compute_normal_margins(scores: Floats) -> Floats:
    """Compute side a's margins (N,) from `scores` (2, N), after a rank-based normal transform."""
    _, level_indices, counts = np.unique(scores.ravel(), return_inverse=True, return_counts=True)
    quantiles = (np.cumsum(counts) - counts / 2) / scores.size
    scores_a, scores_b = special.ndtri(quantiles)[level_indices].reshape(2, -1)
    return np.asarray(scores_a - scores_b)


def _build_gram(pair_weights: Floats, sign: int) -> Floats:
    """Build X'WX from `pair_weights` (M, M), where X has 1 for side a and `sign` for side b."""
    return np.asarray(np.diag(pair_weights.sum(axis=1)) + sign * pair_weights)


def _compute_pseudoinverse(gram: Floats) -> Floats:
    return np.linalg.pinv(gram, rcond=1e-12, hermitian=True)


class FavouritismTest:
    """Tests any rater of `battles` against the human `outcome`, which is side a's share.

    The battles must connect all models. `is_tested` selects at least three; the rest are opponents.
    """

    def __init__(self, battles: Battles, outcome: Floats, is_tested: Mask) -> None:
        self._battles = battles
        self._human_outcome = outcome
        self._is_tested = is_tested
        self._pair_weights = battles.sum_by_pair(1.0)
        self._inverse_gram = battles.inverse_gram
        self._human = self._battles.fit_strengths(outcome - 0.5)
        self._centring = (np.eye(battles.model_count) - is_tested / is_tested.sum())[is_tested]

        # With few clusters a variance is itself uncertain, as in a t test.
        tested_count = int(is_tested.sum())
        cluster_counts = battles.count_effective_clusters()[is_tested]
        critical_t = compute_critical_value(
            cluster_counts.round().astype(int), ALPHA / tested_count
        )
        t_ratio = critical_t / compute_bonferroni_z(tested_count)
        # Centring removes 1/M of each variance, which a line's intercept would remove again.
        self._variance_inflation = t_ratio**2 * (1 + 1 / cluster_counts) / (1 - 1 / tested_count)

    def _is_correlated_within_pairs(self, rater: LinearFit) -> bool:
        cluster_ids = self._battles.cluster_ids
        products = self._battles.weight * rater.residual * self._human.residual
        cluster_sums = np.bincount(cluster_ids, products)[np.bincount(cluster_ids) > 0]
        error = cluster_sums.std() / np.sqrt(len(cluster_sums))
        critical_t = compute_critical_value(len(cluster_sums), ALPHA / 10)
        return bool(cluster_sums.mean() > critical_t * error + TOLERANCE)

    def _is_correlated_across_models(self, rater: LinearFit) -> bool:
        x = self._centring @ self._human.strengths
        y = self._centring @ rater.strengths
        critical_t = compute_critical_value(len(x) - 1, ALPHA / 2)
        critical_r = critical_t / np.sqrt(critical_t**2 + len(x) - 2)
        return bool(x @ y > critical_r * np.sqrt((x @ x) * (y @ y)) + TOLERANCE)

    def _rescale_human_strengths(self, rater: LinearFit) -> tuple[Floats, Floats, Floats]:
        """Refit the human strengths with each pair's margin scaled by its relative slope.

        A pair's slope is that of the rater's residuals on the human residuals, modelled as the sum
        of one term per model. Returns the strengths (M,); their Jacobian (M, 2M) with respect to
        the sums of human residuals and of that regression's scores; and those scores (N,).
        """
        battles = self._battles
        human = self._human
        gram = _build_gram(battles.sum_by_pair(human.residual**2), 1)
        products = battles.sum_by_model(rater.residual * human.residual, 1)
        mean_slope = products.sum() / np.trace(gram)
        mean_slope_gradient = 2 * np.diag(gram) / np.trace(gram)

        # The ridge shrinks the models' terms towards a linear trend in strength.
        trend = np.vander(human.strengths, 2)
        detrending = np.eye(battles.model_count) - trend @ np.linalg.pinv(trend)
        ridge = np.mean(rater.residual**2) / (SLOPE_PRIOR_SCALE * mean_slope) ** 2
        inverse_ridge_gram = _compute_pseudoinverse(gram + ridge * detrending)
        slope_terms = inverse_ridge_gram @ products
        battle_slopes = slope_terms[battles.a] + slope_terms[battles.b]
        slope_residual = rater.residual - battle_slopes * human.residual

        scaled_weights = self._pair_weights * (slope_terms[:, None] + slope_terms) / mean_slope
        strength_jacobian = self._inverse_gram @ _build_gram(scaled_weights, -1)
        strengths = strength_jacobian @ human.strengths
        pair_margins = self._pair_weights * (human.strengths[:, None] - human.strengths)
        margin_jacobian = self._inverse_gram @ _build_gram(pair_margins, 1)
        slope_jacobian = (margin_jacobian - np.outer(strengths, mean_slope_gradient)) / mean_slope
        jacobian = np.hstack(
            [strength_jacobian @ self._inverse_gram, slope_jacobian @ inverse_ridge_gram]
        )
        return strengths, jacobian, slope_residual * human.residual

    def _build_points(
        self, rater: LinearFit, *, per_model_slopes: bool, is_quadratic: bool = False
    ) -> Points:
        """Pair the human strengths (x) with those of `rater` (y), with sandwich variances."""
        human = self._human
        x = human.strengths
        jacobian = self._inverse_gram
        terms = [(human.residual, -1)]
        if per_model_slopes:
            x, jacobian, slope_scores = self._rescale_human_strengths(rater)
            terms.append((slope_scores, 1))
        score_covariance = self._battles.estimate_covariance(*terms, (rater.residual, -1))
        x_jacobian = self._centring @ np.hstack([jacobian, 0 * self._inverse_gram])
        y_jacobian = self._centring @ np.hstack([0 * jacobian, self._inverse_gram])

        def propagate_covariance(left: Floats, right: Floats) -> Floats:
            return np.asarray(np.vecdot(left @ score_covariance, right) * self._variance_inflation)

        correction_variance = (CORRECTION_ERROR * self._centring @ (x - human.strengths)) ** 2
        rater_noise = self._battles.weight @ rater.residual**2 + TOLERANCE
        human_noise = self._battles.weight @ human.residual**2 + TOLERANCE
        return Points(
            x=self._centring @ x,
            y=self._centring @ rater.strengths,
            x_variance=propagate_covariance(x_jacobian, x_jacobian) + correction_variance,
            y_variance=propagate_covariance(y_jacobian, y_jacobian),
            covariance=propagate_covariance(x_jacobian, y_jacobian),
            prior_slope=float(np.clip(np.sqrt(rater_noise / human_noise), 0.1, 10)),
            min_error=EQUIVALENCE_MARGIN,
            is_quadratic=is_quadratic,
        )

    def __call__(self, outcome: Floats, margin: Floats | None = None) -> FavouritismResult | None:
        """Test a rater's `outcome`, and a metric's `margin` from `compute_normal_margins`.

        Returns None if the rater has no significant correlation with the human outcomes.
        """
        outcome_fit = margin_fit = self._battles.fit_strengths(outcome - 0.5)
        if margin is not None and margin.any():
            # The slope of outcomes on margins converts a margin to win rate.
            weighted_margin = self._battles.weight * margin
            margin_fit = self._battles.fit_strengths(
                margin * (weighted_margin @ (outcome - 0.5)) / (weighted_margin @ margin)
            )
        has_slopes = self._is_correlated_within_pairs(margin_fit)
        if not (has_slopes or self._is_correlated_across_models(margin_fit)):
            return None
        common_points = self._build_points(outcome_fit, per_model_slopes=False)
        per_model_points = self._build_points(
            margin_fit, per_model_slopes=has_slopes, is_quadratic=not has_slopes
        )
        lines = [
            compute_outlier_residuals(common_points),
            compute_outlier_residuals(per_model_points),
        ]
        residuals, errors = np.stack(lines, axis=1)

        # The per-model line holds for any model-blind rater, so it takes the Bonferroni
        # correction. The common line only has to agree at the uncorrected level.
        tested_count = len(common_points.x)
        line_p_values = 2 * special.ndtr(-np.abs(residuals) / errors) * [[1], [tested_count]]
        is_same_sign = residuals[0] * residuals[1] > 0
        p_values = np.where(is_same_sign, np.minimum(line_p_values.max(axis=0), 1), 1)
        half_widths = errors * [[CRITICAL_Z], [compute_bonferroni_z(tested_count)]]
        low = (residuals - half_widths).min(axis=0)
        high = (residuals + half_widths).max(axis=0)
        estimate = Estimate(residuals.mean(axis=0), low, high)

        signs = np.sign(estimate.value)
        bias, bias_error = self._battles.estimate_mean_margin(outcome - self._human_outcome)
        is_contradicted = signs * bias[self._is_tested] < -CRITICAL_Z * bias_error[self._is_tested]
        is_significant = (p_values < ALPHA) & ~is_contradicted
        return FavouritismResult(
            estimate, p_values, signs * is_significant, has_slopes, common_points
        )
