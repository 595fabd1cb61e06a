"""MLLM-as-a-Judge (Chen et al. 2024): rated answers, with judges' scores by Kumar et al. 2026."""

from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import add_imported_scores, derive_battles
from capaudit.study import Study
from capaudit.tables.build import build_study

RATING_FILES = (
    "score_arxiv_done_v2.jsonl",
    *(f"marker{annotator}_arxiv_score.jsonl" for annotator in (1, 3, 4, 5)),
)
JUDGE_FILES = {
    "Gemini-2.5-Flash": "gemini.csv",
    "LLaVA-Critic": "llava-critic.csv",
    "Phi-4": "phi4.csv",
}
MODEL_NAMES = {"gpt4": "GPT-4V", "gemini": "Gemini", "llava": "LLaVA", "cogvlm": "CogVLM"}
# The judges' `sample_id` equals the ratings' `score_id` only below this value.
ALIGNED_ID_LIMIT = 2264
MISSING_RATING = 0
FAILED_SCORE = -1


def build_mllm_judge(directory: Path) -> Study:
    """Build ratings, their battles and three judges' scores from `directory`.

    `image` identifies the question and `caption` is the answer. Some images have two questions,
    so the resampling unit is the image file.
    """
    answers, dropped = _read_answers(directory)
    ratings = answers[["image", "unit", "model", "caption", "rating"]]
    battles = derive_battles(ratings)
    file_by_question = dict(zip(ratings["image"], ratings["unit"], strict=True))
    battles["unit"] = battles["image"].map(file_by_question)
    study = build_study(
        "mllm-judge",
        ratings=ratings.reset_index(drop=True),
        battles=battles,
        title="MLLM-as-a-Judge",
        credit="Chen et al. 2024; judges' scores by Kumar et al. 2026 (MIT)",
        statistics={"overall": "pearson"},
        dropped_by_kind={"ratings": dropped},
        notes=(
            "These are four vision-language models' answers to questions about images, not "
            "captions, and have no references. Annotators rated each from 1 to 5.",
            "Every two answers to a question form a battle, won by the higher rating. Equal "
            "ratings are a tie.",
            "The three imported judges saw the image and scored each answer from 1 to 5. A "
            "failed judge call has no score.",
        ),
    )
    scores = [_read_scores(directory / name, title, answers) for title, name in JUDGE_FILES.items()]
    return add_imported_scores(study, pd.concat(scores))


def _read_answers(directory: Path) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rated answers indexed by `score_id`, and dropped row counts by reason."""
    tables = [pd.read_json(directory / name, lines=True) for name in RATING_FILES]
    rows = pd.concat(table.rename(columns=str.lower) for table in tables)
    aligned_rows = rows[rows["score_id"] < ALIGNED_ID_LIMIT]
    rated_rows = aligned_rows[aligned_rows["human_answer"] != MISSING_RATING]
    grouped = rated_rows.groupby("score_id")
    first_rows = grouped.first()
    columns = {
        "image": "question " + first_rows["id"].astype(str),
        "unit": first_rows["image_path"],
        "model": first_rows["name"].map(MODEL_NAMES),
        "caption": first_rows["answer"],
        "rating": grouped["human_answer"].mean(),
    }
    dropped = {
        "the judges' scores cannot be matched to the answer": len(rows) - len(aligned_rows),
        "the answer has no rating": len(aligned_rows) - len(rated_rows),
        "a repeated rating, averaged with the first": len(rated_rows) - len(first_rows),
    }
    return pd.DataFrame(columns), dropped


def _read_scores(path: Path, title: str, answers: pd.DataFrame) -> pd.DataFrame:
    """Return `image, model, title, score` for the `answers` that the judge in `path` scored."""
    scores = pd.read_csv(path, index_col="sample_id")["parsed_score"].astype(float)
    scored_answers = answers[["image", "model"]].assign(title=title, score=scores)
    return scored_answers[scored_answers["score"] != FAILED_SCORE]
