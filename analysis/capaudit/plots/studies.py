"""Figures that show several studies side by side."""

from math import ceil

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from capaudit.report.numbers import NumberFormat
from capaudit.report.style import (
    DIVERGING,
    GREY,
    PAGE_WIDTH,
    PALETTE,
    NotebookFigure,
    apply_style,
    create_figure,
    wrap_label,
)

WHOLE_POINTS = NumberFormat(digits=0, scale=100, signed=True)
MAX_PANEL_COLUMNS = 5
# Cells beyond this share of the colour scale are dark, and get white text.
DARK_SHARE = 0.6


@apply_style
def plot_bias_and_favouritism(table: pd.DataFrame) -> NotebookFigure:
    """Draw two heatmaps for each study, with the same rows, columns and colour scale.

    Args:
        table: title, label, model, golden, statistic (`bias` or `favouritism`), value, significant.
    """
    studies = table.groupby("title", sort=False)
    row_counts = studies["label"].nunique().to_numpy()
    height = 0.125 * row_counts.sum() + 0.5 * len(row_counts)
    figure, grid = create_figure(
        PAGE_WIDTH, height, nrows=len(row_counts), ncols=2, height_ratios=row_counts, squeeze=False
    )
    limit = 100 * table["value"].abs().max() or 1
    for panels, (title, rows) in zip(grid, studies, strict=True):
        labels = pd.Index(rows["label"].unique())
        golden = rows.groupby("model")["golden"].median().sort_values(ascending=False)
        headings = [f"{model}\n{rate:.0%}" for model, rate in golden.items()]
        # Long model names would touch in more than five columns.
        heading_size = 5.5 if len(golden) <= 5 else 4.8
        for axes, statistic in zip(panels, ("bias", "favouritism"), strict=True):
            cells = rows[rows["statistic"] == statistic].dropna(subset="value")
            mesh = _draw_cells(axes, cells, labels, golden.index, limit)
            axes.set_xticks(np.arange(len(golden)) + 0.5, headings, size=heading_size)
            axes.set_title(f"{title}: {statistic}", pad=3)
        panels[0].set_yticks(np.arange(len(labels)) + 0.5, labels, size=6.5)
    figure.colorbar(mesh, ax=grid, label="Points of win rate", aspect=45, pad=0.01)
    return figure


def _draw_cells(
    axes: Axes, cells: pd.DataFrame, labels: pd.Index, models: pd.Index, limit: float
) -> QuadMesh:
    rows = labels.get_indexer(pd.Index(cells["label"]))
    columns = models.get_indexer(pd.Index(cells["model"]))
    points = np.full((len(labels), len(models)), np.nan)
    points[rows, columns] = 100 * cells["value"]
    mesh = axes.pcolormesh(
        points, cmap=DIVERGING, vmin=-limit, vmax=limit, edgecolors="white", linewidth=0.4
    )
    for row, column, value, is_significant in zip(
        rows, columns, cells["value"], cells["significant"], strict=True
    ):
        colour = "white" if abs(100 * value) > DARK_SHARE * limit else "black"
        text = WHOLE_POINTS.format_value(value)
        axes.text(column + 0.5, row + 0.55, text, ha="center", va="center", size=6, color=colour)
        if is_significant:
            corner = (column + 0.05, row + 0.1)
            axes.add_patch(Rectangle(corner, 0.9, 0.8, fill=False, color="black", linewidth=0.8))
    axes.set(yticks=[], ylim=(len(labels), 0), facecolor="#D9D9D9")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return mesh


@apply_style
def plot_study_panels(table: pd.DataFrame) -> NotebookFigure:
    """Draw each rater's estimate and interval, ×100, in a panel for each `test`.

    Args:
        table: study, test, label, value, low, high, chance (may be NaN), seen.
    """
    labels = pd.Index(table["label"].unique())
    tests = table.sort_values(["study", "test"]).groupby("test", sort=False)
    column_count = min(len(tests), MAX_PANEL_COLUMNS)
    row_count = ceil(len(tests) / column_count)
    height = row_count * (0.55 + 0.095 * len(labels))
    figure, grid = create_figure(
        PAGE_WIDTH, height, nrows=row_count, ncols=column_count, squeeze=False
    )
    for axes, (test, rows) in zip(grid.flat, tests, strict=False):
        y = labels.get_indexer(pd.Index(rows["label"]))
        transform = axes.get_yaxis_transform()
        axes.hlines(range(len(labels)), 0, 1, "#E6E6E6", linewidth=0.4, transform=transform)
        axes.hlines(y, 100 * rows["low"], 100 * rows["high"], PALETTE[0], linewidth=0.9)
        fills = ["white" if is_seen else PALETTE[0] for is_seen in rows["seen"]]
        style = {"s": 9, "edgecolors": PALETTE[0], "linewidths": 0.6, "zorder": 3}
        axes.scatter(100 * rows["value"], y, c=fills, **style)
        if pd.notna(chance := rows["chance"].iloc[0]):
            axes.axvline(100 * chance, color=GREY, linestyle=":", linewidth=0.7)
        axes.set(yticks=[], ylim=(len(labels) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
        axes.set_title(wrap_label(str(test), 16), size=6.5)
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(labels)), labels, size=6)
        axes.tick_params(axis="y", length=0)
    for axes in grid.flat[len(tests) :]:
        axes.remove()
    return figure
