"""Clusters of battles or ratings that reuse a caption, where no column identifies the image."""

import numpy as np
import pandas as pd

# Up to this length, a model may write the same text for different images.
MAX_SHORT_WORDS = 30


def has_image_ids(rows: pd.DataFrame) -> bool:
    """Return whether some `unit` holds several captions or pairs, and so is not a row's id."""
    caption_ids = np.sort(rows.filter(["id_a", "id_b", "caption_id"]).to_numpy(), axis=1)
    items = pd.DataFrame(caption_ids).assign(unit=rows["unit"].to_numpy()).drop_duplicates()
    return not items["unit"].is_unique


def merge_rating_units(
    ratings: pd.DataFrame, captions: pd.DataFrame, *, has_named_units: bool = False
) -> pd.Series:
    """Return the `unit` of each rating, after joining the units that share a model's caption.

    A caption is ambiguous, and joins nothing, if one annotator rates it in several units. So is a
    short one without annotators if `has_named_units`: the file calls its units images or prompts.
    """
    rows = ratings.join(_index_texts(captions), on="caption_id").reset_index(drop=True)
    rows = _select_reused(rows)
    tasks = rows.groupby(["text", "annotator", "aspect"], dropna=False)
    has_annotator = rows["annotator"].notna()
    is_short = rows["word_count"] <= MAX_SHORT_WORDS
    is_repeated = tasks["unit"].transform("nunique") > 1
    is_repeated &= has_annotator | (is_short & has_named_units)
    is_ambiguous = rows["text"].isin(rows["text"][is_repeated])
    return _connect_if_row_ids(ratings["unit"], rows[~is_ambiguous], len(ratings))


def merge_battle_units(
    battles: pd.DataFrame, captions: pd.DataFrame, *, has_named_units: bool = False
) -> pd.Series:
    """Return the `unit` of each battle, after joining the units that share a model's caption.

    An empty caption joins nothing. A caption is ambiguous if it meets several captions of one
    opponent: either it was written for several images, or models have several captions per image.
    Short ambiguous captions join only in the second case. If `has_named_units`, the file calls its
    units images or prompts, so joining them takes more evidence that they are battle ids.
    """
    units = battles["unit"]
    sides = _select_reused(_list_sides(battles, captions))
    matchups = sides.groupby(["text", "opponent"], dropna=False)
    opponent_counts = matchups["opponent_text"].transform("nunique")
    is_ambiguous = sides["text"].isin(sides["text"][opponent_counts > 1])
    is_generic = is_ambiguous & (sides["word_count"] <= MAX_SHORT_WORDS)
    # Several captions per image make most sides ambiguous, yet never connect different images.
    is_sampled = is_generic.sum() > len(battles)
    if has_named_units:
        # One model's generic captions must not override the file's ids, so both sides must recur.
        is_sampled &= sides.index.duplicated().sum() > len(battles) / 2
    if is_sampled:
        merged = _connect_units(units, sides)
        if not _has_majority_unit(merged):
            return merged
    if has_named_units:
        return _connect_if_row_ids(units, sides[~is_ambiguous], 2 * len(battles))
    return _connect_units(units, sides[~is_generic])


def _index_texts(captions: pd.DataFrame) -> pd.DataFrame:
    """Return `text`, an id of the model and its text, and `word_count`, by caption id."""
    captions = captions.set_index("caption_id")
    text_ids = captions.groupby(["model", "caption"], dropna=False, sort=False).ngroup()
    word_counts = captions["caption"].fillna("").map(_count_words)
    return pd.DataFrame({"text": text_ids, "word_count": word_counts})


def _list_sides(battles: pd.DataFrame, captions: pd.DataFrame) -> pd.DataFrame:
    """List both sides of each battle, with their opponents. The index is the row number."""
    texts = _index_texts(captions)
    own_ids = pd.concat([battles["id_a"], battles["id_b"]])
    opponent_ids = pd.concat([battles["id_b"], battles["id_a"]])
    sides = texts.loc[own_ids].assign(
        opponent=pd.concat([battles["model_b"], battles["model_a"]]).array,
        opponent_text=texts["text"][opponent_ids].array,
    )
    return sides.set_axis(np.tile(np.arange(len(battles)), 2))


def _select_reused(sides: pd.DataFrame) -> pd.DataFrame:
    """Select the `sides` whose text is not empty and recurs."""
    return sides[(sides["word_count"] > 0) & sides["text"].duplicated(keep=False)]


def _connect_if_row_ids(units: pd.Series, sides: pd.DataFrame, side_count: int) -> pd.Series:
    """Connect `units`, which may be images, unless one cluster would hold most rows.

    Different images rarely share a short text, so short texts connect only if most of all
    `side_count` sides are in `sides` and span several units.
    """
    side_units = pd.Series(pd.factorize(units)[0][sides.index])
    unit_counts = side_units.groupby(sides["text"].to_numpy()).transform("nunique")
    candidates = [sides] if (unit_counts > 1).sum() > side_count / 2 else []
    for candidate in (*candidates, sides[sides["word_count"] > MAX_SHORT_WORDS]):
        merged = _connect_units(units, candidate)
        if not _has_majority_unit(merged):
            return merged
    return units


def _connect_units(units: pd.Series, sides: pd.DataFrame) -> pd.Series:
    """Give one label to the `units` that the texts of `sides` connect."""
    if sides.empty:
        return units
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    unit_ids, labels = pd.factorize(units)
    side_units = pd.Series(unit_ids[sides.index])
    first_units = side_units.groupby(sides["text"].to_numpy()).transform("first")
    edges = (np.ones(len(sides)), (side_units, first_units))
    graph = sparse.coo_array(edges, shape=(len(labels), len(labels)))
    component_ids = connected_components(graph, directed=False)[1]
    return units.groupby(component_ids[unit_ids]).transform("first")


def _has_majority_unit(units: pd.Series) -> bool:
    return bool(units.value_counts().max() > len(units) / 2)


def _count_words(text: str) -> int:
    return len(text.split(maxsplit=MAX_SHORT_WORDS))
