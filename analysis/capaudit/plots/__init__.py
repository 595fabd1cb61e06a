"""Kinds of figure. Each `draw_*` function takes a long table, `ax` and styling keywords."""

from typing import TYPE_CHECKING, Any

from capaudit.errors import InputError

if TYPE_CHECKING:
    from capaudit.report.result import Result
    from capaudit.report.style import Panels


def plot_result(result: Result, name: str, ax: Panels | None = None, **style: Any) -> Panels:
    """Draw the figure `name` of `result`, and return its `Axes`, or an array for several panels.

    Args:
        result: The result of an analysis, or of `rank`.
        name: The name of one of its figures, such as `bias`.
        ax: The `Axes` to draw on, one for each panel. By default, those of a new figure.
        **style: For a heatmap, keywords of `pcolormesh`, such as `cmap`, `vmin` and `vmax`. For
            dots and curves, keywords of `Axes.plot`, such as `color` and `marker`.
    """
    from capaudit.report.style import SIMULATED, get_figure, list_panels, pack_panels

    figure = result.figure(name) if name in result.specs else None
    if figure is None:
        names = [key for key, spec in result.visible_specs.items() if spec.plot]
        raise InputError(f"There is no figure {name!r}. Figures: {', '.join(names) or 'none'}.")
    if figure.redraw is None:
        if ax is not None or style:
            raise InputError(
                f"The figure {name!r} takes no ax or styling keywords. Edit the returned Axes."
            )
        return pack_panels(figure.axes)
    panels = figure.redraw(ax=ax, **style)
    if result.simulated and ax is None:
        get_figure(panels).mark_simulated()
    elif result.simulated:
        last_panel = list_panels(panels)[-1]
        last_panel.set_title(f"{SIMULATED}\n{last_panel.get_title()}".strip())
    return panels
