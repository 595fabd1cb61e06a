"""Estimates as dots with confidence intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from capaudit.report.specs import format_column
from capaudit.report.style import (
    COLUMN_WIDTH,
    GREY,
    GRID_COLOR,
    MAX_HEIGHT,
    PAGE_WIDTH,
    PALETTE,
    Panels,
    apply_default_style,
    create_figure_function,
    label_panels,
    pack_panels,
    resolve_panels,
    wrap_label,
)

MARKERS = "osD^vPX"
REFERENCE_LINE_STYLES = (":", "--", "-.")
ROW_HEIGHT = 0.125


@apply_default_style
def draw_dots(
    table: pd.DataFrame,
    rows: str,
    xlabel: str,
    *,
    panels: str | None = None,
    series: str | None = None,
    scale: float = 1,
    lines: Mapping[str, float] | None = None,
    share_x: bool = True,
    ax: Panels | None = None,
    **style: Any,
) -> Panels:
    """Draw each `value` as a dot, on a line from `low` to `high`. Missing values are omitted.

    Args:
        table: The estimates, in the order to show them in.
        rows: The column whose values label the y axis.
        xlabel: The label of the x axis.
        panels: The column whose values each get a panel.
        series: The column whose values each get a color and a marker.
        scale: The factor for values and `lines`, such as 100 for percentages.
        lines: The x coordinates of vertical reference lines, by label.
        share_x: Whether the panels of a new figure share their x axis.
        ax: One `Axes` for each panel. By default, a new figure is created.
        **style: Keywords of `Axes.plot` for the dots, such as `color` and `marker`.
    """
    table = table.dropna(subset="value")
    lines = lines or {}
    points = table.filter(["value", "low", "high"]).astype(float) * scale
    points["row"] = format_column(table, rows)
    points["panel"] = format_column(table, panels) if panels else ""
    points["series"] = format_column(table, series) if series else ""
    row_indices, row_names = pd.factorize(points["row"])
    series_indices, series_names = pd.factorize(points["series"])
    offsets = np.linspace(-0.45, 0.45, len(series_names) + 2)[1:-1]
    points["y"] = row_indices + offsets[series_indices]

    row_labels = [wrap_label(name) for name in row_names]
    panel_tables = points.groupby("panel", sort=False)
    panel_count = len(panel_tables)
    has_legend = len(series_names) > 1 or any(lines)
    margin = 0.55 + 0.15 * bool(panels) + 0.2 * has_legend
    height = min(margin + _compute_body_height(row_labels, len(series_names)), MAX_HEIGHT)
    width = PAGE_WIDTH if panel_count > 1 else COLUMN_WIDTH
    panel_axes = resolve_panels(ax, panel_count, width, height, sharex=share_x)

    for axes, (title, panel_points) in zip(panel_axes, panel_tables, strict=True):
        _draw_grid(axes, len(row_labels), max_x_intervals=3 if panel_count > 4 else 4)
        for name, series_points in panel_points.groupby("series", sort=False):
            _draw_series(axes, series_points, series_names.get_loc(name), str(name), style)
        for (label, x), line_style in zip(lines.items(), REFERENCE_LINE_STYLES, strict=False):
            axes.axvline(x * scale, color=GREY, linestyle=line_style, linewidth=0.7, label=label)
        axes.set_title(wrap_label(str(title), 80 // panel_count))
    # Ticks dominate the drawing time, so only the first panel has them.
    panel_axes[0].set_yticks(range(len(row_labels)), row_labels, parse_math=False)
    panel_axes[0].tick_params(axis="y", length=0)
    legend_columns = (4 if width == PAGE_WIDTH else 2) if has_legend else 0
    label_panels(panel_axes, xlabel, legend_columns, owns_figure=ax is None)
    return pack_panels(panel_axes)


plot_dots = create_figure_function(draw_dots)


def _compute_body_height(row_labels: list[str], series_count: int) -> float:
    """Compute the height in inches that fits each row's label and all its series."""
    label_lines = max(1 + 0.8 * label.count("\n") for label in row_labels)
    return ROW_HEIGHT * max(0.6 * series_count, label_lines) * len(row_labels)


def _draw_grid(axes: Axes, row_count: int, max_x_intervals: int) -> None:
    axes.set(yticks=[], ylim=(row_count - 0.4, -0.6))
    axes.xaxis.set_major_locator(MaxNLocator(max_x_intervals, steps=[1, 2, 5, 10]))
    transform = axes.get_yaxis_transform()
    axes.hlines(range(row_count), 0, 1, GRID_COLOR, linewidth=0.5, transform=transform, zorder=0)


def _draw_series(
    axes: Axes, points: pd.DataFrame, index: int, label: str, style: dict[str, Any]
) -> None:
    defaults: dict[str, Any] = {
        "color": PALETTE[index % len(PALETTE)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 3.75,
        "markeredgewidth": 0,
        "linestyle": "none",
        "label": label,
    }
    dot_style = defaults | normalize_kwargs(style, Line2D)
    if "low" in points:
        line_style = {"color": dot_style["color"], "linewidth": dot_style.get("linewidth", 0.9)}
        axes.hlines(points["y"], points["low"], points["high"], **line_style)
    axes.plot(points["value"].to_numpy(), points["y"].to_numpy(), **dot_style)
