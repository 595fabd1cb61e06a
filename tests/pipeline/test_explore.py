"""The notebooks' parameters, through `capaudit.notebook` and through papermill."""

import json
import shutil
from pathlib import Path

import pandas as pd
import papermill
import pytest
import yaml
from matplotlib.figure import Figure

import capaudit
from capaudit import notebook
from capaudit.errors import InputError, NotTestedError
from capaudit.evaluation.protocol import Protocol
from capaudit.pipeline.score_stage import score_stage
from capaudit.plots import plot_result

FILES = {"references": "data/raw/mine/references.csv"}
BATTLES = "data/raw/mine/battles.csv"
METRICS = ["length", "rouge-l"]


def configure_study(**settings):
    study = {"votes": "battles.csv", "references": "references.csv", **settings}
    params = {"rounds": 50, "metrics": METRICS, "studies": {"mine": study}}
    Path("params.yaml").write_text(yaml.safe_dump(params))
    score_stage("mine")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, repository):
    shutil.copy(repository / "dvc.yaml", tmp_path)
    shutil.copytree(repository / "examples", tmp_path / "data/raw/mine")
    monkeypatch.chdir(tmp_path)
    battles = pd.read_csv(BATTLES)
    battles.assign(half=battles.index % 2).to_csv(BATTLES, index=False)
    verdicts = battles.drop(columns="annotator", errors="ignore").assign(winner="a")
    verdicts.drop_duplicates().to_csv("first.csv", index=False)
    configure_study()
    return tmp_path


def list_models():
    return sorted(pd.read_csv(BATTLES)["model_a"].unique())


def run_public_audit(**options):
    return capaudit.audit(
        BATTLES, **FILES, metrics=METRICS, protocol=Protocol(rounds=50), **options
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "length"},
        {"by": "half"},
        {"protocol_fields": {"ties": "exact", "tier_count": 3}},
        {"scores": "data/raw/mine/scores.csv"},
        {"verdicts": "first.csv"},
    ],
    ids=str,
)
def test_load_audit_option_matches_public_audit(options):
    actual, expected = notebook.load_audit("mine", **options), run_public_audit(**options)
    assert type(actual) is type(expected)
    assert actual.protocol == expected.protocol
    pd.testing.assert_frame_equal(actual.agreement, expected.agreement)
    if "by" in options:
        pd.testing.assert_frame_equal(actual.groups, expected.groups)


def test_load_audit_models_keeps_selected_battles():
    models = list_models()[:2]
    audit = notebook.load_audit("mine", models=models)
    assert list(audit.outcomes.models) == models
    pd.testing.assert_frame_equal(audit.agreement, run_public_audit(models=models).agreement)


def test_load_audit_applies_params_settings():
    settings = {"by": "length", "where": {"half": 0}, "protocol_fields": {"ties": "exact"}}
    configure_study(**settings)
    pd.testing.assert_frame_equal(
        notebook.load_audit("mine").groups, run_public_audit(**settings).groups
    )


def test_run_analysis_without_data_returns_reason_and_saves_nothing(project):
    audit = notebook.load_audit("mine")
    result = notebook.run_analysis(audit, "ratings")
    notebook.save_results(project / "out", ratings=result)
    assert "no ratings" in result.finding
    assert not (project / "out").exists()
    notebook.require_any(audit, "ratings", "bias")
    with pytest.raises(NotTestedError, match="no ratings"):
        notebook.require_any(audit, "ratings", "model_scores")


def test_plot_result_restyles_notebook_heatmap():
    axes = Figure().subplots()
    result = notebook.run_analysis(notebook.load_audit("mine"), "bias")
    plot_result(result, "bias", ax=axes, cmap="PuOr")
    assert axes.collections[0].get_cmap().name == "PuOr"


def test_get_output_directory_differs_between_studies(project):
    studies = ["thumb", "hat", "a/votes.csv", "b/votes.csv"]
    directories = {notebook.get_output_directory(None, study) for study in studies}
    assert len(directories) == len(studies)
    assert {directory.parent for directory in directories} == {project / "scratch"}


def test_select_name_prefers_metric_and_rejects_unknown():
    assert notebook.select_name(None, ["length", "judge"]) == "judge"
    assert notebook.select_name(None, ["bleu1", "cider"]) == "cider"
    with pytest.raises(InputError, match="Choose from length"):
        notebook.select_name("cidre", ["length"])


@pytest.mark.slow
def test_papermill_parameters_reach_saved_results(project, repository):
    parameters = {
        "study": "mine",
        "scores": "data/raw/mine/scores.csv",
        "by": "half",
        "protocol_fields": {"ties": "exact"},
    }
    source = repository / "notebooks/study/02_agreement.ipynb"
    papermill.execute_notebook(source, None, parameters, progress_bar=False)
    record = json.loads((project / "scratch/mine/groups/record.json").read_text())
    assert "ties:exact" in record["signature"]
    assert record["metadata"]["own"]


@pytest.mark.slow
def test_papermill_unknown_parameter_raises(repository):
    source = repository / "notebooks/study/07_summary.ipynb"
    with pytest.raises(papermill.PapermillExecutionError, match="no parameter 'stduy'"):
        papermill.execute_notebook(source, None, {"stduy": "mine"}, progress_bar=False)
