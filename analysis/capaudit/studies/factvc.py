"""FactVC (Liu and Wan 2023): six models' paragraphs about 200 videos, rated for factuality."""

import json
import re
from hashlib import sha256
from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import derive_battles
from capaudit.study import Study
from capaudit.tables.build import build_study

ANNOTATION_FILE = "factuality_annotation.json"
REFERENCE_FILES = ("gt_ae_test_1_para.json", "gt_ae_test_2_para.json")
ERROR_SPAN = re.compile(r"\[([^\[\]]*)\]")


def build_factvc(directory: Path) -> Study:
    """Build ratings and their battles from `directory`. The `image` column holds the video id."""
    paragraphs = _read_paragraphs(directory)
    ratings = paragraphs[["image", "model", "caption", "rating"]]
    return build_study(
        "factvc",
        references=_read_references(directory, ratings["image"].unique().tolist()),
        ratings=ratings,
        battles=derive_battles(ratings),
        title="FactVC",
        credit="Liu and Wan 2023",
        statistics={"overall": "spearman"},
        notes=(
            "These paragraphs describe ActivityNet videos, not images. Annotators rated the "
            "factuality of each from 1 to 5; the brackets that mark its errors are removed.",
            "Every two paragraphs of a video form a battle, won by the higher rating. Equal "
            "ratings are a tie.",
        ),
    )


def read_error_spans(directory: Path) -> pd.DataFrame:
    """Read `image, model, caption, start, end` of each span that annotators marked as wrong.

    `caption[start:end]` is the span, in the text without brackets that the study holds.
    """
    rows = []
    for paragraph in _read_paragraphs(directory).itertuples():
        for span_index, match in enumerate(ERROR_SPAN.finditer(paragraph.annotated_text)):
            # Each earlier span lost two brackets.
            start = match.start() - 2 * span_index
            end = start + len(match[1])
            rows.append((paragraph.image, paragraph.model, paragraph.caption, start, end))
    return pd.DataFrame(rows, columns=["image", "model", "caption", "start", "end"])


def is_training_video(video_id: str) -> bool:
    """Return whether `video_id`, such as `v_-A6e83tl4Y8`, is in the half reserved for fitting."""
    return sha256(video_id.encode()).digest()[0] % 2 == 0


def _read_paragraphs(directory: Path) -> pd.DataFrame:
    annotations = json.loads((directory / ANNOTATION_FILE).read_bytes())
    rows = []
    for video_id, paragraphs_by_model in annotations.items():
        for model, paragraph in paragraphs_by_model.items():
            annotated_text = " ".join(paragraph["sentences"])
            caption = ERROR_SPAN.sub(r"\1", annotated_text)
            rows.append((video_id, model, caption, paragraph["paragraph_score"], annotated_text))
    return pd.DataFrame(rows, columns=["image", "model", "caption", "rating", "annotated_text"])


def _read_references(directory: Path, video_ids: list[str]) -> pd.DataFrame:
    reference_sets = [json.loads((directory / name).read_bytes()) for name in REFERENCE_FILES]
    rows = [
        (video_id, references[video_id])
        for video_id in video_ids
        for references in reference_sets
        if video_id in references
    ]
    return pd.DataFrame(rows, columns=["image", "reference"])
