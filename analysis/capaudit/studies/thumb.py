"""THumB (Kasai et al. 2022): rubric scores of five systems' captions of 500 COCO images."""

from itertools import product
from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import add_imported_scores, derive_battles
from capaudit.study import Study
from capaudit.tables.build import build_study

MODELS = ("Unified-VLP", "Up-Down", "VinVL-base", "VinVL-large")
ASPECTS = {"P": "precision", "R": "recall"}
IMPORTED_METRICS = {
    "SPICE": "SPICE",
    "CLIPS": "CLIPScore",
    "RefCLIPS": "RefCLIPScore",
    "BERTScore": "BERTScore",
}


def build_thumb(directory: Path) -> Study:
    """Build the ratings in `directory`, their battles, and the authors' metric scores."""
    records = pd.read_json(directory / "mscoco_THumB-1.0.jsonl", lines=True, precise_float=True)
    records = records.rename(columns={"SYS": "model", "hyp": "caption", "human_score": "rating"})
    ratings = records[["image", "model", "caption", "rating"]]
    aspect_ratings = [
        ratings.assign(rating=records[key], aspect=name) for key, name in ASPECTS.items()
    ]
    image_by_segment = dict(zip(records["seg_id"], records["image"], strict=True))
    reference_records = pd.read_json(directory / "mscoco_references.json", lines=True)
    reference_records = reference_records.explode("refs")
    references = {
        "image": reference_records["seg_id"].map(image_by_segment),
        "reference": reference_records["refs"],
    }
    study = build_study(
        "thumb",
        references=pd.DataFrame(references).reset_index(drop=True),
        ratings=pd.concat([ratings, *aspect_ratings], ignore_index=True),
        battles=derive_battles(ratings),
        title="THumB",
        credit="Kasai et al. 2022",
        statistics=dict.fromkeys(["overall", *ASPECTS.values()], "pearson"),
        notes=(
            "People rated captions by four models and by a person (Human), one at a time: for "
            "precision (is it true?), for recall (does it cover what matters?) and overall.",
            "Every two captions of an image make a battle, which goes to the higher overall "
            "rating. Equal ratings are a tie.",
            "The imported scores were computed by THumB's authors. They cover the four models but "
            "not Human, and appear to use a fifth reference.",
        ),
    )
    score_paths = [
        directory / f"{model}__{metric}.csv" for model, metric in product(MODELS, IMPORTED_METRICS)
    ]
    score_records = pd.concat(map(pd.read_csv, score_paths))
    scores = {
        "image": score_records["seg_id"].map(image_by_segment),
        "model": score_records["SYS"],
        "title": score_records["metric"].map(IMPORTED_METRICS),
        "score": score_records["score"],
    }
    return add_imported_scores(study, pd.DataFrame(scores))
