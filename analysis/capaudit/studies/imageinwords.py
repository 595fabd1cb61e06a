"""ImageInWords (Garg et al. 2024): long descriptions, compared on five aspects."""

import json
from pathlib import Path

import pandas as pd

from capaudit.study import Study
from capaudit.tables.build import build_study

ASPECTS = {
    "Comprehensiveness": "comprehensiveness",
    "Specificity": "specificity",
    "Hallucination": "hallucination",
    "First few line(s) as tldr": "summary",
    "Human Like": "human-likeness",
}
# For each author of a rated text: its file, and the keys of the image and of the comparison.
SUBSETS = {
    "DOCCI": ("DOCCI_Test.jsonl", "image", None),
    "IIW-P5B": ("IIW-400.jsonl", "image/key", "iiw-human-sxs-iiw-p5b"),
}


def build_imageinwords(directory: Path) -> Study:
    """Build the study in `directory`; each text is rated against the reference, `IIW`."""
    ratings, references = [], []
    for model, (file, image_key, comparison_key) in SUBSETS.items():
        for record in map(json.loads, (directory / file).read_bytes().splitlines()):
            if model not in record:
                continue
            image = f"{record[image_key]}.jpg"
            references.append((image, record["IIW"]))
            comparison = record[comparison_key] if comparison_key else record
            for key, aspect in ASPECTS.items():
                rating = _parse_rating(comparison[f"metrics/{key}"], model)
                ratings.append((image, model, record[model], model == "DOCCI", aspect, rating))
    columns = ["image", "model", "caption", "by_human", "aspect", "rating"]
    return build_study(
        "imageinwords",
        references=pd.DataFrame(references, columns=["image", "reference"]),
        ratings=pd.DataFrame(ratings, columns=columns),
        title="ImageInWords",
        credit="Garg et al. 2024 (CC BY 4.0)",
        statistics=dict.fromkeys(ASPECTS.values(), "spearman"),
        notes=(
            "People compared a paragraph with ImageInWords' own description of the image, which "
            "is the only reference here. A rating runs from -2 (much worse than the reference) "
            "to 2 (much better), so a high rating for hallucination means few errors.",
            "Half of the paragraphs are by people (DOCCI) and half by a model (IIW-P5B). The "
            "aspect summary asks how well the first lines sum up the image.",
        ),
    )


def _parse_rating(verdict: str, model: str) -> int:
    """Convert a `verdict` such as "DOCCI is marginally better" to -2 to 2 for `model`."""
    if verdict == "Neutral":
        return 0
    winner, _, degree, _ = verdict.split()
    magnitude = {"marginally": 1, "substantially": 2}[degree]
    return magnitude if winner == model else -magnitude
