"""Run the commands on the files in `cases`, and check their results."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from capaudit.coco import Cider, PTBTokenizer

CASES = Path(__file__).with_name("cases")
# pycocoevalcap's scores of the clean twin of these cases.
BASELINE_SCORES = {"bleu4": 0.5629, "cider": 2.2379}
CLEAN_SCORES = {"bleu4": 0.7320, "cider": 4.0567}


@pytest.fixture
def run_case(capaudit_cli, tmp_path, monkeypatch):
    """Run a command in a copy of a case's directory, and return its JSON and its notes."""

    def run_case(case, command):
        monkeypatch.chdir(shutil.copytree(CASES / case, tmp_path / case, dirs_exist_ok=True))
        result = capaudit_cli(*command.split(), "--json")
        return json.loads(result.stdout), result.stderr

    return run_case


@pytest.mark.parametrize(
    ("case", "files", "note"),
    [
        ("repeated-rows", "dup.json refs.json", "rows repeat an earlier one"),
        ("numbered-caption-columns", "caps.json refs.csv", "'caption_3' as reference"),
        ("karpathy-json", "caps.json dataset.json", "'sentences' as reference"),
        ("one-item-list", "pred.json refs.json", ""),
        ("flickr-token-file", "caps.json token.txt", ""),
        ("flickr-token-file", "caps.json quoted.txt", "1 of 4 images have references but no"),
        ("special-tokens", "eos.json refs.json --option markup=strip", ""),
    ],
)
def test_score_layout_case_gives_baseline_scores(run_case, case, files, note):
    result, notes = run_case(case, f"score {files} --metrics bleu4,cider")
    assert result["corpus"] == pytest.approx(BASELINE_SCORES, abs=1e-4)
    assert note in notes


@pytest.mark.parametrize(
    ("case", "bleu", "note"),
    [
        ("row-id-join", 1, "'image_url' as image"),
        ("dropped-references", 1, "'dog.jpg', 'Dog'"),
        ("vowel-signs", 0, ""),
    ],
)
def test_score_ambiguous_ids_join_matching_references(run_case, case, bleu, note):
    result, notes = run_case(case, "score c.csv r.csv --metrics bleu1")
    assert result["corpus"]["bleu1"] == pytest.approx(bleu, abs=1e-6)
    assert note in notes


def test_score_uneven_coverage_uses_shared_images(run_case):
    result, notes = run_case("uneven-images", "score c.csv r.csv --metrics rouge-l")
    assert result["models"] == {"a": {"rouge-l": 1}, "b": {"rouge-l": 1}}
    assert result["images"] == {"a": 2, "b": 1}
    assert "'a' has 2, 'b' has 1" in notes


def test_score_control_token_is_scored_and_reported(run_case):
    result, notes = run_case("special-tokens", "score eos.json refs.json --metrics cider")
    assert result["corpus"]["cider"] == pytest.approx(1.32, abs=0.005)
    assert "<|im_end|>" in notes


@pytest.mark.parametrize("files", ["zc_gbk.csv zr_gbk.csv --encoding gbk", "zc.json zr.json"])
def test_score_chinese_is_independent_of_encoding(run_case, files):
    result, _ = run_case("gbk-chinese", f"score {files} --metrics cider")
    assert result["corpus"]["cider"] == pytest.approx(4.053, abs=1e-3)


@pytest.mark.parametrize("language", [0, 1])
def test_coco_cider_segmented_cjk_keeps_tokens(language):
    references, captions, expected = json.loads((CASES / "segmented-cjk.json").read_bytes())[
        language
    ]
    gts, res = (
        PTBTokenizer().tokenize(
            {key: [{"caption": t} for t in texts] for key, texts in side.items()}
        )
        for side in (references, captions)
    )
    assert Cider().compute_score(gts, res)[0] == pytest.approx(expected, abs=1e-4)


def test_rank_unmapped_probability_is_not_weight(run_case):
    result, notes = run_case("probability", "rank b.csv")
    assert result["models"][0]["model"] == "X"
    assert "probability column is not used" in notes
    weighted, _ = run_case("probability", "rank b.csv --column probability=probability")
    assert weighted["models"][0]["model"] == "Y"


def test_rank_question_ids_are_clusters(run_case):
    result, _ = run_case("question-id-clusters", "rank hard.jsonl")
    rate = result["models"][0]["win_rate"]
    assert (rate["low"], rate["high"]) == pytest.approx((0.40, 0.74), abs=0.03)
    assert "unit:question" in result["signature"]


def test_audit_reference_model_battles_are_dropped(run_case):
    command = "audit battles.csv --references references.csv --metrics bleu4"
    result, notes = run_case("leaked-human", command)
    assert result["metrics"]["bleu4"]["agreement"]["value"] == pytest.approx(0.528, abs=1e-3)
    assert sum(result["rows"]["dropped"].values()) == 36
    assert "'Human-written' are the references" in notes


@pytest.mark.parametrize(
    "columns",
    [
        "",
        "--column image=Input.image_url --column model_a=Input.model_a "
        "--column model_b=Input.model_b --column winner=Answer.choice",
    ],
)
def test_rank_mturk_export_gives_expected_win_rate(run_case, columns):
    result, _ = run_case("short-rows-mturk", f"rank mturk.csv {columns}")
    oak = result["models"][0]
    assert (oak["model"], oak["win_rate"]["value"]) == ("oak", pytest.approx(4.5 / 6))


def test_rank_numeric_preference_selects_side(run_case):
    oak = run_case("numeric-preference", "rank annotations.json")[0]["models"][0]
    assert (oak["model"], oak["win_rate"]["value"]) == ("oak", 0.75)


def test_rank_against_unnamed_column_is_model(run_case):
    result, _ = run_case("unnamed-index", "rank battles.csv --against board.csv")
    assert result["against"]["win_rate"]["spearman"]["value"] == pytest.approx(1)


def test_score_out_user_column_requires_force(examples, capaudit_cli, monkeypatch):
    monkeypatch.setenv("CAPAUDIT_CACHE", str(examples / "cache"))
    score = ("score", "captions.csv", "references.csv", "--metrics", "length", "--out")
    capaudit_cli(*score, "mine.csv")
    capaudit_cli(*score, "mine.csv")
    pd.read_csv("mine.csv").assign(mine=1).to_csv("mine.csv", index=False)
    assert "--force" in capaudit_cli(*score, "mine.csv", code=2).stderr
    assert "mine" in pd.read_csv("mine.csv")
    capaudit_cli(*score, "mine.csv", "--force")
    assert "mine" not in pd.read_csv("mine.csv")
    assert "is an input" in capaudit_cli(*score, "references.csv", "--force", code=2).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score captions.csv references.csv --parts", "give --out too"),
        ("score captions.csv references.csv --column reference=refrence", "'refrence'"),
        ("score captions.csv references.csv --column captoin=caption", "Cannot map 'captoin'"),
        ("score captions.csv references.csv --column winner=model", "no winner is read"),
        ("score captions.csv references.csv --column model=model --column model=image", "is one"),
        ("score captions.csv references.csv --option makrup=strip", "makrup"),
        ("score captions.csv references.csv --option markup=a --option markup=b", "more than one"),
        ("rank battles.csv --column tier=teir", "'teir'"),
        ("rank battles.csv --winner x=frist", "cannot mean 'frist'"),
        ("audit battles.csv --references references.csv --column reference=x", "'x'"),
    ],
)
def test_command_inapplicable_option_names_cause(examples, capaudit_cli, command, message):
    assert message in capaudit_cli(*command.split(), code=2).stderr


@pytest.mark.slow
def test_score_out_replaces_only_equal_scores(examples, capaudit_cli):
    score = ("score", "captions.csv", "references.csv", "--out", "old.csv", "--metrics")
    capaudit_cli(*score, "bleu1")
    old = pd.read_csv("old.csv")
    for edited in (old.assign(bleu1=old["bleu1"].round(3)), old.assign(caption="Mine."), old[:5]):
        edited.to_csv("old.csv", index=False)
        assert "--force" in capaudit_cli(*score, "bleu1", code=2).stderr
        assert Path("old.csv").read_text() == edited.to_csv(index=False, lineterminator="\n")
    old.assign(bleu1=old["bleu1"] * (1 + 1e-15)).to_csv("old.csv", index=False)
    capaudit_cli(*score, "bleu1,length")
    assert "length" in pd.read_csv("old.csv")


def test_score_unknown_model_column_warns(examples, capaudit_cli):
    pd.read_csv("captions.csv").rename(columns={"model": "run"}).to_csv("runs.csv", index=False)
    notes = capaudit_cli("score", "runs.csv", "--metrics", "length").stderr
    assert "12 images have several captions" in notes


@pytest.mark.parametrize(
    ("case", "arguments", "expected", "note"),
    [
        ("nfd", "c.csv r.csv", {"bleu1": 1}, ""),
        ("encodings", "c_cp1250.csv r_cp1250.csv --encoding cp1250", {"bleu1": 1}, ""),
        ("encodings", "c_cp1253.csv r_cp1253.csv --encoding cp1253", {"bleu1": 1}, ""),
        ("encodings", "c_big5.csv r_big5.csv --encoding big5", {"bleu1": 1}, ""),
        ("python-reprs", "bytes.csv r.csv", {"bleu1": 1}, ""),
        ("python-reprs", "dict.csv r.csv", {"bleu1": 1}, ""),
        ("python-reprs", "tuple.csv r.csv", {"bleu1": 1}, ""),
        ("python-reprs", "list2.csv r.csv", {"bleu1": 0.6065}, ""),
        ("python-reprs", "same.csv rt.csv", {"rouge-l": 1}, ""),
        ("label-studio-prefill", "caps.json export.json", CLEAN_SCORES, "pre-filled 'caption'"),
        ("timed-sentences", "caps.json refs.json", {"cider": 10}, "one paragraph"),
        (
            "flagged-references",
            "caps.json refs.json",
            CLEAN_SCORES,
            "dropped 3 (is_precanned is true)",
        ),
        (
            "flagged-references",
            "caps.json refs.json",
            CLEAN_SCORES,
            "dropped 1 (is_rejected is true)",
        ),
        ("failed-predictions", "run.xlsx", {}, "3 of 6 captions are one text, 'Failed to"),
        ("nested-records", "caps.json refs.json --column image=video_id", BASELINE_SCORES, ""),
        ("line-aligned-text", "hyp.txt ref1.txt", {"bleu4": 0.6774, "cider": 7.1017}, ""),
        (
            "empty-reference",
            "caps.json refs.json",
            {"bleu4": 0.7054, "cider": 3.9849},
            "dropped 1 (the image has only empty references)",
        ),
    ],
)
def test_score_case_gives_expected_scores(run_case, case, arguments, expected, note):
    result, notes = run_case(case, f"score {arguments} --metrics {','.join(expected) or 'length'}")
    assert {name: result["corpus"][name] for name in expected} == pytest.approx(expected, abs=1e-4)
    assert note in notes


@pytest.mark.parametrize(
    ("case", "arguments", "expected", "note"),
    [
        ("non-blind-votes", "battles.json", {"oak": 0.7, "elm": 0.3}, "anony is false"),
        ("argilla-responses", "export.json", {"oak": 0.8, "elm": 0.2}, ""),
        ("nested-sides", "votes.jsonl", {"oak": 0.8, "elm": 0.2}, "'answer1.name'"),
        ("winner-loser", "votes.csv", {"oak": 0.7, "elm": 0.5, "fir": 0.25}, ""),
        ("qualtrics-headers", "votes.csv --column winner=Q1", {"oak": 0.8, "elm": 0.2}, ""),
    ],
)
def test_rank_case_gives_expected_win_rates(run_case, case, arguments, expected, note):
    result, notes = run_case(case, f"rank {arguments}")
    actual = {row["model"]: row["win_rate"]["value"] for row in result["models"]}
    assert actual == pytest.approx(expected)
    assert note in notes


@pytest.mark.parametrize(
    ("case", "arguments", "tau_c", "row_count"),
    [
        ("rating-as-metric", "all.csv --scores all.csv --column rating=human_avg", 0.586, 40),
        (
            "list-of-ratings",
            "ratings.json --scores scores.csv --column rating=human_scores",
            0.557,
            80,
        ),
        ("list-of-ratings", "ratings.json --scores scores.csv", 0.557, 80),
    ],
)
def test_audit_case_gives_expected_correlation(run_case, case, arguments, tau_c, row_count):
    result, _ = run_case(case, f"audit {arguments} --metrics none")
    assert list(result["metrics"]) == ["mine"]
    assert result["metrics"]["mine"]["rating_tau_c"]["value"] == pytest.approx(tau_c, abs=5e-4)
    assert result["rows"]["used"] == row_count


def test_audit_bookkeeping_columns_are_skipped_and_named(run_case):
    result, notes = run_case("bookkeeping-columns", "audit t.csv --scores s.csv --metrics none")
    assert list(result["metrics"]) == ["mine"]
    assert "'seed' (a key), 'human_score' (a human rating)" in notes


def test_audit_nested_ratings_reads_each_rating(run_case):
    result, _ = run_case("nested-ratings", "audit ratings.json --metrics bleu1")
    assert result["rows"]["used"] == 6


def test_compare_where_selects_checkpoint(run_case):
    command = "compare c.csv --references r.csv --metrics rouge-l --where epoch=2"
    result, _ = run_case("compare-pools-checkpoints", command)
    assert result["models"]["x"]["rouge-l"]["value"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("case", "command", "message"),
    [
        ("encodings", "score c_cp1250.csv r_cp1250.csv", "line 2: not valid UTF-8"),
        ("encodings", "score c_cp1253.csv r_cp1253.csv", "--encoding"),
        ("encodings", "score c_big5.csv r_big5.csv", "--encoding"),
        ("encodings", "score c_big5.csv r_big5.csv --encoding big6", "not a known text encoding"),
        ("compare-carried-references", "compare a.csv b.csv", "references of image '1' differ"),
        ("compare-carried-references", "compare b.csv a.csv", "references of image '1' differ"),
        ("compare-pools-checkpoints", "compare c.csv --references r.csv", "differ in 'epoch'"),
        ("expanding-files", "score cq.xlsx r.csv", "1,048,576 rows and 95 columns"),
    ],
)
def test_command_invalid_case_names_cause(capaudit_cli, monkeypatch, case, command, message):
    monkeypatch.chdir(CASES / case)
    assert message in capaudit_cli(*command.split(), code=2).stderr
