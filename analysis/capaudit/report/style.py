"""The style of all figures, and the handling of `ax` that the plots share."""

import textwrap
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from io import BytesIO
from typing import Any, cast

import numpy as np
from cycler import cycler
from matplotlib import font_manager, rc_context, style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from numpy.typing import NDArray

from capaudit.errors import InputError

# One `Axes`, or one for each panel.
type Panels = Axes | Sequence[Axes] | NDArray[np.object_]

# Widths in inches of a two-column paper's column and page.
COLUMN_WIDTH = 3.3
PAGE_WIDTH = 6.8
MAX_HEIGHT = 40

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#666666"
GRID_COLOR = "#E6E6E6"
DIVERGING = "RdBu_r"
SEQUENTIAL = "Blues"
SIMULATED = "Simulated votes"

STYLE: dict[str, Any] = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "grid.color": GRID_COLOR,
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 3,
    "legend.frameon": False,
    "figure.dpi": 200,
    # Publishers reject Type 3 fonts.
    "pdf.fonttype": 42,
    # A model may be named `$x$`.
    "text.parse_math": False,
}

# DejaVu Sans has no Chinese, Japanese or Korean glyphs. These common system fonts do.
CJK_FONTS = ("Noto Sans CJK", "WenQuanYi", "PingFang", "Arial Unicode", "Microsoft YaHei", "Malgun")
LABEL_WIDTH = 38


@cache
def list_fonts() -> list[str]:
    """List the default font, then the installed fallbacks from `CJK_FONTS`."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *sorted(name for name in installed if name.startswith(CJK_FONTS))[:3]]


def wrap_label(label: str, width: int = LABEL_WIDTH) -> str:
    """Wrap `label` at `width`. Only a word longer than `LABEL_WIDTH` is broken."""
    max_word_length = max(map(len, label.split()), default=0)
    return textwrap.fill(label, max(width, min(max_word_length, LABEL_WIDTH)))


def apply_style[**Arguments, Returned](
    draw: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Run `draw` with `STYLE` in place of the caller's `rcParams`, and restore them afterwards."""

    @wraps(draw)
    def draw_with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with style.context(STYLE | {"font.family": list_fonts()}, after_reset=True):
            return draw(*args, **kwargs)

    return draw_with_style


class NotebookFigure(Figure):
    """A figure that a notebook displays without pyplot's global state.

    Attributes:
        redraw: Draws the same data again, with `ax` and styling keywords; None if unsupported.
    """

    redraw: Callable[..., Panels] | None = None
    _png = b""

    @apply_style
    def png(self) -> bytes:
        """Render the PNG, or reuse it if the figure has not changed."""
        if self.stale or not self._png:
            ConstrainedLayoutEngine().execute(self)
            self._save_without_layout(buffer := BytesIO(), "png", Software=None)
            self._png, self.stale = buffer.getvalue(), False
        return self._png

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(self.get_figwidth() * 140)}

    @apply_style
    def pdf(self) -> bytes:
        """Render the PDF, with the same bytes on every run."""
        # Rendering the PNG computes the layout.
        self.png()
        buffer = BytesIO()
        self._save_without_layout(buffer, "pdf", CreationDate=None, Creator=None, Producer=None)
        return buffer.getvalue()

    def _save_without_layout(self, buffer: BytesIO, file_format: str, **metadata: None) -> None:
        # With a layout engine, `savefig` computes the layout twice more, which dominates its time.
        self.set_layout_engine(None)
        self.savefig(buffer, format=file_format, metadata=metadata)
        self.set_layout_engine("constrained")

    def add_top_legend(self, columns: int) -> None:
        """Add one legend for all panels above them, with `columns` columns."""
        handles = _collect_legend_handles(self.axes)
        self.legend(handles.values(), list(handles), loc="outside upper center", ncols=columns)

    @apply_style
    def mark_simulated(self) -> None:
        """Label the figure as showing simulated votes."""
        self.set_figheight(self.get_figheight() + 0.15)
        if self.legends:
            self.legends[0].set_title(SIMULATED)
            label = self.legends[0].get_title()
        else:
            label = self.suptitle(SIMULATED, x=0.99, ha="right")
        label.set(size=7, color=PALETTE[1], weight="bold")


def create_figure(
    width: float = COLUMN_WIDTH, height: float = 2.2, **subplots: Any
) -> tuple[NotebookFigure, Any]:
    """Create a figure and its axes. Call it from a `styled` function."""
    figure = NotebookFigure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(**subplots)


def apply_default_style[**Arguments, Returned](
    draw: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Run `draw` with `STYLE` if its keyword `ax` is None, or else with the caller's `rcParams`."""

    @wraps(draw)
    def draw_with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        if kwargs.get("ax") is None:
            return apply_style(draw)(*args, **kwargs)
        with rc_context({"text.parse_math": False}):
            return draw(*args, **kwargs)

    return draw_with_style


def create_figure_function[**Arguments](
    draw: Callable[Arguments, Panels],
) -> Callable[Arguments, NotebookFigure]:
    """Create a function that calls `draw` without `ax` and returns the figure, as specs need."""

    def draw_figure(*args: Arguments.args, **kwargs: Arguments.kwargs) -> NotebookFigure:
        figure = get_figure(draw(*args, **kwargs))
        figure.redraw = partial(draw, *args, **kwargs)
        return figure

    return draw_figure


def resolve_panels(
    ax: Panels | None, panel_count: int, width: float, height: float, **subplots: Any
) -> list[Axes]:
    """Return `ax` as a list of `panel_count` axes, or create a figure with that many."""
    if ax is None:
        _, grid = create_figure(width, height, ncols=panel_count, squeeze=False, **subplots)
        return list(grid[0])
    panels = list_panels(ax)
    if len(panels) != panel_count:
        raise InputError(f"ax has {len(panels)} Axes, but the figure needs {panel_count}.")
    return panels


def list_panels(panels: Panels) -> list[Axes]:
    """Flatten `panels` to a list."""
    return list(np.asarray(panels, dtype=object).flat)


def pack_panels(panels: Sequence[Axes]) -> Panels:
    """Return the only `Axes` of `panels`, or an array of several, as `pyplot.subplots` does."""
    return panels[0] if len(panels) == 1 else np.array(panels, dtype=object)


def get_figure(panels: Panels) -> NotebookFigure:
    """Return the figure of `panels` that were drawn without `ax`."""
    return cast("NotebookFigure", list_panels(panels)[0].figure)


def label_panels(
    panels: Sequence[Axes], xlabel: str, legend_columns: int, *, owns_figure: bool
) -> None:
    """Add `xlabel`, and a legend unless `legend_columns` is 0.

    Unless `owns_figure`, they are added to the panels, since the figure can have other content.
    """
    if owns_figure:
        figure = get_figure(panels)
        figure.supxlabel(xlabel, size=STYLE["font.size"])
        if legend_columns:
            figure.add_top_legend(legend_columns)
        return
    panels[(len(panels) - 1) // 2].set_xlabel(xlabel)
    if legend_columns:
        handles = _collect_legend_handles(panels)
        panels[-1].legend(handles.values(), list(handles))


def _collect_legend_handles(panels: Sequence[Axes]) -> dict[str, Artist]:
    handles: dict[str, Artist] = {}
    for axes in panels:
        panel_handles, labels = axes.get_legend_handles_labels()
        handles.update(zip(labels, panel_handles, strict=True))
    return handles
