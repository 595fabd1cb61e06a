"""SugarCrepe (Hsieh et al. 2023): true captions, each against a twin with one false detail."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from capaudit.studies.coco_sentences import load_coco_sentences
from capaudit.study import Study
from capaudit.tables.build import build_study

EDIT_TYPES = {
    "replace_obj": "replace object",
    "replace_att": "replace attribute",
    "replace_rel": "replace relation",
    "swap_obj": "swap objects",
    "swap_att": "swap attributes",
    "add_obj": "add object",
    "add_att": "add attribute",
}
SHORTER = "shorter"
TRUE_FIRST, TRUE_SECOND = "gpt-4v-true-first-imported", "gpt-4v-true-second-imported"
REPLY_DIRECTORIES = {TRUE_FIRST: "positive-first", TRUE_SECOND: "negative-first"}
LABELS = {
    SHORTER: "Shorter wins (baseline)",
    TRUE_FIRST: "GPT-4V, true caption first (imported)",
    TRUE_SECOND: "GPT-4V, true caption second (imported)",
}


def build_sugarcrepe(directory: Path) -> Study:
    """Build the study in `directory`. References exclude the true caption, so `image` keys it."""
    pairs = pd.concat(
        [_read_pairs(directory, edit_type) for edit_type in EDIT_TYPES], ignore_index=True
    )
    caption_ids = pairs.groupby(["filename", "caption"], sort=False).ngroup()
    caption_index = caption_ids.groupby(pairs["filename"]).rank(method="dense").astype(int) - 1
    pairs["image"] = pairs["filename"].str.removesuffix(".jpg") + "-" + caption_index.astype(str)
    # An image is in each corpus at most once. Otherwise CIDEr would count a true caption's n-grams
    # among the references of the image's other keys, and so leak the label.
    corpus = (caption_index + pairs["filename"].factorize()[0]) % (caption_index.max() + 1)
    # Sides alternate, so that always choosing side a scores at chance.
    true_is_a = pairs.index % 2 == 0
    battles = pairs[["image", "tier"]].assign(
        unit=pairs["filename"], corpus=corpus.astype(str), winner=np.where(true_is_a, "a", "b")
    )
    for side, is_true in (("a", true_is_a), ("b", ~true_is_a)):
        battles[f"model_{side}"] = np.where(is_true, "true", "twin")
        battles[f"caption_{side}"] = pairs["caption"].where(is_true, pairs["negative_caption"])
    invalid_reply_count = sum(int(pairs[rater].isna().sum()) for rater in REPLY_DIRECTORIES)
    study = build_study(
        "sugarcrepe",
        battles=battles,
        title="SugarCrepe",
        credit="Hsieh et al. 2023 (MIT)",
        labels=LABELS,
        protocol={"exclude_humans": "none"},
        statistics={"overall": "accuracy"},
        notes=(
            "Each battle sets a COCO caption against a false twin, which a model wrote and people "
            "checked. The tiers are the kinds of change. The references are the image's other "
            "COCO captions.",
            "Adding a detail makes the twin longer, so choosing the shorter caption is a baseline "
            "to beat.",
            f"GPT-4V saw the image, and judged each pair in both orders. Its {invalid_reply_count} "
            "replies that name neither caption count as choosing the twin, as in the published "
            "accuracy.",
        ),
    )
    # A few pairs are listed twice, and GPT-4V judged each listing.
    indexed_battles = study.battles.assign(battle=pairs.index, model_a=None, model_b=None)
    verdicts = [
        indexed_battles[["battle"]].assign(
            rater=rater, winner=np.where(pairs[rater].eq(True) == true_is_a, "a", "b")
        )
        for rater in REPLY_DIRECTORIES
    ]
    # The sides are not models, and their names would leak the label.
    captions = study.captions.assign(model=None, by_human=study.captions["model"] == "true")
    word_counts = captions["caption"].str.split().str.len().astype(float)
    return replace(
        study,
        captions=captions.astype({"model": "str"}),
        references=_build_references(pairs),
        battles=indexed_battles.astype({"model_a": "str", "model_b": "str"}),
        scores=captions[["caption_id"]].assign(rater=SHORTER, score=-word_counts),
        verdicts=pd.concat(verdicts, ignore_index=True),
    )


def _read_pairs(directory: Path, edit_type: str) -> pd.DataFrame:
    """Read the pairs of `edit_type`, with GPT-4V's correctness per order; None if invalid."""
    pairs = json.loads((directory / f"{edit_type}.json").read_bytes())
    for rater, reply_directory in REPLY_DIRECTORIES.items():
        replies = json.loads((directory / reply_directory / f"gpt4v-{edit_type}.json").read_bytes())
        for key, pair in pairs.items():
            is_correct_by_answer = {pair["caption"]: True, pair["negative_caption"]: False}
            pair[rater] = is_correct_by_answer.get(replies[key]["answer"]["multiple_choice_answer"])
    return pd.DataFrame(pairs.values()).assign(tier=EDIT_TYPES[edit_type])


def _build_references(pairs: pd.DataFrame) -> pd.DataFrame:
    sentences = load_coco_sentences()
    keys = pairs.drop_duplicates("image")[["image", "filename", "caption"]]
    rows = [
        (image, text, file)
        for image, file, caption in keys.to_numpy()
        for text in sentences[str(int(file.removesuffix(".jpg")))]
        if text.lower().split() != caption.lower().split()
    ]
    return pd.DataFrame(rows, columns=["image", "reference", "file"])
