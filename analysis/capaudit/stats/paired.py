"""Paired-comparison regressions, with cluster-robust standard errors.

A battle's row of the design matrix has +1 for model a and -1 for model b, then any covariates.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from capaudit.stats.arrays import Codes, Floats

MAX_NEWTON_STEPS = 200


@dataclass(frozen=True)
class PairedFit:
    """Coefficients (P,), and the factors of their sandwich covariance.

    Attributes:
        bread: The inverse (P, P) of the Fisher information.
        cluster_scores: Each cluster's log-likelihood gradient, as a sparse (clusters, P) array.
    """

    coefficients: Floats
    inverse_information: Floats
    cluster_scores: Any

    def estimate_covariance(self) -> Floats:
        """Estimate the cluster-robust covariance (P, P) of the coefficients."""
        score_covariance = (self.cluster_scores.T @ self.cluster_scores).toarray()
        return np.asarray(self.inverse_information @ score_covariance @ self.inverse_information)


class DesignMatrix:
    """The sparse design matrix of battles between `a` and `b`, with `covariates` (N, K)."""

    def __init__(
        self,
        a: Codes,
        b: Codes,
        model_count: int,
        cluster_ids: Codes,
        covariates: Floats | None = None,
    ) -> None:
        row_count = len(a)
        if covariates is None:
            covariates = np.zeros((row_count, 0))
        covariate_columns = model_count + np.arange(covariates.shape[1])
        # The column index and the value of each row's nonzero entries.
        self._columns = np.column_stack(
            [a, b, np.broadcast_to(covariate_columns, covariates.shape)]
        )
        self._values = np.column_stack([np.ones(row_count), -np.ones(row_count), covariates])
        self._column_count = model_count + covariates.shape[1]
        self._cluster_ids = cluster_ids

    def _compute_gram(self, weight: Floats) -> Floats:
        """Compute X'WX (P, P)."""
        cell_indices = self._columns[:, :, None] * self._column_count + self._columns[:, None, :]
        products = (weight[:, None] * self._values)[:, :, None] * self._values[:, None, :]
        gram = np.bincount(cell_indices.ravel(), products.ravel(), self._column_count**2)
        return np.asarray(gram, dtype=float).reshape(self._column_count, -1)

    def _sum_by_column(self, values: Floats) -> Floats:
        """Compute X'v (P,) for v = `values`."""
        products = values[:, None] * self._values
        sums = np.bincount(self._columns.ravel(), products.ravel(), self._column_count)
        return np.asarray(sums, dtype=float)

    def _compute_cluster_scores(self, residual: Floats) -> Any:
        rows = np.repeat(self._cluster_ids, self._columns.shape[1])
        products = residual[:, None] * self._values
        shape = (int(self._cluster_ids.max()) + 1, self._column_count)
        return sparse.csr_array((products.ravel(), (rows, self._columns.ravel())), shape=shape)

    def _predict_rows(self, coefficients: Floats) -> Floats:
        return np.asarray(np.sum(coefficients[self._columns] * self._values, axis=1))

    def compute_residuals(self, columns: Floats, weight: Floats | None = None) -> Floats:
        """Compute the residuals of `columns` (N, K) from weighted least squares on the design."""
        if weight is None:
            weight = np.ones(len(columns))
        inverse_gram = np.linalg.pinv(self._compute_gram(weight), rcond=1e-12, hermitian=True)
        fitted_columns = []
        for column in columns.T:
            coefficients = inverse_gram @ self._sum_by_column(weight * column)
            fitted_columns.append(self._predict_rows(coefficients))
        return columns - np.column_stack(fitted_columns)

    def fit_logistic(
        self, outcome: Floats, ridge: float, weight: Floats | None = None
    ) -> PairedFit:
        """Fit Bradley-Terry with the covariates, under a normal prior of precision `ridge`."""
        if weight is None:
            weight = np.ones(len(outcome))
        coefficients = np.zeros(self._column_count)
        for _ in range(MAX_NEWTON_STEPS):
            probability = special.expit(self._predict_rows(coefficients))
            variance = probability * (1 - probability)
            residual = weight * (outcome - probability)
            information = self._compute_gram(weight * variance) + ridge * np.eye(self._column_count)
            gradient = self._sum_by_column(residual) - ridge * coefficients
            step = np.linalg.solve(information, gradient)
            step_size = np.abs(self._predict_rows(step)).max()
            if step_size < 1e-6:
                break
            coefficients += step * np.log1p(step_size) / step_size
        cluster_scores = self._compute_cluster_scores(residual)
        return PairedFit(coefficients, np.linalg.inv(information), cluster_scores)
