from io import BytesIO

import pytest

from capaudit.plots.scene_graph import draw_scene_graph


@pytest.mark.parametrize(
    ("facts", "labels"),
    [
        (
            [("goat",), ("goat", "$x^$"), ("goat", "on", "wall"), ("wall",), ("sky",)],
            ["$x^$", "goat", "on", "sky", "wall"],
        ),
        ([], ["No objects found"]),
    ],
)
def test_draw_scene_graph_renders_terms_verbatim(facts, labels):
    figure = draw_scene_graph(facts, "A title with $x^$")
    figure.savefig(BytesIO(), dpi=30)
    assert sorted(filter(None, (text.get_text() for text in figure.axes[0].texts))) == labels
