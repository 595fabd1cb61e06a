"""LLMFAO (Ustalov 2023): crowd votes and GPT verdicts on 59 language models' answers."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import build_rater_labels, format_rater_name
from capaudit.study import Study
from capaudit.tables.build import build_study

JUDGE_FILES = {"GPT-4": "gpt4-crowd-comparisons.csv", "GPT-3": "gpt3-crowd-comparisons.csv"}
WINNER_LABELS = {"left": "a", "right": "b", "tie": "tie"}


def build_llmfao(directory: Path) -> Study:
    """Build the study in `directory`, with prompts as `image` and answers as `caption`."""
    answers = pd.read_json(directory / "results.jsonl", lines=True).set_index(["prompt", "name"])
    votes = pd.read_csv(directory / "crowd-comparisons.csv")

    def get_answer_column(column: str, side: str) -> pd.Series:
        return votes.join(answers[column], on=["prompt", side])[column]

    battles = {
        "image": get_answer_column("slug", "left"),
        "model_a": votes["left"],
        "model_b": votes["right"],
        "caption_a": get_answer_column("result", "left"),
        "caption_b": get_answer_column("result", "right"),
        "winner": votes["winner"].map(WINNER_LABELS),
        "annotator": votes["worker"].astype(str),
    }
    study = build_study(
        "llmfao",
        battles=pd.DataFrame(battles),
        title="LLMFAO",
        credit="Ustalov 2023 (CC BY 4.0)",
        unit="prompt",
        labels=build_rater_labels(JUDGE_FILES),
        notes=(
            "These are language models' answers to prompts, not captions, and have no references. "
            "Votes on empty answers are kept.",
            "An answer recurs in many battles of its prompt, so intervals resample the 13 prompts. "
            "These are too few for significance tests.",
        ),
    )
    battle_by_pair = dict(zip(votes["id"].astype(str), study.battles["battle"], strict=True))
    verdicts = pd.concat(
        pd.read_csv(directory / file, dtype={"id": str}).assign(rater=format_rater_name(title))
        for title, file in JUDGE_FILES.items()
    ).reset_index()
    verdicts = verdicts.assign(
        battle=verdicts["id"].map(battle_by_pair), winner=verdicts["winner"].map(WINNER_LABELS)
    )
    return replace(study, verdicts=verdicts[["battle", "rater", "winner"]])
