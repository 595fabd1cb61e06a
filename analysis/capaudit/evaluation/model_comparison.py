"""Models' corpus scores on the same images, with intervals and paired tests.

Images are resampled, and each corpus score is recomputed in each resample (Koehn 2004).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched

import numpy as np
import pandas as pd
from scipy import sparse

from capaudit.evaluation.estimates import Block, build_estimates, mark_different
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics.base import Scores
from capaudit.stats.arrays import Codes, Floats
from capaudit.stats.intervals import CRITICAL_Z, compute_interval, compute_standard_error
from capaudit.stats.resample import bootstrap_sums
from capaudit.stats.significance import adjust_p_values, compute_critical_value, compute_p_value

MIN_IMAGES = 10
# The models that share one matrix product with the bootstrap weights.
MODELS_PER_BATCH = 16


@dataclass(frozen=True)
class SharedCaptions:
    """Every model's captions of the same images.

    Attributes:
        rows: For each model, the indices of its captions among the scores.
        image_indices: For each scored caption, the index of its image.
    """

    rows: Mapping[str, Codes]
    image_indices: Codes
    image_count: int

    def compute_model_means(self, values: Floats) -> dict[str, float]:
        """Average `values` within each image, then over the images, for each model."""
        means = {}
        for model, rows in self.rows.items():
            images = self.image_indices[rows]
            means[model] = float(np.mean(np.bincount(images, values[rows]) / np.bincount(images)))
        return means


def select_shared_captions(captions: pd.DataFrame) -> SharedCaptions:
    """Select the captions of the images that all models have. The index gives their rows."""
    models = captions["model"].unique()
    model_counts = captions.groupby("image")["model"].transform("nunique")
    shared = captions[model_counts == len(models)]
    image_indices = np.zeros(captions.index.max() + 1, dtype=np.intp)
    image_indices[shared.index], images = pd.factorize(shared["image"], sort=True)
    model_rows = shared.groupby("model").groups
    rows = {model: np.asarray(model_rows[model]) for model in models if model in model_rows}
    return SharedCaptions(rows, image_indices, len(images))


def bootstrap_corpus_scores(
    scores: Scores, rows: Sequence[Codes], image_indices: Sequence[Codes], protocol: Protocol
) -> Floats:
    """Draw the corpus score of each array in `rows`, as (1 + rounds, len(rows)).

    `image_indices` is parallel to `rows`. All arrays cover the same images, and share resamples.
    """
    pool: Callable[[Floats], Floats]
    if scores.pool is not None and scores.statistics is not None:
        statistics, pool = scores.statistics, scores.pool
    else:
        statistics = np.column_stack([scores.values, np.ones(len(scores.values))])
        pool = _compute_mean
    draws = []
    for batch in batched(zip(rows, image_indices, strict=True), MODELS_PER_BATCH, strict=False):
        image_sums = np.hstack([_sum_by_image(statistics[row], image) for row, image in batch])
        images = np.arange(len(image_sums))
        totals = bootstrap_sums(image_sums, images, protocol.rounds, protocol.seed)
        draws += [pool(np.ascontiguousarray(part)) for part in np.hsplit(totals, len(batch))]
    return np.column_stack(draws)


def bootstrap_models(scores: Scores, shared: SharedCaptions, protocol: Protocol) -> Floats:
    """Draw each model's corpus score, as (1 + rounds, models)."""
    rows = list(shared.rows.values())
    image_indices = [shared.image_indices[model_rows] for model_rows in rows]
    return bootstrap_corpus_scores(scores, rows, image_indices, protocol)


def estimate_corpus_scores(draws: Floats, shared: SharedCaptions) -> Block:
    """Estimate each model's score by the percentile bootstrap, widened for few images."""
    block = {"model": list(shared.rows), "value": draws[0]}
    if shared.image_count < MIN_IMAGES:
        return block
    widening = _compute_half_width(shared.image_count) / CRITICAL_Z
    bounds = compute_interval(draws[0] + (draws - draws[0]) * widening)
    low = np.maximum(bounds.low, 0) if draws.min() >= 0 else bounds.low
    return block | {"low": low, "high": bounds.high}


def compare_model_pairs(draws: Floats, shared: SharedCaptions) -> Block:
    """Test each pair of models. A value is `model_a` minus `model_b`.

    `p_adjusted` has Holm's adjustment for the number of pairs. The intervals are not adjusted.
    """
    models = np.array(list(shared.rows), dtype=object)
    a, b = np.triu_indices(len(models), 1)
    value = draws[0, a] - draws[0, b]
    if shared.image_count < MIN_IMAGES:
        error = p = np.full(len(a), np.nan)
    else:
        errors = [
            compute_standard_error(draws[:, [index]] - draws[:, index + 1 :])
            for index in range(len(models) - 1)
        ]
        error = np.concatenate(errors)
        p = compute_p_value(value, error, shared.image_count)
    keys = {"model_a": models[a], "model_b": models[b]}
    interval = build_difference_interval(value, error, shared.image_count)
    return {**keys, **interval, "p": p, "p_adjusted": adjust_p_values(p)}


def build_difference_interval(value: Floats, error: Floats, image_count: int) -> dict[str, Floats]:
    """Build `value`, `low` and `high` from the bootstrap standard `error` of a difference."""
    margin = error * _compute_half_width(image_count)
    return {"value": value, "low": value - margin, "high": value + margin}


def estimate_models(
    scores: Mapping[str, Scores], groups: Mapping[str, SharedCaptions], protocol: Protocol
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the estimates and the paired tests of each metric in `scores`, in each of `groups`."""
    estimate_blocks, test_blocks = [], []
    for group, shared in groups.items():
        counts = {"n": shared.image_count, "cluster_count": shared.image_count}
        for metric, metric_scores in scores.items():
            draws = bootstrap_models(metric_scores, shared, protocol)
            keys = {"group": group, "metric": metric, **counts}
            estimate_blocks.append({**keys, **estimate_corpus_scores(draws, shared)})
            test_blocks.append({**keys, **compare_model_pairs(draws, shared)})
    estimates = build_estimates(estimate_blocks, ("group", "metric", "model"), "image")
    tests = build_estimates(test_blocks, ("group", "metric", "model_a", "model_b"), "image")
    # These intervals are widened for few images, so MIN_IMAGES applies in place of MIN_CLUSTERS.
    return estimates.assign(few_clusters=False), mark_different(tests).assign(few_clusters=False)


def _sum_by_image(statistics: Floats, image_indices: Codes) -> Floats:
    row_count = len(image_indices)
    membership = sparse.csr_array((np.ones(row_count), (image_indices, np.arange(row_count))))
    return np.asarray(membership @ statistics.astype(float))


def _compute_mean(totals: Floats) -> Floats:
    return np.asarray(totals[:, 0] / totals[:, 1])


def _compute_half_width(image_count: int) -> float:
    """Compute an interval's half width in standard errors, consistent with `compute_p_value`."""
    inflation = np.sqrt((image_count + 1) / max(image_count - 1, 1))
    return float(compute_critical_value(image_count) * inflation)
