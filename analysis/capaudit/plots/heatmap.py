"""A long table as a grid of colored cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import QuadMesh
from matplotlib.patches import Rectangle

from capaudit.report.numbers import NumberFormat
from capaudit.report.specs import format_column
from capaudit.report.style import (
    COLUMN_WIDTH,
    DIVERGING,
    MAX_HEIGHT,
    PAGE_WIDTH,
    SEQUENTIAL,
    Panels,
    apply_default_style,
    create_figure_function,
    resolve_panels,
    wrap_label,
)

# With more columns, a cell is too narrow for its number.
MAX_ANNOTATED_COLUMNS = 22
INCHES_PER_LETTER = 0.058
MISSING_COLOR = "#D9D9D9"
# The weights of red, green and blue in luma (ITU-R BT.709).
LUMA_WEIGHTS = (0.2126, 0.7152, 0.0722)


def orient_keys(table: pd.DataFrame, rows: str, columns: str) -> tuple[str, str]:
    """Return `rows` and `columns`, swapped if `columns` has too many values to annotate."""
    return (columns, rows) if table[columns].nunique() > MAX_ANNOTATED_COLUMNS else (rows, columns)


@apply_default_style
def draw_heatmap(
    table: pd.DataFrame,
    rows: str,
    columns: str,
    legend: str,
    unit: NumberFormat,
    *,
    centre: float | None = None,
    boxed: pd.Series | None = None,
    colour: str = "value",
    marks: str | None = None,
    row_order: Sequence[str] | None = None,
    colorbar: bool = True,
    ax: Panels | None = None,
    **style: Any,
) -> Axes:
    """Draw a cell for each row of `table`. A cell without a `value` is grey.

    Args:
        table: The estimates, in the order to show them in.
        rows, columns: The columns of `table` whose values label the y axis and the x axis.
        legend: The label of the color bar.
        unit: The format of `value`. `vmin` and `vmax` are on its scale.
        centre: The midpoint of a diverging color map. By default the map is sequential.
        boxed: Whether each row of `table` gets a frame.
        colour: The column that determines the color.
        marks: The column whose text is appended to each value.
        row_order: The labels of the y axis, in order.
        colorbar: Whether to add a color bar.
        ax: The `Axes` to draw on. By default, a new figure is created.
        **style: Keywords of `Axes.pcolormesh`, such as `cmap`, `vmin` and `vmax`.
    """
    texts = table["value"].map(unit.format_value) + (table[marks] if marks else "")
    cell_columns = {
        "row": format_column(table, rows),
        "column": format_column(table, columns),
        "text": texts.to_numpy(),
        "level": table[colour].to_numpy(float) * (unit.scale if colour == "value" else 1),
        "boxed": False if boxed is None else boxed.loc[table.index].to_numpy(bool),
    }
    cells = pd.DataFrame(cell_columns)[table["value"].notna().to_numpy()]
    row_names = pd.Index(cells["row"].unique() if row_order is None else row_order)
    column_names = pd.Index(cells["column"].unique())
    if rows != "rater" and set(row_names) == set(column_names):
        column_names = row_names
    cells = cells.assign(
        x=column_names.get_indexer(cells["column"]), y=row_names.get_indexer(cells["row"])
    )
    cells = cells[cells["y"] >= 0]
    levels = cells.pivot(index="row", columns="column", values="level")
    levels = levels.reindex(index=row_names, columns=column_names)

    is_annotated = len(column_names) <= MAX_ANNOTATED_COLUMNS
    row_labels = row_names.map(wrap_label) if is_annotated else row_names
    width, height = _compute_figure_size(cells, row_labels, column_names, is_annotated)
    (axes,) = resolve_panels(ax, 1, width, height)
    defaults: dict[str, Any] = {"cmap": SEQUENTIAL if centre is None else DIVERGING}
    defaults |= {"linewidth": 0.4 * is_annotated, "edgecolor": "white"}
    if centre is not None and "norm" not in style:
        midpoint = centre * unit.scale
        half_range = (cells["level"] - midpoint).abs().max() or 1
        defaults |= {"vmin": midpoint - half_range, "vmax": midpoint + half_range}
    mesh = axes.pcolormesh(levels.to_numpy(float), **defaults | normalize_kwargs(style, QuadMesh))
    if colorbar:
        # A figure of column width has no space beside the cells.
        location = "top" if ax is None and width == COLUMN_WIDTH else "right"
        bar = axes.figure.colorbar(mesh, ax=axes, location=location, aspect=30, pad=0.01)
        bar.set_label(legend)
        bar.ax.spines["outline"].set_visible(False)
    _label_axes(axes, row_labels, column_names, is_annotated)
    if is_annotated:
        _annotate_cells(axes, mesh, cells)
    _draw_frames(axes, cells[cells["boxed"]])
    return axes


plot_heatmap = create_figure_function(draw_heatmap)


def _compute_figure_size(
    cells: pd.DataFrame, row_labels: pd.Index, column_labels: pd.Index, is_annotated: bool
) -> tuple[float, float]:
    """Compute the width and the height in inches that fit the cells and their labels."""
    label_lines = [line for label in row_labels for line in label.split("\n")]
    left_margin = INCHES_PER_LETTER * max(map(len, label_lines))
    cell_width = max(0.2, 0.06 * cells["text"].str.len().max())
    fits_column = left_margin + cell_width * len(column_labels) < COLUMN_WIDTH - 0.1
    bottom_margin = INCHES_PER_LETTER * column_labels.str.len().max()
    cell_height = 0.095
    if is_annotated:
        bottom_margin *= 0.7
        cell_height = 0.16 if len(row_labels) < 40 or cells["boxed"].any() else 0.12
        cell_height += 0.08 * max(row_labels.str.count("\n"))
    height = 0.3 + 0.3 * fits_column + bottom_margin + cell_height * len(row_labels)
    return COLUMN_WIDTH if fits_column else PAGE_WIDTH, float(np.clip(height, 1.8, MAX_HEIGHT))


def _label_axes(
    axes: Axes, row_labels: pd.Index, column_labels: pd.Index, is_annotated: bool
) -> None:
    font_size = rcParams["font.size"] - (0.5 if is_annotated else 1.5)
    axes.set_xticks(
        np.arange(len(column_labels)) + 0.5,
        column_labels,
        size=font_size,
        parse_math=False,
        rotation=45 if is_annotated else 90,
        rotation_mode="anchor",
        ha="right",
        va="center",
    )
    axes.set_yticks(np.arange(len(row_labels)) + 0.5, row_labels, size=font_size, parse_math=False)
    axes.set(xlim=(0, len(column_labels)), ylim=(len(row_labels), 0), facecolor=MISSING_COLOR)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _annotate_cells(axes: Axes, mesh: QuadMesh, cells: pd.DataFrame) -> None:
    """Write each cell's text, in white on a dark cell."""
    cells = cells.dropna(subset="level")
    lumas = np.asarray(mesh.to_rgba(cells["level"].to_numpy()))[:, :3] @ LUMA_WEIGHTS
    font_size = rcParams["font.size"] - 1
    text_style: dict[str, Any] = {"ha": "center", "va": "center", "size": font_size}
    for x, y, text, luma in zip(cells["x"], cells["y"], cells["text"], lumas, strict=True):
        color = "#262626" if luma > 0.55 else "white"
        axes.text(x + 0.5, y + 0.5, text, color=color, in_layout=False, **text_style)


def _draw_frames(axes: Axes, cells: pd.DataFrame) -> None:
    for x, y in zip(cells["x"], cells["y"], strict=True):
        corner = x + 0.07, y + 0.13
        # The white outline keeps the frame visible on a dark cell.
        for color, line_width in (("white", 1.4), ("black", 0.6)):
            frame = Rectangle(corner, 0.86, 0.74, fill=False, color=color, linewidth=line_width)
            axes.add_artist(frame).set(clip_on=False, in_layout=False)
