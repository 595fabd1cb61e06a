"""OPERA (Huang et al. 2024): paragraphs by three models under three decoding methods."""

from itertools import product
from pathlib import Path

import pandas as pd

from capaudit.studies.coco_sentences import format_coco_filename, load_coco_references
from capaudit.study import Study
from capaudit.tables.build import build_study

MODELS = ("InstructBLIP", "LLaVA-1.5", "Shikra")
DECODINGS = {"greedy": "greedy", "beam5": "beam search", "ours": "OPERA"}


def build_opera(directory: Path) -> Study:
    """Build the captions in `directory` and their references; there are no human judgments."""
    tables = []
    for model, (file_stem, decoding) in product(MODELS, DECODINGS.items()):
        table = pd.read_json(directory / model.lower() / f"{file_stem}.jsonl", lines=True)
        tables.append(table.assign(model=f"{model} ({decoding})"))
    captions = pd.concat(tables, ignore_index=True)
    captions["image"] = captions["image_id"].map(format_coco_filename)
    return build_study(
        "opera",
        captions=captions[["image", "model", "caption"]],
        references=load_coco_references(captions["image_id"]),
        title="OPERA",
        credit="Huang et al. 2024 (MIT)",
        notes=(
            "Three models each wrote paragraphs under three decoding methods. Nobody judged them, "
            "so they show where metrics disagree, and not which metric is right.",
            "LLaVA-1.5 and Shikra describe the same images, and InstructBLIP another draw. The "
            "references are COCO's short captions.",
        ),
    )
