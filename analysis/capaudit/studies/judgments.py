"""Judgments that adapters add to a study: battles derived from ratings, and imported raters."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pandas as pd

from capaudit.study import Study

BATTLE_COLUMNS = ["image", "model_a", "model_b", "caption_a", "caption_b", "winner"]


def derive_battles(ratings: pd.DataFrame) -> pd.DataFrame:
    """Pair all captions of each image; the higher rating wins and equal ratings tie.

    `ratings` has one row per caption, with columns `image, model, caption, rating`.
    """
    entries = ratings[["model", "caption", "rating"]].to_numpy()
    row_indices_by_image = ratings.groupby("image", sort=False).indices
    rows = []
    for image_index, (image, row_indices) in enumerate(row_indices_by_image.items()):
        # Sides alternate, or the order of the models in the file would look like position bias.
        step = -1 if image_index % 2 else 1
        for entry_a, entry_b in combinations(entries[row_indices][::step], 2):
            model_a, caption_a, rating_a = entry_a
            model_b, caption_b, rating_b = entry_b
            winner = _select_winner(rating_a, rating_b)
            rows.append((image, model_a, model_b, caption_a, caption_b, winner))
    return pd.DataFrame(rows, columns=BATTLE_COLUMNS)


def _select_winner(rating_a: float, rating_b: float) -> str:
    if rating_a == rating_b:
        return "tie"
    return "a" if rating_a > rating_b else "b"


def format_rater_name(title: str) -> str:
    """Format the name of the imported rater `title`; it never equals a built-in metric's name."""
    return f"{title.lower()}-imported"


def build_rater_labels(titles: Iterable[str]) -> dict[str, str]:
    """Map the name of each imported rater in `titles` to its display label."""
    return {format_rater_name(title): f"{title} (imported)" for title in titles}


def add_imported_scores(study: Study, scores: pd.DataFrame) -> Study:
    """Join the `title` and `score` columns of `scores` to the captions, on its other columns."""
    joined = study.captions.merge(scores, validate="one_to_many")
    joined["rater"] = joined["title"].map(format_rater_name)
    return replace(
        study,
        scores=joined[["caption_id", "rater", "score"]],
        labels={**study.labels, **build_rater_labels(scores["title"].unique())},
    )


def read_fleur_scores(path: Path) -> pd.DataFrame:
    """Read `image, caption, score, title` from FLEUR's results file at `path`, in file order."""
    text = path.read_text(encoding="utf-8")
    rows = []
    record = {}
    for key, value in re.findall(r"^(.+?) : (.*)$", text, re.MULTILINE):
        record[key] = value
        if key == "our score":
            image = record["image file"].split("/")[-1]
            rows.append((image, record["caption"], float(value)))
    return pd.DataFrame(rows, columns=["image", "caption", "score"]).assign(title="FLEUR")
