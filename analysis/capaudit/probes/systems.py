"""Measure how metrics disagree on the ranking of systems that have no human judgments."""

from collections.abc import Iterator
from itertools import combinations, permutations

import numpy as np
import pandas as pd

from capaudit.metrics.registry import CLASSIC
from capaudit.probes.estimation import (
    Metrics,
    bootstrap_means,
    estimate_means,
    score_rows,
    stack_tables,
)
from capaudit.stats.intervals import ALPHA, compute_standard_error
from capaudit.stats.significance import adjust_p_values, compute_p_value


def score_systems(captions: pd.DataFrame, metrics: Metrics, sample_size: int) -> pd.DataFrame:
    """Score each system's captions. Systems are in one `group` if they have the same images.

    The classic metrics score every image, and the others the first `sample_size` of each group.

    Args:
        captions: image, model, caption, references.

    Returns:
        A column for each metric, indexed by group, model and image.
    """
    image_sets = captions.groupby("model")["image"].agg(frozenset)
    distinct_sets = list(image_sets.unique())
    group_by_model = image_sets.map(distinct_sets.index)
    rows = captions.assign(group=captions["model"].map(group_by_model))
    image_indices = rows.groupby("group")["image"].transform(lambda ids: pd.factorize(ids)[0])
    is_sampled = image_indices < sample_size
    classic_metrics = [metric for metric in metrics if metric in CLASSIC]
    other_metrics = [metric for metric in metrics if metric not in CLASSIC]
    scores = score_rows(rows, classic_metrics).join(score_rows(rows[is_sampled], other_metrics))
    return scores.set_axis(pd.MultiIndex.from_frame(rows[["group", "model", "image"]])).sort_index()


def _iter_score_matrices(scores: pd.DataFrame) -> Iterator[tuple[object, str, pd.DataFrame]]:
    """Yield each group and metric with its (images, models) table of scores."""
    for group, group_scores in scores.groupby("group"):
        for rater in scores:
            yield (
                group,
                str(rater),
                group_scores[rater].droplevel("group").unstack("model").dropna(),
            )


def rank_systems(scores: pd.DataFrame) -> pd.DataFrame:
    """Return group, rater, model, value (mean score), low, high, n, note, rank (in the group)."""
    tables: dict[tuple[object, ...], pd.DataFrame] = {
        (group, rater): estimate_means(matrix).rename(columns={"rater": "model"})
        for group, rater, matrix in _iter_score_matrices(scores)
    }
    table = stack_tables(tables, ["group", "rater"])
    ranks = table.groupby(["group", "rater"])["value"].rank(method="min", ascending=False)
    return table.assign(rank=ranks.astype(int))


def estimate_system_differences(scores: pd.DataFrame) -> pd.DataFrame:
    """Run paired tests between each group's systems, with Holm's correction for each metric.

    Returns:
        rater, model_a, model_b, value (a minus b), p_adjusted.
    """
    rows = []
    for _, rater, matrix in _iter_score_matrices(scores):
        draws = pd.DataFrame(bootstrap_means(matrix), columns=matrix.columns)
        for model_a, model_b in combinations(matrix, 2):
            difference = (draws[model_a] - draws[model_b]).to_numpy()[:, None]
            p_values = compute_p_value(
                difference[0], compute_standard_error(difference), len(matrix)
            )
            rows.append((rater, model_a, model_b, difference[0, 0], p_values[0]))
    table = pd.DataFrame(rows, columns=["rater", "model_a", "model_b", "value", "p"])
    adjusted = table.groupby("rater")["p"].transform(lambda p: adjust_p_values(p.to_numpy()))
    return table.drop(columns="p").assign(p_adjusted=adjusted)


def measure_disagreement(differences: pd.DataFrame) -> pd.DataFrame:
    """Count, for each two metrics, the pairs of systems that they rank in opposite orders.

    Returns:
        rater, target (the other metric), value (the share of the pairs), n (the pairs), and
        contradictions: the number of reversed pairs that are significant under both metrics.
    """
    raters = differences["rater"].unique()
    wide = differences.pivot(index=["model_a", "model_b"], columns="rater")
    signs, is_significant = np.sign(wide["value"]), wide["p_adjusted"] < ALPHA
    rows = []
    for rater, other in permutations(raters, 2):
        is_reversed = signs[rater] * signs[other] < 0
        contradictions = (is_reversed & is_significant[rater] & is_significant[other]).sum()
        rows.append((rater, other, is_reversed.mean(), len(is_reversed), contradictions))
    return pd.DataFrame(rows, columns=["rater", "target", "value", "n", "contradictions"])
