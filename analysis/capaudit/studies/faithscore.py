"""FaithScore (Jing et al. 2024): models' answers about images, split into true and false facts."""

from pathlib import Path

import pandas as pd

from capaudit.studies.coco_sentences import format_coco_filename, load_coco_references
from capaudit.study import Study
from capaudit.tables.build import build_study


def build_faithscore(directory: Path) -> Study:
    """Build the study in `directory`, with the rating aspects `facts` and `answers`."""
    answers = pd.read_json(directory / "annotation.jsonl", lines=True, dtype={"id": int})
    rows = []
    # In "stage 2", 1 marks a true fact, although the data's own README says the opposite.
    for image_id, answer, facts in answers[["id", "answer", "stage 2"]].to_numpy():
        image = format_coco_filename(image_id)
        rows += [(image, fact, float(is_true), "facts") for fact, is_true in facts.items()]
        if facts:
            rows.append((image, answer, sum(facts.values()) / len(facts), "answers"))
    return build_study(
        "faithscore",
        references=load_coco_references(answers["id"]),
        ratings=pd.DataFrame(rows, columns=["image", "caption", "rating", "aspect"]),
        title="FaithScore",
        credit="Jing et al. 2024 (MIT)",
        statistics={"facts": "auc", "answers": "spearman"},
        dropped={"the answer states no fact": int((answers["stage 2"].map(len) == 0).sum())},
        notes=(
            "People split vision-language models' answers into facts, and marked each true or "
            "false. A metric scores each fact alone, and each whole answer, whose rating is its "
            "share of true facts.",
            f"The answers are about only {answers['id'].nunique()} images, and some reply to a "
            "question instead of describing. The references are COCO's short captions.",
        ),
    )
