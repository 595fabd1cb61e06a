"""The number of battles that would separate two models, or two metrics."""

from collections.abc import Iterator
from itertools import pairwise
from math import ceil
from statistics import NormalDist

import numpy as np
import pandas as pd

from capaudit.evaluation.estimates import Block, Status, build_estimates
from capaudit.evaluation.outcomes import OutcomeMatrix
from capaudit.evaluation.raters import HUMAN
from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.bradley_terry import POINTS_PER_LOGIT
from capaudit.stats.intervals import CRITICAL_Z, TOLERANCE

POWER = 0.8


def plan_battles(outcomes: OutcomeMatrix) -> pd.DataFrame:
    """Estimate the battles that would separate neighbours in a ranking at their `difference`.

    Keys: kind, first, second. For models, these are battles between the two, each on a new image,
    and the difference is the first's win rate minus 0.5. For metrics, it is in agreement, on
    the battles that both have.
    """
    blocks = [*_plan_models(outcomes), *_plan_metrics(outcomes)]
    keys = ["kind", "first", "second"]
    return build_estimates(blocks, keys, outcomes.cluster_unit, ["difference"])


def compute_sample_size(mean: float, mean_square: float, design_effect: float = 1.0) -> int:
    """Compute the battles for a two-sided 5% test to detect `mean` with 80% power.

    A battle's difference is 1, 0 or -1, so `mean_square` is the share of decisive battles.
    """
    spread = CRITICAL_Z * np.sqrt(mean_square)
    spread += NormalDist().inv_cdf(POWER) * np.sqrt(max(mean_square - mean**2, 0))
    return ceil(design_effect * (float(spread) / mean) ** 2)


def _compute_design_effect(values: Floats, cluster_ids: Codes, weight: Floats) -> float:
    """Compute how much clusters and weights inflate the variance of a mean; at least 1."""
    residuals = values - np.average(values, weights=weight)
    variance = np.sum(np.bincount(cluster_ids, weight * residuals) ** 2)
    return max(float(variance) / max(float(weight @ residuals**2), TOLERANCE), 1.0)


def _plan_pair(mean: float, mean_square: float, design_effect: float) -> Block:
    if abs(mean) < TOLERANCE:
        return {"status": Status.ZERO_DIFFERENCE}
    return {"value": compute_sample_size(mean, mean_square, design_effect)}


def _plan_models(outcomes: OutcomeMatrix) -> Iterator[Block]:
    pairings, human = outcomes.get_pairings(), outcomes.get_column(HUMAN)
    if pairings.problem:
        yield {"kind": "models", **pairings.problem}
        return
    ratings = pairings.fit_ratings(human)
    decisive_share = np.average(human[pairings.rows] != 0.5, weights=pairings.weight)
    for first, second in pairwise(np.argsort(-ratings, kind="stable")):
        mean = np.tanh((ratings[first] - ratings[second]) / POINTS_PER_LOGIT / 2)
        keys = {
            "kind": "models",
            "first": pairings.models[first],
            "second": pairings.models[second],
        }
        yield {**keys, "difference": mean / 2, **_plan_pair(mean, max(decisive_share, mean), 1)}


def _plan_metrics(outcomes: OutcomeMatrix) -> Iterator[Block]:
    credit = {
        rater: outcomes.compute_credit(outcomes.get_column(rater)) for rater in outcomes.raters
    }
    agreements = {
        rater: np.average(values[mask], weights=outcomes.weight[mask])
        for rater, values in credit.items()
        if (mask := outcomes.get_mask(rater)).any()
    }
    for first, second in pairwise(sorted(agreements, key=lambda rater: -agreements[rater])):
        keys = {"kind": "metrics", "first": first, "second": second}
        shared = outcomes.get_mask(first) & outcomes.get_mask(second)
        if not shared.any():
            yield {**keys, "status": Status.NO_OVERLAP}
            continue
        differences, weight = (credit[first] - credit[second])[shared], outcomes.weight[shared]
        mean, mean_square = np.average([differences, differences**2], axis=1, weights=weight)
        weight = weight / weight.mean()
        design_effect = _compute_design_effect(differences, outcomes.cluster_ids[shared], weight)
        yield {**keys, "difference": mean, **_plan_pair(mean, mean_square, design_effect)}
