from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

import capaudit
from capaudit.analyses import bias, groups
from capaudit.errors import InputError
from capaudit.plots import plot_result
from capaudit.plots.curves import draw_curves
from capaudit.plots.dots import draw_dots
from capaudit.plots.heatmap import draw_heatmap
from capaudit.report.numbers import PERCENT
from capaudit.report.style import SIMULATED
from support.grouped_votes import make_grouped_votes

TABLE = pd.DataFrame(
    {
        "model": ["$x^$", "$x^$", "b"],
        "panel": ["p", "q", "q"],
        "step": [1, 2, 1],
        "value": [0.1, 0.9, 0.5],
        "low": [0.0, 0.8, 0.4],
        "high": [0.2, 1.0, 0.6],
    }
)


@pytest.fixture(scope="module")
def audit():
    battles, _, scores = make_grouped_votes({"indoor": 0.2, "outdoor": 3}, image_count=10)
    return capaudit.audit(
        battles, scores=scores, metrics="none", by="domain", protocol_fields={"rounds": 20}
    )


def test_plot_result_restyles_heatmap_on_given_axes(audit):
    result, ax = bias.analyse(audit), Figure().subplots()
    assert plot_result(result, "bias", ax=ax, cmap="PuOr", vmin=-20, vmax=20) is ax
    mesh = ax.collections[0]
    assert (mesh.get_cmap().name, mesh.get_clim()) == ("PuOr", (-20, 20))
    models = [label.get_text() for label in ax.get_xticklabels()]
    expected = 100 * result["bias"].set_index("model").loc[models, "value"]
    assert mesh.get_array().ravel().tolist() == pytest.approx(expected.tolist())
    assert result.figure("bias").axes[0].collections[0].get_cmap().name == "RdBu_r"


def test_plot_result_without_axes_creates_figure(audit):
    ax = plot_result(groups.analyse(audit), "groups", c="black", marker="x")
    assert {(line.get_color(), line.get_marker()) for line in ax.lines} == {("black", "x")}
    actual = [line.get_xdata()[0] for line in ax.lines]
    assert actual == pytest.approx((100 * audit.groups["value"]).tolist())
    assert [text.get_text() for text in ax.figure.legends[0].texts] == ["indoor", "outdoor"]


def test_plot_result_marks_simulated_votes_on_given_axes(audit):
    result = replace(groups.analyse(audit), simulated=True)
    assert plot_result(result, "groups", ax=Figure().subplots()).get_title() == SIMULATED


def test_plot_result_unknown_name_lists_figures(audit):
    with pytest.raises(InputError, match="Figures: groups"):
        plot_result(groups.analyse(audit), "group")


def test_draw_heatmap_masks_missing_cells_and_keeps_labels_literal():
    figure = Figure()
    ax = figure.subplots()
    draw_heatmap(TABLE, "model", "panel", "", PERCENT, centre=0, ax=ax, norm=Normalize(0, 100))
    assert ax.collections[0].get_array().tolist() == [[10, 90], [None, 50]]
    assert [text.get_position() for text in ax.texts] == [(0.5, 0.5), (1.5, 0.5), (1.5, 1.5)]
    # As mathtext, the first label would raise here.
    figure.draw_without_rendering()


def test_draw_dots_needs_axes_for_each_panel():
    panels = Figure().subplots(ncols=2)
    assert np.array_equal(draw_dots(TABLE, "model", "", panels="panel", ax=panels), panels)
    assert panels[1].lines[0].get_xdata().tolist() == [0.9, 0.5]
    with pytest.raises(InputError, match="ax has 1 Axes, but the figure needs 2"):
        draw_dots(TABLE, "model", "", panels="panel", ax=panels[0])


def test_draw_curves_sorts_points_and_applies_style():
    ax = draw_curves(TABLE[1:].assign(model="b"), "step", "model", "panel", "x", "y", lw=3)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.9]]
    assert ax.lines[0].get_linewidth() == 3
