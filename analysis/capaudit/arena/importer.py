"""Import a captions file into a study."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from capaudit.arena.database import open_transaction, store_setting
from capaudit.arena.pool import finalize_pool, get_model_names, match_models
from capaudit.errors import InputError
from capaudit.tables.images import list_images, match_images
from capaudit.tables.read import read_captions
from capaudit.tables.table import (
    InputTable,
    ReadOptions,
    format_value,
    format_values,
    reject_rows,
)

MAX_MODELS = 200
GROUP_KEY = ["image", "model"]
CAPTION_KEY = [*GROUP_KEY, "caption"]
# A new model that repeats more than this share of a missing model's captions is a rename of it.
RENAME_SHARE = 0.5

UNSUPPORTED_SUFFIXES = (".tif", ".tiff")

STORED_IMAGES_QUERY = """
SELECT id, name, file, id IN (SELECT image FROM captions WHERE NOT replaced) AS is_active
FROM images
"""


@dataclass(frozen=True)
class ImportSummary:
    """The numbers of new models, images and captions, and of replaced and restored captions."""

    model_count: int
    image_count: int
    caption_count: int
    replaced_count: int
    restored_count: int
    notes: tuple[str, ...]


def read_arena_captions(path: Path, **read_options: Any) -> InputTable:
    """Read the captions at `path` with these `ReadOptions`, and require a model on every row."""
    table = read_captions(path, ReadOptions(**read_options))
    cause = "the caption has no model. An arena needs a `model` column, filled on every row."
    reject_rows(table.name, table.frame.set_index("row")["model"].isna(), cause)
    return table


def import_captions(
    db: sqlite3.Connection,
    table: InputTable,
    path: Path,
    image_directory: Path,
    *,
    resume: bool = False,
) -> ImportSummary:
    """Import `table`, which was read from `path`, in one transaction.

    A model's captions for an image replace its earlier ones in new battles. The earlier ones stay
    stored, because votes refer to them. Captions that `table` does not mention are unchanged.

    With `resume`, `path` must be one of the study's own files, and nothing is restored.
    """
    notes = [*table.all_notes, *_describe_self_mentions(table)]
    with open_transaction(db):
        initial_counts = _count_rows(db)
        stored = _read_stored_captions(db)
        model_ids, model_notes = _register_models(db, table)
        image_ids, image_notes = register_images(db, image_directory, table.frame["image"].unique())
        notes += model_notes + image_notes

        has_file = table.frame["image"].isin(image_ids)
        rows = table.frame[has_file]
        rows = rows.assign(model=rows["model"].map(model_ids), image=rows["image"].map(image_ids))
        if duplicate_count := rows.duplicated(CAPTION_KEY).sum():
            notes.append(f"{table.name}: duplicate rows, counted once: {duplicate_count:,}.")
        rows = rows[CAPTION_KEY].drop_duplicates().merge(stored, how="left", on=CAPTION_KEY)
        rows["is_new"] = rows["replaced"].isna()
        rows["is_inactive"] = rows["replaced"] == 1

        input_paths = [Path(name) for (name,) in db.execute("SELECT path FROM inputs ORDER BY id")]
        if path.resolve().name in {input_path.name for input_path in input_paths}:
            _validate_no_rename(db, rows, stored, table.name)
        if resume:
            _validate_same_study(rows, path, input_paths)
            notes += _describe_missing_models(db, rows, stored, table.name)

        if resume or rows["is_new"].any():
            stays_withdrawn = _mark_withdrawn_rows(rows, stored)
            _insert_captions(db, rows[rows["is_new"] & stays_withdrawn], is_active=False)
            is_skipped = rows["is_inactive"] | stays_withdrawn
            is_selected = _mark_groups(rows, rows["is_new"]) & ~is_skipped
        else:
            is_selected = _mark_restorable_rows(rows, stored)
            is_skipped = rows["is_inactive"] & ~is_selected
        if skipped_count := is_skipped.sum() + (~has_file).sum():
            notes.append(
                f"{table.name}: captions that stay replaced or withdrawn: {skipped_count:,}. "
                "To restore some, run `capaudit arena add` on a file that has only their rows."
            )

        replaced_count = _activate_captions(db, rows[is_selected])
        restored_count = int((is_selected & rows["is_inactive"]).sum())
        finalize_pool(db, table.name)
        db.execute("INSERT INTO inputs (path) VALUES (?)", (str(path.resolve()),))
        model_count, image_count, caption_count = (
            final - initial for final, initial in zip(_count_rows(db), initial_counts, strict=True)
        )
    return ImportSummary(
        model_count, image_count, caption_count, replaced_count, restored_count, tuple(notes)
    )


def _count_rows(db: sqlite3.Connection) -> list[int]:
    table_names = ("models", "images", "captions")
    return [db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in table_names]


def _read_stored_captions(db: sqlite3.Connection) -> pd.DataFrame:
    """Return `image, model, caption, replaced` for every stored caption."""
    cursor = db.execute("SELECT image, model, text, replaced FROM captions")
    stored = pd.DataFrame(map(tuple, cursor), columns=[*CAPTION_KEY, "replaced"])
    return stored.astype({"image": int, "model": int, "caption": "str", "replaced": int})


def _register_models(db: sqlite3.Connection, table: InputTable) -> tuple[dict[str, int], list[str]]:
    """Store the new models of `table`. Return the id of each of its names, and notes."""
    names = table.frame["model"].unique().tolist()
    stored_names = get_model_names(db)
    model_ids = match_models(db, names)
    notes = [
        f"{table.name}: the model {format_value(name)} is the study's "
        f"{format_value(stored_names[model_id])}."
        for name, model_id in model_ids.items()
        if name != stored_names[model_id]
    ]
    new_names = [name for name in names if name not in model_ids]
    model_count = len(stored_names) + len(new_names)
    if model_count > MAX_MODELS:
        raise InputError(
            f"{table.name} brings the arena to {model_count:,} models; the limit is {MAX_MODELS}."
        )
    for model_id, name in enumerate(new_names, len(stored_names)):
        db.execute("INSERT INTO models VALUES (?, ?)", (model_id, name))
        model_ids[name] = model_id
    return model_ids, notes


def _select_missing_models(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.DataFrame:
    """Return the `stored` captions of the active models that `rows` does not name."""
    active_models = stored.loc[stored["replaced"] == 0, "model"]
    return stored[stored["model"].isin(active_models) & ~stored["model"].isin(rows["model"])]


def _validate_no_rename(
    db: sqlite3.Connection, rows: pd.DataFrame, stored: pd.DataFrame, source: str
) -> None:
    """Raise if a new model in `rows` has the captions of an active model that `rows` lacks."""
    new_rows = rows[~rows["model"].isin(stored["model"])]
    missing = _select_missing_models(rows, stored)
    matches = missing.merge(new_rows, on=["image", "caption"], suffixes=("_old", "_new"))
    image_counts = missing.groupby("model")["image"].nunique()
    match_counts = matches.groupby(["model_old", "model_new"])["image"].nunique()
    names = get_model_names(db)
    renames = [
        f"{format_value(names[old_id])} to {format_value(names[new_id])}"
        for (old_id, new_id), match_count in match_counts.items()
        if match_count > RENAME_SHARE * image_counts[old_id]
    ]
    if renames:
        raise InputError(
            f"{source} renames the model {', '.join(renames)}. Restore the old name: the study "
            "stores its captions and votes under it. To add a different model, run "
            "`capaudit arena add` on a file with another name."
        )


def _validate_same_study(rows: pd.DataFrame, path: Path, input_paths: list[Path]) -> None:
    """Raise unless `path` is one of `input_paths`, either edited or moved."""
    resolved_path = path.resolve()
    input_names = {input_path.name for input_path in input_paths}
    is_edited = resolved_path in input_paths and not rows["is_new"].all()
    is_moved = resolved_path.name in input_names and not rows["is_new"].any()
    if input_paths and not (is_edited or is_moved):
        raise InputError(
            f"The database holds another study, created from {input_paths[0]}. For a new study of "
            f"{path}, name another --database. To add it to this study, run `capaudit arena add` "
            "first."
        )


def _describe_missing_models(
    db: sqlite3.Connection, rows: pd.DataFrame, stored: pd.DataFrame, source: str
) -> list[str]:
    names = get_model_names(db)
    model_ids = _select_missing_models(rows, stored)["model"].unique()
    if not len(model_ids):
        return []
    return [
        f"Active models that are not in {source}: "
        f"{format_values(names[index] for index in model_ids)}. "
        "To remove one, run `capaudit arena withdraw --model NAME`."
    ]


def _mark_groups(rows: pd.DataFrame, mask: pd.Series) -> pd.Series:
    """Extend `mask` to all `rows` of the same image and model."""
    return mask.groupby([rows["image"], rows["model"]]).transform("any")


def _mark_withdrawn_rows(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.Series:
    """Mark the `rows` of each withdrawn model or image that the file still lists.

    Such a file predates the withdrawal, so appending to it must not reactivate either.
    """
    active = stored[stored["replaced"] == 0]
    mask = pd.Series(False, rows.index)
    for column in GROUP_KEY:
        inactive_ids = rows.loc[rows["is_inactive"], column]
        mask |= rows[column].isin(inactive_ids) & ~rows[column].isin(active[column])
    return mask


def _mark_restorable_rows(rows: pd.DataFrame, stored: pd.DataFrame) -> pd.Series:
    """Mark the `rows` to apply when none is new.

    Withdrawals are undone. Corrections are reverted only by a file without any active caption.
    """
    if rows["is_inactive"].all():
        return rows["is_inactive"]
    active_groups = pd.MultiIndex.from_frame(stored.loc[stored["replaced"] == 0, GROUP_KEY])
    is_group_active = pd.MultiIndex.from_frame(rows[GROUP_KEY]).isin(active_groups)
    is_corrected = _mark_groups(rows, rows["is_inactive"]) & is_group_active
    return ~is_corrected


def _insert_captions(db: sqlite3.Connection, rows: pd.DataFrame, *, is_active: bool) -> None:
    values = rows[CAPTION_KEY].assign(replaced=int(not is_active)).itertuples(index=False)
    db.executemany(
        "INSERT INTO captions (image, model, text, replaced) VALUES (?, ?, ?, ?)", values
    )


def _activate_captions(db: sqlite3.Connection, rows: pd.DataFrame) -> int:
    """Make `rows` the only active captions of their image and model. Count the replaced ones."""
    texts_by_group = defaultdict(set)
    for image, model, text in rows[CAPTION_KEY].itertuples(index=False):
        texts_by_group[image, model].add(text)
    replaced_count = 0
    for group, texts in texts_by_group.items():
        query = "SELECT id, text, replaced FROM captions WHERE image = ? AND model = ?"
        for caption_id, text, was_replaced in db.execute(query, group).fetchall():
            is_replaced = text not in texts
            if is_replaced != was_replaced:
                db.execute(
                    "UPDATE captions SET replaced = ? WHERE id = ?", (is_replaced, caption_id)
                )
                replaced_count += is_replaced
    _insert_captions(db, rows[rows["is_new"]], is_active=True)
    return replaced_count


def _describe_self_mentions(table: InputTable) -> list[str]:
    """Report the captions that contain their model's name, which voters would see."""
    row_numbers: list[int] = []
    for model, frame in table.frame.groupby("model"):
        pattern = re.compile(rf"(?<!\w){re.escape(model)}(?!\w)")
        candidates = frame[frame["caption"].str.contains(model, regex=False)]
        row_numbers += [row.row for row in candidates.itertuples() if pattern.search(row.caption)]
    if not row_numbers:
        return []
    return [
        f"{table.name}, row {format_values(sorted(row_numbers))}: "
        "the caption shows its model's name."
    ]


def register_images(
    db: sqlite3.Connection, directory: Path, names: Collection[str]
) -> tuple[dict[str, int], list[str]]:
    """Store `directory` and the new images among `names`. Return each name's id, and notes.

    A stored image keeps its file, whatever else is added to `directory`. An image is identified
    by its file, so `42` and `42.jpg` share an id. Stored images that have no file are withdrawn,
    and get no id; `names` may include one only if it was withdrawn before.
    """
    files = [path.relative_to(directory).as_posix() for path in list_images(directory)]
    stored = {image["name"]: image for image in db.execute(STORED_IMAGES_QUERY)}
    new_names = [name for name in names if name not in stored]
    stored_files = _locate_stored_images(stored.values(), files, new_names, directory)
    new_files = match_images(new_names, files, str(directory))

    files_by_name = stored_files | new_files
    required_names = [name for name in names if name not in stored or stored[name]["is_active"]]
    if missing_names := [name for name in required_names if name not in files_by_name]:
        raise InputError(f"{directory} has no image file for {format_values(missing_names)}.")
    _validate_files(directory, files_by_name.values())

    withdrawn_names = []
    for name, image in stored.items():
        file = stored_files.get(name)
        if file is None and image["is_active"]:
            db.execute("UPDATE captions SET replaced = 1 WHERE image = ?", (image["id"],))
            withdrawn_names.append(name)
        elif file not in (None, image["file"]):
            db.execute("UPDATE images SET file = ? WHERE id = ?", (file, image["id"]))
    store_setting(db, "images", str(directory.resolve()))

    image_ids = {name: stored[name]["id"] for name in stored_files}
    ids_by_file = {file: image_ids[name] for name, file in stored_files.items()}
    next_id = len(stored)
    for name in new_names:
        file = new_files[name]
        if file not in ids_by_file:
            db.execute("INSERT INTO images VALUES (?, ?, ?)", (next_id, name, file))
            ids_by_file[file] = next_id
            next_id += 1
        image_ids[name] = ids_by_file[file]

    note = (
        f"{directory} no longer has {format_values(withdrawn_names)}: "
        "withdrawn, with the votes kept."
    )
    return image_ids, [note] if withdrawn_names else []


def _locate_stored_images(
    images: Collection[sqlite3.Row], files: list[str], new_names: list[str], directory: Path
) -> dict[str, str]:
    """Return the current file of each of `images` that has one, by name."""
    existing_files = set(files)
    located = {image["name"]: image["file"] for image in images if image["file"] in existing_files}
    # A withdrawn image was probably deleted, and a similar name is then another image.
    has_directory_moved = not located
    moved_images = [image for image in images if image["is_active"] or has_directory_moved]
    # The file may have been moved, or converted to another format.
    for column in ("file", "name"):
        unclaimed_files = sorted(existing_files - {*located.values(), *new_names})
        names = {
            image[column]: image["name"] for image in moved_images if image["name"] not in located
        }
        matches = match_images(names, unclaimed_files, str(directory))
        located |= {names[key]: file for key, file in matches.items()}
    return located


def _validate_files(directory: Path, files: Collection[str]) -> None:
    """Raise if one of `files` links outside `directory`, or has a format that browsers lack."""
    root = directory.resolve()
    if links := [file for file in files if not (root / file).resolve().is_relative_to(root)]:
        raise InputError(
            f"{directory}: {format_values(links)} links to a file outside the directory. "
            "The arena serves only files inside it; copy the images in."
        )
    if unsupported := [file for file in files if file.lower().endswith(UNSUPPORTED_SUFFIXES)]:
        raise InputError(
            f"{directory}: browsers cannot show {format_values(unsupported)}. Convert to PNG."
        )
