"""Nebula (Matsuda et al. 2024): ratings of captions by recent models."""

from pathlib import Path

import pandas as pd

from capaudit.study import Study
from capaudit.tables.build import build_study


def build_nebula(directory: Path) -> Study:
    """Build the test split in `directory`, which has one rated caption per image."""
    records = pd.read_json(directory / "nebula_test.json", dtype={"imgid": str}, precise_float=True)
    records.columns = records.columns.map(
        {"imgid": "image", "mt": "caption", "refs": "reference", "score": "rating"}
    )
    return build_study(
        "nebula",
        references=records[["image", "reference"]].explode("reference", ignore_index=True),
        ratings=records[["image", "caption", "rating"]],
        title="Nebula",
        credit="Matsuda et al. 2024, as copied by Kim et al. 2025",
        statistics={"overall": "tau_c"},
        notes=(
            "People rated short captions by recent models, one for each image. The models are "
            "not named.",
            "This is Nebula's first release. Its ratings were later corrected, so figures "
            "published on the corrected release differ a little.",
        ),
    )
