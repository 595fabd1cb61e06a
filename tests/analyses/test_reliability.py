import numpy as np
import pandas as pd

from capaudit.analyses.reliability import estimate_reliability, label_spans, plot_reliability


def test_label_spans_matches_overlaps_within_caption():
    statements = pd.DataFrame(
        {"image": list("aaab"), "start": [0, 5, 9, 0], "end": [4, 9, 12, 9], "risk": [1, 2, 3, 4]}
    )
    spans = pd.DataFrame({"image": ["a", "b"], "start": [3, 9], "end": [9, 12]})
    statements, spans = label_spans(statements, spans, ["image"])
    assert statements["is_marked"].tolist() == [True, True, False, False]
    assert spans["risk"].tolist() == [2, 0]


def test_estimate_reliability_recovers_simulated_miscalibration():
    generator = np.random.default_rng(0)
    risks = generator.random(20_000)
    is_marked = generator.random(len(risks)) < risks / 2
    statements = pd.DataFrame({"image": np.arange(20_000) % 100, "risk": risks})
    table = estimate_reliability(statements.assign(is_marked=is_marked), rounds=200)
    assert table["n"].sum() == len(risks)
    assert np.allclose(table["value"], table["risk"] / 2, atol=0.03)
    assert (table["high"] < table["risk"]).all()
    line = plot_reliability(table, color="red").containers[0][0]
    assert line.get_color() == "red"
    assert np.array_equal(line.get_ydata(), table["value"])
