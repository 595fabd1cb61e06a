import pandas as pd
import pytest

from capaudit.studies import published
from capaudit.studies.registry import load_study


def stack_sides(battles):
    """Return one row per side of each vote in `battles`."""
    outcomes = battles["winner"].map({"a": 1, "tie": 0.5, "b": 0})
    first = {"model": battles["model_a"], "opponent": battles["model_b"], "outcome": outcomes}
    second = {"model": battles["model_b"], "opponent": battles["model_a"], "outcome": 1 - outcomes}
    return pd.concat(map(pd.DataFrame, (first, second)))


def test_reconstructed_battles_match_published_matrices(tmp_path):
    study = load_study("caparena-published", tmp_path)
    pairs = stack_sides(study.battles).groupby(["model", "opponent"])["outcome"]
    rates = published.read_published_table("fig3_win_rates").set_index("model")
    assert pairs.size().to_dict() == published.read_battle_counts().stack().dropna().to_dict()
    assert pairs.mean().to_dict() == pytest.approx(rates.stack().dropna().to_dict(), abs=0.00501)
    assert study.battles["unit"].nunique() == 6522
    assert list(tmp_path.iterdir()) == []
