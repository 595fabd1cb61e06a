"""A rater's strengths against the human strengths, with the band that noise alone explains."""

import pandas as pd
from matplotlib.axes import Axes

from capaudit.evaluation.favouritism import SIGNIFICANT_STATUSES
from capaudit.report.specs import format_column
from capaudit.report.style import (
    COLUMN_WIDTH,
    GREY,
    PAGE_WIDTH,
    PALETTE,
    NotebookFigure,
    apply_style,
    create_figure,
    wrap_label,
)

STRENGTHS = ["human_strength", "rater_strength", "line", "band_low", "band_high"]
BAND_COLOR = "#CFE3F1"
# With more models, only the favoured and disfavoured ones are labelled.
MAX_LABELS = 8


@apply_style
def plot_expected_win_rates(table: pd.DataFrame) -> NotebookFigure:
    """Plot a panel for each rater in a table of `favouritism`, with a point per tested model."""
    table = table.dropna(subset="value").sort_values("human_strength", kind="stable")
    points = (100 * table[STRENGTHS]).assign(
        model=table["model"], is_named=table["status"].isin(SIGNIFICANT_STATUSES)
    )
    panels = points.groupby(format_column(table, "rater"))
    width = PAGE_WIDTH if len(panels) > 1 else COLUMN_WIDTH
    figure, grid = create_figure(width, 2.8, ncols=len(panels), sharex=True, squeeze=False)
    for axes, (title, rows) in zip(grid[0], panels, strict=True):
        _draw_panel(axes, rows)
        axes.set(title=wrap_label(title, 45), xlabel="Strength under human votes, points")
    grid[0, 0].set_ylabel("Strength under the rater, points")
    figure.add_top_legend(2 * len(panels))
    return figure


def _draw_panel(axes: Axes, rows: pd.DataFrame) -> None:
    x, low, high = rows["human_strength"], rows["band_low"], rows["band_high"]
    axes.fill_between(x, low, high, color=BAND_COLOR, alpha=0.5, linewidth=0, label="95% band")
    axes.vlines(x, low, high, color=BAND_COLOR, linewidth=4, zorder=1)
    axes.plot(x, rows["line"], color=GREY, linewidth=0.8, label="Noise alone")
    series = (
        (rows[~rows["is_named"]], "Not significant", PALETTE[0], "o"),
        (rows[rows["is_named"]], "Favoured or disfavoured", PALETTE[1], "D"),
    )
    for points, label, color, marker in series:
        coordinates = points["human_strength"], points["rater_strength"]
        axes.scatter(*coordinates, s=16, color=color, marker=marker, label=label, zorder=3)
    labelled = rows if len(rows) <= MAX_LABELS else rows[rows["is_named"]]
    for index, row in enumerate(labelled.itertuples()):
        # Labels alternate between the two sides of the rising line.
        is_above = (len(labelled) - index) % 2 == 1
        axes.annotate(
            wrap_label(row.model, 24),
            (row.human_strength, row.rater_strength),
            xytext=(-2, 4) if is_above else (2, -4),
            textcoords="offset points",
            ha="right" if is_above else "left",
            va="bottom" if is_above else "top",
            size=6,
        )
    axes.margins(0.26, 0.12)
