"""HAT (Petryk et al. 2024): machine captions in which people marked the hallucinated words."""

import json
import re
from pathlib import Path

import pandas as pd

from capaudit.study import Study
from capaudit.tables.build import build_study

FILE = "hat-trainval.json"


def build_hat(directory: Path) -> Study:
    """Build the study in `directory`: a caption is rated 0 if it has a hallucination, else 1."""
    records = pd.read_json(directory / FILE).rename(columns={"image_path": "image"})
    records["rating"] = 1.0 - records["contains_hallucination"]
    references = records.drop_duplicates("image").rename(columns={"references": "reference"})
    return build_study(
        "hat",
        references=references[["image", "reference"]].explode("reference", ignore_index=True),
        ratings=records[["image", "caption", "rating"]],
        title="HAT",
        credit="Petryk et al. 2024",
        statistics={"overall": "average_precision"},
        notes=(
            f"People marked hallucinated words in {records['contains_hallucination'].sum()} of "
            f"{len(records)} short machine captions. Average precision says how well low scores "
            f"find those captions; guessing gets about {1 - records['rating'].mean():.0%}.",
        ),
    )


def read_hallucinated_words(directory: Path) -> pd.DataFrame:
    """Read `image, caption, start, end` of each hallucinated word, with character offsets."""
    rows = []
    for record in json.loads((directory / FILE).read_bytes()):
        words = re.finditer(r"\S+", record["caption"])
        for word, (_, is_hallucinated) in zip(words, record["grounding"], strict=True):
            if is_hallucinated:
                rows.append((record["image_path"], record["caption"], *word.span()))
    return pd.DataFrame(rows, columns=["image", "caption", "start", "end"])
