"""Compare the risks of `explain` with the error spans that annotators marked."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from capaudit.stats.intervals import compute_interval
from capaudit.stats.resample import bootstrap_sums

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Few risks exceed 0.7, so they share a bin.
RISK_BINS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 1)


def label_spans(
    statements: pd.DataFrame, spans: pd.DataFrame, keys: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Match `statements` with the annotated `spans` of their caption, identified by `keys`.

    Return the statements with `is_marked`, for overlapping a span, and the spans with `risk`: the
    highest of the statements that overlap it, or 0.
    """
    statements = statements.reset_index(drop=True)
    spans = spans.reset_index(drop=True)
    pairs = statements.reset_index().merge(spans.reset_index(), on=keys, suffixes=("", "_span"))
    pairs = pairs[(pairs["start"] < pairs["end_span"]) & (pairs["start_span"] < pairs["end"])]
    span_risks = pairs.groupby("index_span")["risk"].max().reindex(spans.index, fill_value=0)
    is_marked = statements.index.isin(pairs["index"])
    return statements.assign(is_marked=is_marked), spans.assign(risk=span_risks)


def estimate_reliability(
    statements: pd.DataFrame, rounds: int = 2000, seed: int = 0
) -> pd.DataFrame:
    """Estimate the share of `statements` with `is_marked` in each bin of `risk`.

    Return `risk` (the bin's mean), `value, low, high, n`. The bootstrap resamples `image`.
    """
    bin_indices = np.digitize(statements["risk"], RISK_BINS[1:-1])
    membership = bin_indices[:, None] == np.unique(bin_indices)
    is_marked = statements["is_marked"].to_numpy()[:, None]
    cluster_ids = pd.factorize(statements["image"])[0]
    sums = bootstrap_sums(
        np.hstack([membership & is_marked, membership]), cluster_ids, rounds, seed
    )
    marked_counts, counts = np.hsplit(sums, 2)
    with np.errstate(invalid="ignore"):
        shares = compute_interval(marked_counts / counts)
    mean_risks = statements["risk"].groupby(bin_indices).mean().to_numpy()
    return pd.DataFrame({"risk": mean_risks, **vars(shares), "n": membership.sum(axis=0)})


def plot_reliability(table: pd.DataFrame, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw `table`, from `estimate_reliability`, on `ax`. `style` goes to `Axes.errorbar`."""
    from capaudit.report.style import COLUMN_WIDTH, GREY, NotebookFigure

    if ax is None:
        ax = NotebookFigure(
            figsize=(COLUMN_WIDTH, COLUMN_WIDTH), layout="constrained"
        ).add_subplot()
    ax.plot([0, 1], [0, 1], color=GREY, linestyle="dashed", label="Perfect calibration")
    errors = [table["value"] - table["low"], table["high"] - table["value"]]
    style = {"marker": "o", "label": "Observed, with 95% interval", **style}
    ax.errorbar(table["risk"], table["value"], errors, **style)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="Risk", ylabel="Share of statements marked as wrong")
    ax.legend(loc="upper left")
    return ax
