"""A caption's scene graph."""

from collections import defaultdict
from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text

from capaudit.report.style import GREY, PAGE_WIDTH, PALETTE, apply_style, create_figure

ROW_INCHES = 0.3


@apply_style
def draw_scene_graph(facts: Sequence[tuple[str, ...]], title: str = "") -> Figure:
    """Draw one row for each object in `facts`, with attributes left and relations right.

    Rows stay legible for the dozens of objects in a long caption, unlike a node-link layout.
    """
    attributes, relations = defaultdict(list), defaultdict(list)
    for name, *rest in facts:
        if len(rest) == 1:
            attributes[name].append(rest[0])
        elif rest:
            relations[name].append(rest)
    targets = {fact[2] for fact in facts if len(fact) == 3}
    # An object that is only a relation's target is drawn there, and has no row.
    row_objects = {fact[0] for fact in facts if len(fact) > 1 or fact[0] not in targets}
    names = sorted(row_objects, key=lambda name: (-len(relations[name]), name))
    heights = [max(len(attributes[name]), len(relations[name]), 1) for name in names]
    heading = fill(title, 120, max_lines=4)
    row_count = max(sum(heights), 1)
    figure, axes = create_figure(
        PAGE_WIDTH, ROW_INCHES * (row_count + 1) + 0.13 * len(heading.splitlines())
    )
    axes.set(xlim=(0, 1), ylim=(row_count, 0), title=heading)
    axes.set_axis_off()

    def draw_node(x: float, y: float, text: str, colour: str) -> Text:
        style = {"boxstyle": "round,pad=0.35", "facecolor": "white", "edgecolor": colour}
        node: Text = axes.text(x, y, text, ha="center", va="center", bbox=style)
        return node

    def draw_edge(start: Text, end: Text, head: str = "-") -> None:
        line = {"arrowstyle": head, "color": GREY, "patchB": end.get_bbox_patch(), "linewidth": 0.6}
        axes.annotate("", end.get_position(), start.get_position(), arrowprops=line, zorder=1)

    for name, top, height in zip(names, np.cumsum([0, *heights]), heights, strict=False):
        middle = top + height / 2
        node = draw_node(0.34, middle, name, PALETTE[0])
        for row, attribute in enumerate(attributes[name]):
            y = middle + row - (len(attributes[name]) - 1) / 2
            draw_edge(node, draw_node(0.1, y, attribute, PALETTE[2]))
        for row, (relation, target) in enumerate(relations[name]):
            y = middle + row - (len(relations[name]) - 1) / 2
            link = draw_node(0.61, y, relation, PALETTE[1])
            draw_edge(node, link)
            draw_edge(link, draw_node(0.88, y, target, PALETTE[0]), "-|>")
    if not names:
        axes.text(0.5, 0.5, "No objects found", ha="center", va="center", color=GREY)
    return figure
