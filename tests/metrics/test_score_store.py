"""The score store, through `score_study`, the score stage and `verify`."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml

from capaudit.api.sources import open_study
from capaudit.api.study_scores import score_study
from capaudit.errors import InputError, UnavailableError
from capaudit.evaluation.protocol import Protocol
from capaudit.metrics import score_store
from capaudit.metrics.learned import embedding, encoder, ensemble
from capaudit.metrics.scene_graph import parser
from capaudit.metrics.score_store import STORED_METRICS
from capaudit.paper import verify
from capaudit.pipeline import score_stage, study_inputs

pytestmark = pytest.mark.slow


@pytest.fixture
def store_directory(tmp_path, monkeypatch):
    try:
        encoder.load_encoder()
        parser.get_parser_signature()
    except UnavailableError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(score_store, "get_packaged_path", tmp_path.joinpath)
    return tmp_path / "data/scores"


@pytest.fixture
def study(repository, store_directory):
    examples = repository / "examples"
    study = open_study(examples / "battles.csv", references=examples / "references.csv")
    return replace(study, name="thumb")


def score(study, metrics=STORED_METRICS, **keywords):
    return score_study(study, Protocol(), metrics, **keywords)


def assert_scores_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.table, expected.table, check_exact=True)
    assert replace(actual, table=None) == replace(expected, table=None)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*")}


def uninstall_encoder(monkeypatch):
    def load_encoder():
        raise UnavailableError("The encoder is not installed.")

    monkeypatch.setattr(embedding, "load_encoder", load_encoder)


def corrupt_scores(directory, rows):
    table = pd.read_parquet(directory / "thumb.parquet")
    table.loc[rows, "embedding"] += 0.001
    table.to_parquet(directory / "thumb.parquet")


def test_score_study_stored_equals_computed(study):
    metrics = ["facts.precision", "cider", *STORED_METRICS, "meteor", "facts.recall"]
    study.captions.loc[0, "caption"] = "Very."
    expected = score(study, metrics, update_store=True)
    assert any("SPICE is 0" in note for note in expected.notes)
    assert_scores_equal(score(study, metrics), expected)


def test_score_study_without_model_reads_store(study, monkeypatch):
    expected = score(study, "embedding", update_store=True)
    uninstall_encoder(monkeypatch)
    assert_scores_equal(score(study, "embedding"), expected)
    monkeypatch.setattr(score_store, "_hash_source", lambda: "edited")
    assert list(score(study, "embedding").left_out) == ["embedding"]


@pytest.mark.parametrize(
    ("table", "column"), [("captions", "caption"), ("references", "reference")]
)
def test_score_study_changed_text_is_computed(study, table, column):
    before = score(study, "embedding", update_store=True)
    getattr(study, table).loc[0, column] = "A purple submarine is parked in the desert."
    actual = score(study, "embedding")
    assert not actual.table.equals(before.table)
    assert actual.table.equals(score(replace(study, name="unstored"), "embedding").table)


def test_score_study_changed_code_is_computed(study, monkeypatch):
    before = score(study, "ensemble", update_store=True)
    monkeypatch.setattr(score_store, "_hash_source", lambda: "edited")
    monkeypatch.setitem(ensemble.WEIGHTS, "recall", 0.1)
    assert score(study, "ensemble").table["score"].sum() < before.table["score"].sum()


def test_update_is_deterministic_and_omits_texts_and_user_metrics(study, store_directory):
    def word_count(caption, references):
        return len(caption.split())

    score(study, ["embedding", "spice", "length", word_count], update_store=True)
    expected = read_files(store_directory)
    table = pd.read_parquet(store_directory / "thumb.parquet")
    assert dict(table.dtypes) == {"key": "uint64", "spice": "float64", "embedding": "float64"}
    assert list(json.loads(expected["thumb.json"])) == ["spice", "embedding"]
    shutil.rmtree(store_directory)
    score(study, "spice", update_store=True)
    score(study, "embedding", update_store=True)
    assert read_files(store_directory) == expected


def test_score_study_corrupt_file_raises(study, store_directory):
    score(study, "embedding", update_store=True)
    (store_directory / "thumb.parquet").write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match=r"thumb\.parquet or its JSON file is corrupt"):
        score(study, "embedding")


def test_score_stage_stores_only_public_studies(study, store_directory, examples, monkeypatch):
    root = store_directory.parents[1]
    for name in ("mine", "thumb"):
        shutil.copytree(examples, root / "data/raw" / name)
    monkeypatch.chdir(root)
    monkeypatch.setattr(study_inputs, "load_study", lambda name: study)
    Path("dvc.yaml").write_text("# capaudit stage")

    def run_stage(name, **config):
        params = {"metrics": ["embedding"], "studies": {name: config}}
        Path("params.yaml").write_text(yaml.safe_dump(params))
        score_stage.score_stage(name)
        return sorted(read_files(store_directory))

    assert run_stage("mine", votes="battles.csv", references="references.csv") == []
    assert run_stage("thumb", models=["plain", "terse"]) == []
    assert run_stage("thumb") == ["thumb.json", "thumb.parquet"]


@pytest.mark.parametrize(("mode", "rows"), [("all", 3), ("sample", slice(None))])
def test_verify_tampered_score_exits_1(
    study, store_directory, monkeypatch, capaudit_cli, mode, rows
):
    score(study, "embedding", update_store=True)
    monkeypatch.setattr(verify, "compare_with", lambda commit: [])
    monkeypatch.setattr(verify, "load_study", lambda name: study)
    capaudit_cli("verify", "--scores", mode, "--complete")
    corrupt_scores(store_directory, rows)
    assert "embedding differs" in capaudit_cli("verify", "--scores", mode, code=1).output


def test_verify_scores_without_model_counts_unchecked(study, monkeypatch):
    score(study, "embedding", update_store=True)
    monkeypatch.setattr(verify, "load_study", lambda name: study)
    uninstall_encoder(monkeypatch)
    (check,) = verify.verify_scores(sample=False)
    assert check.matched == check.differed == 0 < check.unchecked
