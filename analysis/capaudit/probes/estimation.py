"""Score probe captions, and estimate statistics of the scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from capaudit.evaluation.study_scores import SEEN
from capaudit.metrics.base import Metric
from capaudit.metrics.custom import MetricFunction
from capaudit.metrics.registry import load_metric
from capaudit.metrics.scoring import score_captions
from capaudit.metrics.workload import build_tables
from capaudit.report.result import Result
from capaudit.stats.arrays import Floats
from capaudit.stats.intervals import compute_interval
from capaudit.stats.resample import bootstrap_sums, compute_proportion_draws

RESAMPLE_COUNT = 1000
SEED = 0

# Names of built-in metrics, and functions of a caption and its references.
Metrics = Sequence[str | Metric | MetricFunction]


@dataclass(frozen=True)
class MetricSelection:
    """The metrics that can be computed here, their labels, and each skipped one's reason."""

    metrics: Metrics
    labels: Mapping[str, str]
    skipped: Mapping[str, str]
    seen_raters: tuple[str, ...]

    @property
    def user_raters(self) -> tuple[str, ...]:
        """Return the names of the user's metrics."""
        return tuple(name for name in self.labels if name not in self.metrics)

    def annotate_result(self, result: Result) -> Result:
        """Return `result` with the user's, the possibly trained and the skipped metrics."""
        return replace(
            result,
            user_raters=self.user_raters,
            seen_raters=self.seen_raters,
            metadata={"left_out": list(self.skipped)},
        )

    def describe_skipped(self) -> str:
        return " ".join(f"Skipped {name}: {reason}" for name, reason in self.skipped.items())


def select_metrics(metrics: Metrics, studies: Collection[str] = ("controlled",)) -> MetricSelection:
    """Select the `metrics` that can score two test captions. Only a named one can be skipped.

    A label is marked if its metric may have been trained on one of `studies`. The default stands
    for COCO's captions, which `controlled` is made of.
    """
    texts = ["A dog runs.", "A cat sleeps."]
    tables = build_tables(texts, [[text] for text in texts], texts)
    metric_names = [metric for metric in metrics if isinstance(metric, str)]
    user_metrics = [metric for metric in metrics if not isinstance(metric, str)]
    scores = score_captions(*tables, user_metrics, optional=metric_names)
    available_names = [name for name in metric_names if name not in scores.left_out]
    overlapping_names = {
        name for name in available_names if not set(load_metric(name).seen).isdisjoint(studies)
    }
    labels = {
        name: label + SEEN * (name in overlapping_names) for name, label in scores.labels.items()
    }
    return MetricSelection(
        [*available_names, *user_metrics], labels, scores.left_out, tuple(sorted(overlapping_names))
    )


def score_rows(
    rows: pd.DataFrame, metrics: Metrics, frequencies: str | pd.DataFrame = "images"
) -> pd.DataFrame:
    """Return a column for each metric; `rows` has `caption` and a tuple of `references`."""
    images = pd.factorize(rows["references"])[0].tolist()
    tables = build_tables(rows["caption"].tolist(), rows["references"].tolist(), images)
    scores = score_captions(*tables, metrics, frequencies=frequencies)
    return scores.table.set_axis(rows.index)


def _bootstrap_sums(table: pd.DataFrame) -> Floats:
    """Resample the column sums. Tables of equal length share resamples, so rows stay paired."""
    return bootstrap_sums(table.to_numpy(float), np.arange(len(table)), RESAMPLE_COUNT, SEED)


def bootstrap_row_weights(row_count: int) -> Floats:
    """Return each row's weight in the resamples of `bootstrap_means`: (1 + resamples, rows)."""
    return _bootstrap_sums(pd.DataFrame(np.eye(row_count)))


def summarise_draws(draws: Floats, table: pd.DataFrame) -> pd.DataFrame:
    """Return rater, value, low, high, n, note from the `draws` for each column of `table`."""
    bounds = compute_interval(draws)
    note = np.where(np.isnan(bounds.value), "The baseline is not positive in every resample", "")
    return pd.DataFrame({"rater": table.columns, **asdict(bounds), "n": len(table), "note": note})


def bootstrap_means(table: pd.DataFrame) -> Floats:
    """Return bootstrap draws of each column's mean."""
    return _bootstrap_sums(table) / _bootstrap_sums(table.notna())


def estimate_means(table: pd.DataFrame) -> pd.DataFrame:
    """Estimate each column's mean, with an interval that resamples rows."""
    return summarise_draws(bootstrap_means(table), table)


def divide_draws(draws: Floats, baseline: Floats) -> Floats:
    """Return `draws / baseline`; NaN for a column whose baseline is not always positive."""
    return draws / np.where((baseline > 0).all(axis=0), baseline, np.nan)


def estimate_ratios(table: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Estimate each column's mean divided by its mean in `baseline`."""
    return summarise_draws(divide_draws(bootstrap_means(table), bootstrap_means(baseline)), table)


def bootstrap_proportions(indicators: pd.DataFrame) -> Floats:
    """Return bootstrap draws of each column's share of true rows; a row may count as 0.5."""
    return compute_proportion_draws(
        _bootstrap_sums(indicators), _bootstrap_sums(indicators.notna()), SEED
    )


def stack_tables(
    tables: Mapping[tuple[object, ...], pd.DataFrame], keys: Sequence[str]
) -> pd.DataFrame:
    """Concatenate `tables`, with the mapping's keys in leading columns named `keys`."""
    return pd.concat(tables, names=keys).reset_index(list(keys)).reset_index(drop=True)
