"""Join references to the images of captions and votes."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from capaudit.errors import InputError
from capaudit.tables.columns import find_reference_columns, has_column, is_vague_id
from capaudit.tables.images import IMAGE_NAME, group_equivalent_ids, match_images
from capaudit.tables.read import read_reference_cells, read_references
from capaudit.tables.table import InputTable, format_value, format_values

# A contestant is taken for the references if more than half of this many captions are among them.
CAPTIONS_CHECKED = 100


def join_references(
    references: InputTable, images: Iterable[str], captions: InputTable | None = None
) -> tuple[pd.DataFrame, InputTable]:
    """Return `image, reference, [file]` with the ids of `images`, and `references` with notes.

    `captions` is the table that the images are from, whose other ids may help.
    """
    requested = pd.Series(images, dtype="str").dropna().unique().tolist()
    available = references.frame["image"].unique().tolist()
    matches, references = _match_ids(references, requested, available, captions)
    if not matches:
        description = (
            f"images such as {format_values(requested[:3])}" if requested else "no image column"
        )
        raise InputError(
            f"{references.name} has references for none of the captions: it has images such as "
            f"{format_values(available[:3])}, and the captions have {description}. "
            "If another column names the images, say which (--column image=NAME)."
        )
    id_pairs = pd.DataFrame({"source_id": matches.values(), "image": matches.keys()}, dtype="str")
    rows = references.frame.rename(columns={"image": "source_id"})
    used_ids = set(matches.values())
    if len(used_ids) < len(available) and (aliases := _find_alias_ids(available, used_ids)):
        rows["source_id"] = rows["source_id"].map(aliases).astype("str").fillna(rows["source_id"])
        references = references.add_note(
            f"joined as other spellings of an image: {format_values(aliases)}."
        )
        used_ids.update(aliases)
    if unused := [image for image in available if image not in used_ids]:
        references = references.add_note(
            f"{len(unused):,} of {len(available):,} images have references but no caption, "
            f"such as {format_value(unused[0])}."
        )
    id_columns = references.other_ids.items()
    if files := [ids for name, ids in id_columns if name == "file" or _has_file_names(ids)]:
        rows["file"] = rows["source_id"].map(files[0]).astype("str")
    joined = rows.merge(id_pairs, on="source_id")
    return joined.filter(["image", "reference", "file", "group"]), references


def drop_unreferenced_images(table: InputTable, references: InputTable) -> InputTable:
    """Drop and count the rows of `table` on images whose `references` were all empty."""
    if not references.unreferenced_images:
        return table
    images = table.frame["image"]
    empty_ids = set(references.unreferenced_images)
    available = [*references.frame["image"].unique(), *empty_ids]
    matches = match_images(images.dropna().unique(), available, references.name)
    is_unreferenced = images.map(matches).isin(empty_ids)
    table = table.drop_rows(is_unreferenced, "the image has only empty references")
    if table.frame.empty:
        raise InputError(f"{references.name} has only empty references for {table.name}.")
    return replace(table, frame=table.frame.reset_index(drop=True))


def _match_ids(
    references: InputTable, requested: list[str], available: list[str], captions: InputTable | None
) -> tuple[dict[str, str], InputTable]:
    """Return the id in `references` of each `requested` image, by the best matching column."""
    name, main = references.name, references.roles["image"]
    caption_column = captions.roles.get("image", "image") if captions else "image"
    by_column = {main: match_images(requested, available, name)}
    if len(by_column[main]) == len(requested):
        return by_column[main], references
    files: dict[str, str] = {}
    for column, ids in references.other_ids.items():
        # A possible row number matches only a column of the same name.
        is_vague = is_vague_id(column) or (is_vague_id(caption_column) and not _has_file_names(ids))
        if ids.is_unique and (column == caption_column or not is_vague):
            image_of = dict(zip(ids, ids.index, strict=True))
            column_matches = match_images(requested, image_of, name)
            by_column[column] = {image: image_of[other] for image, other in column_matches.items()}
            files |= by_column[column] if _has_file_names(ids) else {}
    best = max(by_column, key=lambda column: len(by_column[column]))
    if not by_column[best] and captions and main in captions.other_ids:
        available_ids = set(available)
        ids = captions.other_ids[main]
        matches = {image: other for image, other in ids.items() if other in available_ids}
        return matches, references.add_note(f"joined by {format_value(main)}.")
    if best != main:
        references = references.add_note(f"joined by {format_value(best)}.")
    # Some captions may go by a file name and others by an id, but never by two kinds of number.
    if best != main and not _has_file_names(references.other_ids[best]):
        return files | by_column[best], references
    return files | by_column[main] | by_column[best], references


def _has_file_names(ids: pd.Series) -> bool:
    return bool(ids.head(100).str.lower().str.fullmatch(IMAGE_NAME).all())


def _find_alias_ids(available: list[str], used_ids: set[str]) -> dict[str, str]:
    """Map each unused id in `available` to its equivalent in `used_ids`, if any."""
    aliases: dict[str, str] = {}
    for group in group_equivalent_ids(available):
        if len(used := used_ids.intersection(group)) == 1:
            aliases |= dict.fromkeys((image for image in group if image not in used), *used)
    return aliases


def get_file_names(references: pd.DataFrame) -> dict[str, str]:
    """Return each image's file name, if `references` from `join_references` has them."""
    if "file" not in references:
        return {}
    return dict(references[["image", "file"]].dropna().to_numpy())


def read_carried_references(table: InputTable) -> InputTable | None:
    """Read the reference columns of a loaded `table` of votes or captions, if it has any."""
    if not find_reference_columns(table) or not has_column(table, "image"):
        return None
    if (read_reference_cells(table) == "").all():
        return None
    return read_references(replace(table, dropped={}, notes=()))


def split_reference_sets(
    ratings: InputTable, source: InputTable
) -> tuple[InputTable, InputTable | None]:
    """Return `ratings` and the references that the rows of `source` carry.

    Rows on one image may list different references, as when one of them is the caption being
    rated. Each list then gets an image id of its own, and `unit` keeps the image.
    """
    carried = read_carried_references(source)
    if carried is None:
        return ratings, None
    frame, texts = ratings.frame, read_reference_cells(source)
    lists = frame["row"].map(texts[texts != ""].sort_values().groupby(level=0).agg(tuple))
    variant = lists.groupby(frame["image"]).transform(lambda sets: sets.factorize()[0])
    if texts.index.is_unique or variant.max() < 1:
        return ratings, carried
    keys = frame["image"].where(
        variant < 1, frame["image"] + " (" + (variant + 1).astype("str") + ")"
    )
    rows = pd.DataFrame({"image": keys, "reference": lists}).dropna().drop_duplicates("image")
    files = frame["image"].set_axis(keys)[~keys.duplicated().to_numpy()]
    references = rows.explode("reference", ignore_index=True).astype("str")
    return (
        ratings.assign_columns(image=keys, unit=frame.get("unit", frame["image"])),
        replace(carried, frame=references, other_ids={"file": files}),
    )


def is_reference(captions: pd.DataFrame, references: pd.DataFrame) -> pd.Series:
    """Return which `captions` equal a reference of their image, ignoring case and punctuation."""

    def create_keys(rows: pd.DataFrame, column: str) -> pd.Series:
        words = rows[column].astype("str").str.lower().str.replace("[ -/:-@\t-\r]", "", regex=True)
        return rows["image"].astype("str") + "\n" + words

    reference_keys = create_keys(
        references[_is_in(references["image"], captions["image"])], "reference"
    )
    return _is_in(create_keys(captions, "caption"), reference_keys)


def _is_in(texts: pd.Series, candidates: pd.Series) -> pd.Series:
    """Return `texts.isin(candidates)`, computed by Arrow, which is faster for many `candidates`."""
    values, value_set = (pa.array(cells.astype("str")) for cells in (texts, candidates.dropna()))
    return pd.Series(np.asarray(pc.is_in(values, value_set=value_set)), texts.index)


def find_reference_models(captions: pd.DataFrame, references: pd.DataFrame) -> list[str]:
    """Return the models most of whose `captions` are among the `references`."""
    referenced = captions[_is_in(captions["image"], references["image"])]
    # The first in the order of ids, so that the order of rows does not matter.
    rows = referenced[["image", "model"]].reset_index(drop=True).sort_values("image", kind="stable")
    sample = referenced.iloc[rows.groupby("model").head(CAPTIONS_CHECKED).index]
    copies = is_reference(sample, references).groupby(sample["model"]).agg(["mean", "sum"])
    return list(copies.index[(copies["mean"] > 0.5) & (copies["sum"] > 1)])
