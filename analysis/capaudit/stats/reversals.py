"""The test of rank reversals, on arrays."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.favouritism import Battles
from capaudit.stats.intervals import TOLERANCE
from capaudit.stats.significance import compute_critical_value


@dataclass(frozen=True)
class Leads:
    """Differences in strength, with their 95% intervals' half widths and two-sided p-values.

    `direct_margin` is the pair's summed margin in its own battles; 0 if the two never met.
    """

    value: Floats
    half_width: Floats
    p: Floats
    direct_margin: Floats


def estimate_leads(battles: Battles, outcome: Floats, pairs: Codes) -> Leads:
    """Estimate the first model's strength minus the second's, for `pairs` of shape (2, P).

    Errors are cluster-robust. Each t test uses the smaller of the two models' cluster counts.
    """
    first, second = pairs
    fit = battles.fit_strengths(outcome - 0.5)
    score_covariance = battles.estimate_covariance((fit.residual, -1))
    covariance = battles.inverse_gram @ score_covariance @ battles.inverse_gram
    variance = covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
    cluster_counts = battles.count_effective_clusters()[pairs].min(axis=0).round().astype(int)
    degrees_of_freedom = np.maximum(cluster_counts - 1, 1)
    error = np.sqrt(np.maximum(variance, TOLERANCE) * cluster_counts / degrees_of_freedom)
    value = fit.strengths[first] - fit.strengths[second]
    p_values = 2 * special.stdtr(degrees_of_freedom, -np.abs(value) / error)
    margins = np.where(battles.a < battles.b, outcome - 0.5, 0.5 - outcome)
    direct_margin = battles.sum_by_pair(margins)[first, second] * np.sign(second - first)
    return Leads(value, error * compute_critical_value(cluster_counts), p_values, direct_margin)


def compute_reversal_p_values(human: Leads, rater: Leads) -> Floats:
    """Compute the intersection-union p-values: the larger one if the signs differ, else 1.

    Each sign must also hold in the pair's own battles, since strengths need not be additive.
    """
    is_opposed = human.value * rater.value < 0
    is_direct = (human.value * human.direct_margin > 0) & (rater.value * rater.direct_margin > 0)
    return np.where(is_opposed & is_direct, np.maximum(human.p, rater.p), 1.0)
