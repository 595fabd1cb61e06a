"""Identify the same caption in two tables."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.study import CAPTION_KEY
from capaudit.tables.formulas import FORMULA
from capaudit.tables.images import group_equivalent_ids, match_images
from capaudit.tables.rows import normalize_model_name
from capaudit.tables.table import InputTable, format_values

OTHER_WHITESPACE = "\t-\r\x85\xa0\u2028\u2029"


def get_shared_keys(left: pd.DataFrame, right: pd.DataFrame) -> list[str]:
    """Return the columns of `CAPTION_KEY` that have values in both `left` and `right`."""
    return [key for key in CAPTION_KEY if left[key].notna().any() and right[key].notna().any()]


def align_image_ids(frame: pd.DataFrame, images: pd.Series, name: str) -> pd.DataFrame:
    """Return `frame` with each image id spelled as in `images`."""
    source_ids = frame["image"]
    matches = match_images(
        source_ids.dropna().unique().tolist(), images.dropna().unique().tolist(), name
    )
    renames = {old: new for old, new in matches.items() if old != new}
    return (
        frame.assign(image=source_ids.map(renames).astype("str").fillna(source_ids))
        if renames
        else frame
    )


def unify_image_ids(table: InputTable) -> InputTable:
    """Replace the spellings of each image, such as `dog.jpg` and `dog`, with the first one.

    Spellings stay apart if one model has different captions under them.
    """
    frame = table.frame
    groups = group_equivalent_ids(frame["image"].dropna().unique().tolist())
    if not groups:
        return table
    first = frame["image"].map({image: group[0] for group in groups for image in group})
    sides = ["_a", "_b"] if "model_a" in frame else [""]
    captions = pd.concat(
        frame[["image"]].assign(
            first=first, model=frame[f"model{side}"], caption=frame[f"caption{side}"]
        )
        for side in sides
    ).dropna(subset="first")
    counts = captions.groupby(["first", "model"], dropna=False)[["image", "caption"]].nunique()
    distinct_images = counts.index[(counts > 1).all(axis=1)].get_level_values("first")
    images = first.mask(first.isin(distinct_images)).astype("str").fillna(frame["image"])
    renamed = frame["image"][frame["image"].notna() & (images != frame["image"])].unique()
    if not len(renamed):
        return table
    return table.assign_columns(image=images).add_note(
        f"other spellings of an image: {format_values(renamed)}."
    )


def factorize_rows(*frames: pd.DataFrame) -> list[NDArray[np.int64]]:
    """Return a code for each row of `frames`: equal for equal rows, by first appearance."""
    combined = pd.concat(frames, ignore_index=True)
    codes = combined.groupby(list(combined), dropna=False, sort=False).ngroup().to_numpy()
    return np.split(codes, np.cumsum([len(frame) for frame in frames])[:-1])


def normalize_keys(keys: pd.DataFrame) -> pd.DataFrame:
    """Return `keys` without the differences that saving in another program introduces.

    Those are spacing, the form of accents, the letter case of models, and the apostrophe that
    escapes a formula.
    """
    keys = keys.astype("str")
    for name in keys:
        if keys[name].str.startswith("'").any():
            keys[name] = keys[name].str.replace(f"^'+({FORMULA})", r"\1", regex=True)
    if "model" in keys:
        names = {name: normalize_model_name(name) for name in keys["model"].dropna().unique()}
        keys["model"] = keys["model"].map(names).astype("str")
    if "caption" in keys:
        text = keys["caption"]
        is_irregular = ~text.str.isascii() | text.str.contains(f"  |[{OTHER_WHITESPACE}]")
        normalized = (
            text[is_irregular]
            .str.normalize("NFC")
            .str.replace(f"[ {OTHER_WHITESPACE}]+", " ", regex=True)
        )
        keys["caption"] = text.mask(is_irregular, normalized)
    return keys


def format_keys(keys: pd.DataFrame, row_count: int = 1) -> str:
    """Format the first `row_count` rows of `keys` for a message."""
    return ", ".join(
        f"({format_values(row)})" for row in keys.head(row_count).fillna("").to_numpy()
    )
