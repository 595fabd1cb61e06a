"""Estimates as lines with confidence bands."""

from typing import Any

import pandas as pd
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from capaudit.report.specs import format_column
from capaudit.report.style import (
    COLUMN_WIDTH,
    PALETTE,
    Panels,
    apply_default_style,
    create_figure_function,
    label_panels,
    pack_panels,
    resolve_panels,
)


@apply_default_style
def draw_curves(
    table: pd.DataFrame,
    x: str,
    series: str,
    panels: str,
    xlabel: str,
    ylabel: str,
    *,
    ax: Panels | None = None,
    **style: Any,
) -> Panels:
    """Draw `value` against the column `x`, in a band from `low` to `high`.

    Each value of the column `series` gets a line, and each value of `panels` a panel. `ax` has one
    `Axes` for each panel. `style` is passed to `Axes.plot`.
    """
    table = table.assign(series_label=format_column(table, series))
    labels = list(table["series_label"].unique())
    panel_tables = table.groupby(panels, sort=False)
    panel_axes = resolve_panels(ax, len(panel_tables), COLUMN_WIDTH, 2, sharey=True)
    for axes, (title, panel_table) in zip(panel_axes, panel_tables, strict=True):
        for label, rows in panel_table.groupby("series_label", sort=False):
            rows = rows.dropna(subset="value").sort_values(x)
            color = PALETTE[labels.index(label) % len(PALETTE)]
            defaults = {"color": color, "marker": "o", "markeredgewidth": 0, "label": label}
            line_style = defaults | normalize_kwargs(style, Line2D)
            axes.plot(rows[x], rows["value"], **line_style)
            band_style = {"color": line_style["color"], "alpha": 0.2, "linewidth": 0}
            axes.fill_between(rows[x], rows["low"], rows["high"], **band_style)
        axes.set_title(str(title))
    panel_axes[0].set_ylabel(ylabel)
    label_panels(panel_axes, xlabel, legend_columns=2, owns_figure=ax is None)
    return pack_panels(panel_axes)


plot_curves = create_figure_function(draw_curves)
