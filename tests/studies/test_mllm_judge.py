"""The study's headline results, from the raw files with pandas and through the package."""

import numpy as np
import pandas as pd
import pytest

import capaudit
from capaudit.evaluation.protocol import Protocol

JUDGE_FILES = {
    "gemini-2.5-flash-imported": "gemini.csv",
    "llava-critic-imported": "llava-critic.csv",
    "phi-4-imported": "phi4.csv",
}
RATING_FILES = ["score_arxiv_done_v2", *(f"marker{index}_arxiv_score" for index in (1, 3, 4, 5))]
MODEL_NAMES = {"gpt4": "GPT-4V", "gemini": "Gemini", "cogvlm": "CogVLM", "llava": "LLaVA"}
# The battle count, agreement and mean absolute bias, in percent.
EXPECTED_RESULTS = {
    "gemini-2.5-flash-imported": (2418, 51.0, 2.0),
    "llava-critic-imported": (2639, 49.9, 1.6),
    "phi-4-imported": (2596, 44.2, 2.2),
    "word_count": (2642, 44.7, 14.7),
}


@pytest.fixture(scope="module")
def answers(public_file):
    tables = [
        pd.read_json(public_file(f"mllm-judge/{name}.jsonl"), lines=True) for name in RATING_FILES
    ]
    rows = pd.concat(table.rename(columns={"Human_answer": "human_answer"}) for table in tables)
    rows = rows.query("human_answer > 0 and score_id < 2264")
    answers = rows.drop_duplicates("score_id").set_index("score_id")
    answers["human"] = rows.groupby("score_id")["human_answer"].mean()
    answers["word_count"] = answers["answer"].str.split().str.len()
    for rater, name in JUDGE_FILES.items():
        scores = pd.read_csv(public_file(f"mllm-judge/{name}"), index_col="sample_id")
        answers[rater] = scores["parsed_score"].replace(-1, np.nan)
        answers[f"{rater} label"] = scores["gt_score"]
    return answers


@pytest.fixture(scope="module")
def outcomes(answers):
    """One row per side of each battle, with each rater's outcome for `model`."""
    pairs = answers.merge(answers, on="id", suffixes=("", "_b")).query("name != name_b")
    columns = {
        rater: (1 + np.sign(pairs[rater] - pairs[f"{rater}_b"])) / 2
        for rater in ["human", *EXPECTED_RESULTS]
    }
    return pd.DataFrame(columns).assign(model=pairs["name"].map(MODEL_NAMES))


@pytest.fixture(scope="module")
def audit_results(public_study):
    study = public_study("mllm-judge")
    # The built-in `length` also splits Chinese text, which some of the answers contain.
    scores = study.captions[["image", "model"]].assign(
        word_count=study.captions["caption"].str.split().str.len()
    )
    protocol = Protocol(ties="exact", rounds=20)
    report = capaudit.audit(study, scores=scores, metrics="none", protocol=protocol)
    return report.to_json()["metrics"]


def compute_results(outcomes, rater):
    rows = outcomes.dropna(subset=rater)
    bias = (rows[rater] - rows["human"]).groupby(rows["model"]).mean()
    return len(rows) // 2, (rows[rater] == rows["human"]).mean(), bias


@pytest.mark.parametrize("rater", JUDGE_FILES)
def test_judge_rows_align_with_ratings(answers, rater):
    assert (answers[f"{rater} label"] == answers["human"]).all()


@pytest.mark.parametrize("rater", EXPECTED_RESULTS)
def test_raw_files_give_expected_agreement_and_bias(outcomes, rater):
    battle_count, agreement, bias = compute_results(outcomes, rater)
    actual = (battle_count, round(100 * agreement, 1), round(100 * bias.abs().mean(), 1))
    assert actual == EXPECTED_RESULTS[rater]


def test_raw_files_give_expected_win_rates_and_length_bias(outcomes):
    win_rates = (100 * outcomes.groupby("model")["human"].mean()).round(1)
    assert win_rates.to_dict() == {"GPT-4V": 74.6, "Gemini": 49.4, "CogVLM": 41.0, "LLaVA": 35.2}
    *_, bias = compute_results(outcomes, "word_count")
    assert (100 * bias[["CogVLM", "LLaVA"]]).round(1).tolist() == [-27.4, 20.0]


@pytest.mark.slow
@pytest.mark.parametrize("rater", EXPECTED_RESULTS)
def test_audit_matches_pandas(outcomes, audit_results, rater):
    _, agreement, bias = compute_results(outcomes, rater)
    result = audit_results[rater]
    actual_bias = {model: estimate["value"] for model, estimate in result["bias"].items()}
    assert result["agreement"]["value"] == pytest.approx(agreement)
    assert actual_bias == pytest.approx(bias.to_dict())
    assert result["mean_abs_bias"]["value"] == pytest.approx(bias.abs().mean())


def test_questions_on_one_image_share_resampling_unit(public_study):
    study = public_study("mllm-judge")
    assert study.captions["image"].nunique() == 595
    assert study.ratings["unit"].nunique() == 498
    assert set(study.battles["unit"]) <= set(study.ratings["unit"])


def test_study_counts_every_dropped_row(public_study):
    study = public_study("mllm-judge")
    assert len(study.ratings) + sum(study.dropped_by_kind["ratings"].values()) == 3848
