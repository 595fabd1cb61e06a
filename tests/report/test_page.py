import re

import pandas as pd

from capaudit.plots.heatmap import plot_heatmap
from capaudit.report.numbers import WHOLE
from capaudit.report.page import PAGE_NAME, AuditPage
from capaudit.report.result import Result
from capaudit.report.specs import FigureSpec


def test_cases_show_human_choice_first_with_scores_and_references():
    battles = pd.DataFrame(
        {
            "image": ["1", "2"],
            "model_a": "p",
            "model_b": "q",
            "caption_a": "a cat",
            "caption_b": "a dog",
            "people": ["a", "b"],
            "score_a": [0.25, 0.75],
            "score_b": [0.5, 0.0],
            "references": [("<b>one</b>", "two"), ()],
        }
    )
    results = {"Question?": Result("Finding.", cases={"metric": battles})}
    page = dict(AuditPage("Title", results, {}, [], {}).export_files())[PAGE_NAME]
    assert re.findall(r"<b>(\w+) chose (\w)</b> <small>score (.*?)<", page) == [
        ("Humans", "p", "0.25"),
        ("It", "q", "0.5"),
        ("Humans", "q", "0"),
        ("It", "p", "0.75"),
    ]
    assert "<li>&lt;b&gt;one&lt;/b&gt;</li>" in page


def test_tall_heatmap_has_headings_above_cells():
    table = pd.DataFrame({"model": range(59), "part": "heading", "value": range(59)})
    spec = FigureSpec(
        "Title", plot=lambda rows: plot_heatmap(rows, "model", "part", "Legend", WHOLE)
    )
    result = Result("Finding.", {"grid": table}, {"grid": spec})
    list(AuditPage("Title", {"Question?": result}, {}, [], {}).export_files())
    axes = result.figure("grid").axes[0]
    [label] = axes.get_xticklabels()
    assert label.get_text() == "heading"
    assert label.get_window_extent().y0 > axes.get_window_extent().y1 - 1
