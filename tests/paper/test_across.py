"""The cross-study tables, against the tracked tables of each study."""

import pandas as pd
import pytest

from capaudit.analyses.general.across import MAIN_STUDIES, analyse_across
from capaudit.report.stored import ResultStore


@pytest.fixture(scope="module")
def result(repository):
    return analyse_across(ResultStore(repository))


@pytest.mark.parametrize("study", MAIN_STUDIES)
def test_overview_counts_equal_study_rows(result, repository, study):
    overview = result["overview"].query("study == @study").dropna(subset="value")
    directory = repository / "figures" / study / "bias"
    reversals = pd.read_csv(directory / "reversals.csv")
    named = pd.read_csv(directory / "favouritism.csv").query(
        "status in ['favoured', 'disfavoured']"
    )
    for statistic, rows in (("reversals", reversals), ("named", named)):
        actual = overview[overview["statistic"] == statistic].set_index("rater")["value"]
        expected = rows["rater"].value_counts().reindex(actual.index, fill_value=0)
        assert len(actual) >= 3
        assert actual.to_dict() == expected.to_dict()


def test_overview_few_clusters_have_no_interval(result):
    agreement = result["overview"].query("statistic == 'agreement'")
    assert agreement["low"].isna().equals(agreement["study"] == "llmfao")


def test_main_estimates_flag_seen_studies_under_one_label(result):
    table = result["across"]
    assert (table.groupby("rater")["label"].nunique() == 1).all()
    is_seen = table.groupby(["study", "rater"])["seen"].all()
    assert is_seen["factvc", "ensemble"]
    assert not is_seen["factvc", "embedding"]


def test_mean_scores_golden_rates_equal_bias_figure(result):
    keys = ["study", "model"]
    actual = result["overview_scores"].query("rater == 'golden'").set_index(keys)["value"]
    expected = result["overview_bias"].groupby(keys)["golden"].median()
    assert actual.to_dict() == pytest.approx(expected.to_dict())
    assert actual["thumb"].is_monotonic_decreasing


def test_main_estimates_length_has_better_direction(result, repository):
    table = result["across"]
    assert "shorter" not in set(table["rater"])
    actual = table.query("rater == 'length' and study == 'factvc' and part == 'votes'")
    agreement = ResultStore(repository).read_table("factvc", "agreement")
    expected = agreement.query("rater == 'shorter' and statistic == 'agreement' and tier == 'all'")
    assert actual["value"].item() == expected["value"].item()


@pytest.mark.slow
def test_bias_figure_panels_share_rows_and_scale(result):
    panels = result.figure("overview_bias").axes[: 2 * len(MAIN_STUDIES)]
    meshes = [axes.collections[0] for axes in panels]
    assert len({mesh.get_clim() for mesh in meshes}) == 1
    bias = result["overview_bias"].query("study == 'thumb' and statistic == 'bias'")
    expected = bias.query("rater == 'cider' and model == 'Human'")["value"].item()
    row = [label.get_text() for label in panels[-2].get_yticklabels()].index("CIDEr-D")
    assert meshes[-2].get_array()[row, 0] == pytest.approx(100 * expected)
    assert meshes[-1].get_array().shape == meshes[-2].get_array().shape


def test_analyse_across_without_studies_has_no_figure(tmp_path):
    assert not analyse_across(ResultStore(tmp_path)).visible_specs
