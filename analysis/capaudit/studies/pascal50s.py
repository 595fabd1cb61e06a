"""PASCAL-50S (Vedantam et al. 2015): the preferred caption of 4,000 pairs, in four categories."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from capaudit.studies.judgments import add_imported_scores, read_fleur_scores
from capaudit.study import Study
from capaudit.tables.build import build_study

# In the order of their codes in pair_pascal.mat.
CATEGORIES = ("HC", "HI", "HM", "MM")
HUMANS = ("Human", "Second human", "Human, wrong image")
SOURCES = {**{code: f"Machine {code}" for code in range(1, 6)}, 6: HUMANS[0], 7: HUMANS[2]}


def build_pascal50s(directory: Path) -> Study:
    """Build the study in `directory`. References differ by pair, so `image` is the pair's key.

    The resampling unit is the image file.
    """
    from scipy.io import loadmat

    pairs = json.loads((directory / "pascal_50s.json").read_bytes())
    codes = loadmat(directory / "pair_pascal.mat", variable_names=["new_data", "category"])
    battles, references, captions = [], [], []
    for code, category in enumerate(CATEGORIES, start=1):
        sources = codes["new_data"][codes["category"].ravel() == code]
        for pair_index, (pair, source) in enumerate(zip(pairs[category], sources, strict=True)):
            key = f"{category}-{pair_index:03}"
            image = pair["image"].split("/")[-1]
            winner = "ab"[pair["label"]]
            models = HUMANS[:2] if category == "HC" else [SOURCES[side] for side in source]
            battles.append((key, image, *models, *pair["captions"], winner, category))
            references += [(key, text, image) for text in pair["references"]]
            captions += [
                (key, model, text, model in HUMANS, category)
                for model, text in zip(models, pair["captions"], strict=True)
            ]
    caption_table = pd.DataFrame(
        captions, columns=["image", "model", "caption", "by_human", "corpus"]
    )
    side_columns = ["model_a", "model_b", "caption_a", "caption_b"]
    study = build_study(
        "pascal50s",
        captions=caption_table,
        battles=pd.DataFrame(battles, columns=["image", "unit", *side_columns, "winner", "tier"]),
        title="PASCAL-50S",
        credit="Vedantam et al. 2015; the draw of references and FLEUR's scores by Lee et al. 2024",
        protocol={"cider_frequencies": "rows", "exclude_humans": "none"},
        statistics={"overall": "accuracy"},
        notes=(
            "The tiers are its categories: two correct human captions (HC), a correct and an "
            "incorrect one (HI), a human's and a machine's (HM), and two machines' (MM).",
            "This is one fixed draw of five references; published figures are means of five draws.",
            "Human and Second human are only the two sides of an HC pair. As in published "
            "figures, the few pairs with a caption that equals a reference are kept.",
        ),
    )
    reference_table = pd.DataFrame(references, columns=["image", "reference", "file"])
    study = replace(study, references=reference_table)
    # FLEUR's files have no key for a pair, but list the same captions in the same order.
    fleur_tables = [
        read_fleur_scores(directory / f"fleur_pascal_{category}.txt") for category in CATEGORIES
    ]
    scores = pd.concat(fleur_tables, ignore_index=True).assign(**caption_table[["image", "model"]])
    return add_imported_scores(study, scores)
