import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import capaudit
from capaudit.evaluation.protocol import Protocol

ESTIMATE = {"value", "low", "high"}
AUDIT_ARGUMENTS = ("audit", "battles.csv", "--references", "references.csv")


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from capaudit.cli import main; main(['--help'], standalone_mode=False);"
        "sys.exit(', '.join({'pandas', 'numpy', 'rich', 'yaml', 'flask'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def test_score_writes_each_caption_in_input_order(examples, capaudit_cli):
    shuffled = pd.read_csv("captions.csv").sample(frac=1, random_state=0)
    shuffled.to_csv("shuffled.csv", index=False)
    invocation = capaudit_cli(
        "score", "shuffled.csv", "references.csv", "--out", "out.csv", "--json"
    )
    result, written = json.loads(invocation.stdout), pd.read_csv("out.csv")
    assert set(result) == {"signature", "corpus", "models", "images"}
    assert list(written["caption"]) == list(shuffled["caption"])
    assert list(written["length"]) == [len(text.split()) for text in shuffled["caption"]]
    assert result["corpus"]["cider"] == pytest.approx(written["cider"].mean())


def test_audit_of_score_output_equals_built_in_metric(examples):
    scores = capaudit.score("captions.csv", "references.csv", metrics="meteor").table
    external_scores = scores.rename(columns={"meteor": "mine"}).assign(distance=-scores["meteor"])
    audit = capaudit.audit(
        "battles.csv",
        references="references.csv",
        scores=external_scores,
        lower_is_better="distance",
        metrics="meteor",
    )
    metrics = audit.to_json()["metrics"]
    for key in ("agreement", "spearman", "bias"):
        assert metrics["mine"][key] == metrics["distance"][key] == metrics["meteor"][key]


def test_audit_json_has_documented_shape(examples, capaudit_cli):
    result = json.loads(capaudit_cli(*AUDIT_ARGUMENTS, "--scores", "scores.csv", "--json").stdout)
    rows, mine = result["rows"], result["metrics"]["mine"]
    assert (
        rows["read"]
        == len(pd.read_csv("battles.csv"))
        == rows["used"] + sum(rows["dropped"].values())
    )
    for key in ("agreement", "spearman", "kendall", "mean_abs_bias"):
        assert set(mine[key]) == ESTIMATE
    assert all(
        set(entry) == ESTIMATE for entry in [*mine["tiers"].values(), *mine["bias"].values()]
    )
    assert {"favoured", "disfavoured"} <= set(mine)
    assert "rating_tau_c" not in mine


def test_audit_json_of_ratings_has_only_correlations(examples, capaudit_cli):
    invocation = capaudit_cli("audit", "ratings.csv", "--references", "references.csv", "--json")
    meteor = json.loads(invocation.stdout)["metrics"]["meteor"]
    assert {"rating_tau_b", "rating_tau_c", "rating_pearson"} <= set(meteor)
    assert "agreement" not in meteor


def test_audit_template_with_added_column_is_read_as_scores(examples, capaudit_cli):
    capaudit_cli(*AUDIT_ARGUMENTS, "--template", "template.csv")
    template = pd.read_csv("template.csv")
    assert {"image", "model", "caption", "reference_1"} <= set(template)
    template.assign(words=template["caption"].str.split().str.len()).to_csv(
        "scored.csv", index=False
    )
    invocation = capaudit_cli(
        *AUDIT_ARGUMENTS, "--scores", "scored.csv", "--metrics", "length", "--json"
    )
    metrics = json.loads(invocation.stdout)["metrics"]
    assert metrics["words"]["agreement"] == metrics["length"]["agreement"]


def test_score_loads_metric_function_from_file(examples, capaudit_cli):
    (examples / "mine.py").write_text(
        "def words(caption, references):\n    return len(caption.split())\n"
    )
    invocation = capaudit_cli(
        "score", "captions.csv", "references.csv", "--metrics", "length,mine.py:words", "--json"
    )
    corpus = json.loads(invocation.stdout)["corpus"]
    assert corpus["words"] == corpus["length"]


def test_rank_sorts_by_rating_and_correlates(examples, capaudit_cli):
    from scipy.stats import spearmanr

    result = json.loads(
        capaudit_cli("rank", "battles.csv", "--against", "benchmarks.csv", "--json").stdout
    )
    ratings = {entry["model"]: entry["rating"]["value"] for entry in result["models"]}
    assert list(ratings.values()) == sorted(ratings.values(), reverse=True)
    table = pd.read_csv("benchmarks.csv")
    expected = spearmanr(table["quiz"], table["model"].map(ratings)).statistic
    assert result["against"]["quiz"]["spearman"]["value"] == pytest.approx(expected)


def test_audit_constant_metric_reports_reason(examples, capaudit_cli):
    pd.read_csv("scores.csv").assign(mine=1).to_csv("flat.csv", index=False)
    stdout = capaudit_cli(
        "audit", "battles.csv", "--scores", "flat.csv", "--metrics", "none"
    ).stdout
    assert "it calls every battle a tie" in stdout.lower()
    assert "The rankings were not compared: it ranks all models alike" in stdout
    assert "nan" not in stdout.lower().split()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("audit", "thumbs"), "neither a file nor a study"),
        (("rank", "absent.csv"), "absent.csv"),
        (("rank", "ratings.csv"), "no battles"),
        (("rank", "battles.csv", "--protocol", "best"), "Unknown protocol"),
        (("score", "captions.csv", "references.csv", "--metrics", "blue4"), "bleu4"),
        (("score", "captions.csv", "--metrics", "cider"), "references"),
        (("score", "captions.csv", "references.csv", "--out", "captions.csv"), "is an input"),
        (("audit", "battles.csv", "--template", "battles.csv"), "is an input"),
        (("audit", "battles.csv", "--metrics", "none"), "no rater"),
        (("rank", "battles.csv", "--protocol-field", "tie=exact"), "field 'tie'; use one of"),
        (("rank", "battles.csv", "--protocol-field", "study_unit=row"), "field 'study_unit'"),
        (("rank", "battles.csv", "--protocol-field", "rounds=1.5"), "rounds is '1.5'"),
        (("rank", "battles.csv", "--protocol-field", "ties"), "NAME=VALUE"),
        (("rank", "battles.csv", "--models", "terse,verbose"), "no model 'verbose'"),
        (("audit", "battles.csv", "--protocol-field", "tier_count=0"), "tier_count is 0"),
        (("audit", "battles.csv", "--by", "topic"), "no column 'topic'"),
        (("fetch", "caparena"), "caparena"),
        (("init", "."), "not empty"),
    ],
)
def test_invalid_input_exits_2_without_modifying_files(examples, capaudit_cli, arguments, cause):
    before = {path: path.read_bytes() for path in examples.iterdir()}
    result = capaudit_cli(*arguments, code=2)
    assert cause in result.stderr
    assert result.stdout == ""
    assert {path: path.read_bytes() for path in examples.iterdir()} == before


def test_rank_on_non_unicode_terminal_escapes_names(examples):
    votes = (examples / "battles.csv").read_text("utf-8").replace("wordy", "模型")
    (examples / "votes.csv").write_text(votes, "utf-8")
    stdout = subprocess.check_output(
        [sys.executable, "-m", "capaudit", "rank", "votes.csv"],
        env={**os.environ, "PYTHONIOENCODING": "cp1252"},
    )
    assert rb"\u6a21\u578b" in stdout


def test_audit_template_refuses_to_overwrite_scores(examples, capaudit_cli):
    for _ in range(2):
        capaudit_cli(*AUDIT_ARGUMENTS, "--template", "mine.csv")
    pd.read_csv("mine.csv").assign(mine=1.0).to_csv("mine.csv", index=False)
    assert "--force" in capaudit_cli(*AUDIT_ARGUMENTS, "--template", "mine.csv", code=2).stderr
    assert "mine" in pd.read_csv("mine.csv")


def test_audit_verdicts_equal_to_votes_are_reported(examples, capaudit_cli):
    pd.read_csv("battles.csv").assign(verdict="a").to_csv("judge.csv", index=False)
    audit = ("audit", "battles.csv", "--metrics", "none", "--verdicts")
    assert "'winner', 'verdict'" in capaudit_cli(*audit, "judge.csv", code=2).stderr
    assert "equals every human vote" in capaudit_cli(*audit, "battles.csv").stderr


def test_audit_column_mapping_applies_to_verdicts(examples):
    votes = pd.read_csv("battles.csv").rename(columns={"model_a": "m1", "model_b": "m2"})
    columns = {"model_a": "m1", "model_b": "m2"}
    result = capaudit.audit(
        votes, verdicts=votes.assign(winner="a"), metrics="none", columns=columns
    )
    agreement = result.to_json()["metrics"]["judge"]["agreement"]["value"]
    assert agreement == pytest.approx((votes["winner"] == "a").mean())


def test_audit_disconnected_models_writes_report(examples):
    votes = pd.read_csv("battles.csv")
    side = votes[["model_a", "model_b"]].isin(["terse", "plain"])
    disconnected = votes[side["model_a"] == side["model_b"]]
    page = capaudit.audit(disconnected, scores="scores.csv", metrics="none").save("report")
    assert "never meet" in page.read_text("utf-8")


def test_score_by_model_equals_separate_runs(examples):
    captions = pd.read_csv("captions.csv")
    models = capaudit.score(captions, "references.csv").models
    assert set(models) == set(captions["model"])
    for model, model_captions in captions.groupby("model"):
        assert models[model] == pytest.approx(
            capaudit.score(model_captions, "references.csv").corpus
        )


def test_score_metric_file_import_error_names_file(examples, capaudit_cli):
    (examples / "bad.py").write_text("import not_installed")
    stderr = capaudit_cli("score", "captions.csv", "--metrics", "bad.py:mine", code=2).stderr
    assert "bad.py failed to load: ModuleNotFoundError" in stderr


def test_rank_protocol_fields_are_typed(examples, capaudit_cli):
    fields = ["rounds=20", "prior=0.5", "ties=exact", "tier_count=3", "human_order=terse, plain"]
    arguments = [f"--protocol-field={field}" for field in [*fields, "golden=fixed"]]
    actual = json.loads(capaudit_cli("rank", "battles.csv", *arguments, "--json").stdout)
    protocol = Protocol(
        rounds=20,
        prior=0.5,
        ties="exact",
        tier_count=3,
        human_order=("terse", "plain"),
        golden="fixed",
    )
    assert actual == capaudit.rank("battles.csv", protocol=protocol).to_json()
    assert actual["signature"].endswith("|tiers:3")
    assert "tiers" not in Protocol().signature


@pytest.mark.parametrize("stated_tiers", [{}, {"tier": "easy"}], ids=["computed", "stated"])
def test_audit_tier_count_splits_model_pairs_evenly(examples, stated_tiers):
    votes = pd.read_csv("battles.csv").assign(**stated_tiers)
    fields = {"tier_count": 3, "rounds": 20}
    audit = capaudit.audit(votes, scores="scores.csv", metrics="none", protocol_fields=fields)
    rows = audit.agreement.query("statistic == 'agreement'")
    # Each of the six pairs of models has 12 votes.
    assert dict(zip(rows["tier"], rows["n"], strict=True)) == {"all": 72, "1": 24, "2": 24, "3": 24}
