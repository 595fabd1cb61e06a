"""A new project, with a user's own study, under real DVC and papermill."""

import json
import os
import py_compile
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

import capaudit
from capaudit.analyses import agreement
from capaudit.errors import InputError, UnavailableError
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics import scoring
from capaudit.metrics.score_store import ScoreStore
from capaudit.pipeline import prepare
from capaudit.pipeline.explore import load_audit
from capaudit.pipeline.init import create_project
from capaudit.pipeline.notebook import Job, run_general_stage, run_notebooks, run_study_stage
from capaudit.pipeline.score_stage import score_stage
from capaudit.studies.registry import load_study

pytestmark = pytest.mark.slow

STUDY_CONFIG = {"votes": "battles.csv", "references": "references.csv", "scores": ["scores.csv"]}


def write_params(**params):
    overrides = {
        "rounds": 50,
        "metrics": ["length", "rouge-l"],
        "studies": {"mine": STUDY_CONFIG},
    } | params
    defaults = yaml.safe_load(Path("params.yaml").read_text())
    Path("params.yaml").write_text(yaml.safe_dump(defaults | overrides))


@pytest.fixture
def project(tmp_path, monkeypatch):
    directory = tmp_path / "my project"
    create_project(directory)
    monkeypatch.chdir(directory)
    write_params()
    return directory


def run_repro(target):
    """Return the names of the stages that ran, and DVC's stderr."""
    environment = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # No model is needed, so none is to be downloaded.
    environment["HF_HUB_OFFLINE"] = "1"
    process = subprocess.run(
        ["dvc", "repro", target], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return re.findall("Running stage '(.+?)'", process.stdout), process.stderr


def test_repro_reruns_only_changed_stages(project, repository):
    _, stderr = run_repro("analyse@mine")
    assert "put battles.csv in data/raw/mine/" in stderr
    assert run_repro("analyse@mine")[0] == []

    shutil.copytree(repository / "examples", "data/raw/mine", dirs_exist_ok=True)
    assert run_repro("analyse@mine")[0] == ["score@mine", "analyse@mine"]
    direct = capaudit.audit(
        "data/raw/mine/battles.csv",
        references="data/raw/mine/references.csv",
        scores="data/raw/mine/scores.csv",
        metrics="length,rouge-l",
        protocol=Protocol(rounds=50),
    )
    assert not Path("figures/mine/ratings").exists()
    stored = pd.read_csv("figures/mine/bias/bias.csv")
    for column in ("value", "low", "high"):
        assert list(stored[column]) == pytest.approx(list(direct.bias[column]), abs=1e-6)

    def read_outputs():
        return {
            path: path.read_bytes()
            for path in [*Path().glob("figures/*/*/*"), *Path().glob("build/*/*/*.ipynb")]
        }

    before = read_outputs()
    # New byte code in the installed package is no change.
    py_compile.compile(scoring.__file__, optimize=2)
    with Path("notebooks/study/05_bias.ipynb").open("a") as notebook:
        notebook.write("\n")
    assert run_repro("analyse@mine")[0] == ["analyse@mine"]
    assert read_outputs() == before

    write_params(seed=1)
    assert run_repro("analyse@mine")[0] == ["analyse@mine"]
    assert read_outputs() != before


def test_study_stage_missing_study_keeps_results(project):
    tracked = project / "figures/mine/bias/bias.csv"
    tracked.parent.mkdir(parents=True)
    tracked.write_text("tracked")
    assert "Skipping the study mine" in score_stage("mine")[-1]
    run_study_stage("mine", ["bias"])
    assert tracked.read_text() == "tracked"


def test_score_stage_strict_missing_study_raises(project):
    write_params(strict=True)
    with pytest.raises(UnavailableError, match=r"battles\.csv"):
        score_stage("mine")


def test_run_notebooks_failure_keeps_results(project):
    output = project / "figures/mine/bias"
    output.mkdir(parents=True)
    (output / "bias.csv").write_text("tracked")
    notebook, executed = project / "notebooks/study/05_bias.ipynb", project / "build/bias.ipynb"
    with pytest.raises(InputError, match="no parameter 'stduy'"):
        run_notebooks([Job(notebook, {"stduy": "mine"}, output.parent, executed)])
    with pytest.raises(InputError, match=r"put battles\.csv"):
        run_notebooks([Job(notebook, {"study": "mine"}, output.parent, executed)])
    assert (output / "bias.csv").read_text() == "tracked"


def test_notebook_on_user_file_writes_to_scratch(project):
    import papermill

    parameters = {
        "study": "../../examples/battles.csv",
        "references": "../../examples/references.csv",
    }
    papermill.execute_notebook(
        "notebooks/study/02_agreement.ipynb",
        None,
        parameters,
        cwd="notebooks/study",
        progress_bar=False,
    )
    assert list(project.glob("scratch/battles-*/agreement/agreement.png"))
    assert not (project / "figures").exists()


def test_general_stage_runs_tutorial(project, repository):
    shutil.copytree(repository / "notebooks/general", "notebooks/general")
    run_general_stage(["tutorial"])
    report = json.loads((project / "build/tutorial/audit.json").read_text())
    assert set(report["metrics"]) == {"length_gap", "rouge-l"}


def test_load_audit_partial_scores_equals_audit(project):
    study = load_study("controlled")
    (project / "data/raw/controlled").mkdir(parents=True)
    partial_scores = study.captions.head(100)[["image", "model", "caption"]].assign(mine=range(100))
    partial_scores.to_csv("data/raw/controlled/mine.csv", index=False)
    write_params(studies={"controlled": {"scores": ["mine.csv"]}}, metrics=["length"])
    score_stage("controlled")
    from_pipeline = load_audit("controlled")
    direct = capaudit.audit(
        "controlled", scores=partial_scores, metrics="length", protocol=from_pipeline.protocol
    )
    assert from_pipeline.signature == direct.signature
    assert from_pipeline.rows.used == direct.rows.used == len(study.battles)
    for name in ("agreement", "agreement_tests"):
        pd.testing.assert_frame_equal(
            *(agreement.analyse(audit)[name] for audit in (from_pipeline, direct))
        )


def test_load_audit_changed_captions_rescores(project):
    shutil.copytree("examples", "data/raw/mine")
    score_stage("mine")
    assert list(load_audit("mine").computed.labels) == ["length", "rouge-l"]
    battles = Path("data/raw/mine/battles.csv")
    battles.write_text(battles.read_text().replace("Boats in the water.", "Boats."))
    assert "cider" in load_audit("mine").computed.labels


def test_run_notebooks_merges_stream_outputs(project):
    cell = nbformat.v4.new_code_cell("print('a', end='', flush=True)\nprint('b')")
    parameters = nbformat.v4.new_code_cell("output = None", metadata={"tags": ["parameters"]})
    source, executed = project / "print.ipynb", project / "build" / "print.ipynb"
    notebook = nbformat.read("notebooks/study/05_bias.ipynb", as_version=4)
    notebook.cells = [parameters, cell]
    nbformat.write(notebook, source)
    run_notebooks([Job(source, {}, project / "out", executed)])
    outputs = nbformat.read(executed, as_version=4).cells[-1].outputs
    assert [output.text for output in outputs] == ["ab\n"]


def test_lay_out_creates_lean_project(tmp_path):
    create_project(tmp_path)
    stages = yaml.safe_load((tmp_path / "dvc.yaml").read_text())["stages"]
    assert list(stages) == ["prepare", "score", "analyse", "paper"]
    assert list(yaml.safe_load((tmp_path / "params.yaml").read_text())["studies"]) == ["my-study"]
    assert [path.name for path in (tmp_path / "notebooks").iterdir()] == ["study"]
    assert (tmp_path / "README.md").is_file()


def test_repro_changed_metric_rescores_all_studies(project):
    studies = {"mine": STUDY_CONFIG, "other": STUDY_CONFIG}
    write_params(metrics=["length", "metrics/example.py:word_f1"], studies=studies)
    for name in studies:
        shutil.copytree("examples", f"data/raw/{name}")

    def read_scores():
        tables = [pd.read_parquet(f"data/derived/{name}/scores.parquet") for name in studies]
        return pd.concat(tables).query("rater == 'word_f1'")["score"]

    run_repro("score")
    before = read_scores()
    assert before.max() > 0
    source = Path("metrics/example.py")
    source.write_text(source.read_text().replace("return 2 *", "return 4 *"))
    assert run_repro("score")[0] == ["score@mine", "score@other"]
    assert list(read_scores()) == list(2 * before)


def test_score_stage_loads_metric_from_study_directory(project):
    shutil.copytree("examples", "data/raw/mine")
    shutil.copy("metrics/example.py", "data/raw/mine")
    write_params(studies={"mine": STUDY_CONFIG | {"metrics": ["example.py:word_f1"]}})
    score_stage("mine")
    assert load_audit("mine").computed.own == ("word_f1",)


def test_load_audit_top_level_metric_follows_lower_is_better(project):
    shutil.copytree("examples", "data/raw/mine")
    metrics = ["length", "metrics/example.py:word_f1"]

    def get_outcomes(**options):
        return load_audit("mine", **options).outcomes.get_column("word_f1")

    write_params(metrics=metrics)
    expected = list(1 - get_outcomes())
    score_stage("mine")
    assert list(get_outcomes(lower_is_better="word_f1")) == expected
    write_params(metrics=metrics, studies={"mine": STUDY_CONFIG | {"lower_is_better": "word_f1"}})
    score_stage("mine")
    assert list(get_outcomes()) == expected


@pytest.mark.parametrize(("metric", "expected"), [("cider", []), ("facts.precision", ["missing"])])
def test_prepare_project_fetches_only_models_in_use(project, monkeypatch, metric, expected):
    monkeypatch.setattr(prepare, "_fetch_models", lambda: ({}, ["missing"]))
    write_params(metrics=[metric, "metrics/example.py:word_f1"])
    assert prepare.prepare_project() == expected
    assert {path.name for path in Path("data/raw").glob("*/")} == {"mine", "my-study"}


def test_score_stage_unwatched_metric_file_raises(project):
    shutil.copytree("examples", "data/raw/mine")
    shutil.copy("metrics/example.py", ".")
    write_params(metrics=["example.py:word_f1"])
    with pytest.raises(InputError, match=r"a change to example\.py would not rescore"):
        score_stage("mine")


def test_score_stage_outside_clone_never_updates_store(project, monkeypatch):
    updates = []
    monkeypatch.setattr(ScoreStore, "update", lambda self, scores: updates.append(scores))
    write_params(metrics=["embedding"], studies={"controlled": {}})
    score_stage("controlled")
    assert updates == []
