"""The pool of active captions from which battles are drawn. Changing it never changes a vote."""

import sqlite3
from collections.abc import Collection, Iterable
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.arena.database import generate_token, open_transaction, store_setting
from capaudit.errors import InputError
from capaudit.stats.bradley_terry import label_components
from capaudit.tables.images import match_images
from capaudit.tables.rows import normalize_model_name
from capaudit.tables.table import format_values

# An SQL condition on `battles`: both models have an active caption of the battle's image.
IS_BATTLE_ACTIVE = " AND ".join(
    f"""EXISTS (SELECT 1 FROM captions AS c
        WHERE c.image = battles.image AND c.model = battles.{side} AND NOT c.replaced)"""
    for side in ("low", "high")
)


def get_model_names(db: sqlite3.Connection) -> list[str]:
    """Return the models' names, indexed by id, as the organiser's page and the export show them.

    A format 1 database may hold names that readers cannot distinguish, such as `LLaVA` and
    `llava`. They were compared as separate models, so the later one is numbered: `llava (2)`.
    """
    stored_names = _get_stored_model_names(db)
    stored_keys = set(map(normalize_model_name, stored_names))
    names_by_key: dict[str, str] = {}
    for name in stored_names:
        if normalize_model_name(name) in names_by_key:
            reserved_keys = stored_keys | set(names_by_key)
            name = _make_numbered_name(name, reserved_keys)
        names_by_key[normalize_model_name(name)] = name
    return list(names_by_key.values())


def match_models(db: sqlite3.Connection, names: Iterable[str]) -> dict[str, int]:
    """Return the id of each of `names` that is a stored model, in any spelling."""
    ids_by_name = {name: index for index, name in enumerate(_get_stored_model_names(db))}
    ids_by_key = {
        normalize_model_name(name): index for index, name in enumerate(get_model_names(db))
    }
    model_ids = {
        name: ids_by_name.get(name, ids_by_key.get(normalize_model_name(name))) for name in names
    }
    return {name: index for name, index in model_ids.items() if index is not None}


def get_image_names(db: sqlite3.Connection) -> list[str]:
    """Return the images' names, indexed by id."""
    return [name for (name,) in db.execute("SELECT name FROM images ORDER BY id")]


def get_caption_mask(db: sqlite3.Connection) -> NDArray[np.bool_]:
    """Return a (models, images) array: whether the model has an active caption of the image."""
    shape = len(_get_stored_model_names(db)), len(get_image_names(db))
    caption_mask = np.zeros(shape, dtype=bool)
    for model, image in db.execute("SELECT model, image FROM captions WHERE NOT replaced"):
        caption_mask[model, image] = True
    return caption_mask


def count_shared_images(caption_mask: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Return a (models, models) array: the number of images that both models have captioned."""
    return np.asarray(caption_mask.astype(float) @ caption_mask.T)


def withdraw_captions(
    db: sqlite3.Connection, models: Collection[str], images: Collection[str]
) -> int:
    """Deactivate the captions of `images` by `models`, and return their number.

    An empty `models` or `images` selects all.
    """
    with open_transaction(db):
        model_ids = match_models(db, models)
        if unknown_models := [model for model in models if model not in model_ids]:
            raise InputError(
                f"The study has no model {format_values(unknown_models)}: "
                f"{format_values(get_model_names(db))}."
            )
        image_names = get_image_names(db)
        image_matches = match_images(images, image_names, "The study")
        if unknown_images := [image for image in images if image not in image_matches]:
            raise InputError(f"The study has no image {format_values(unknown_images)}.")
        active_captions = db.execute("SELECT id, model, image FROM captions WHERE NOT replaced")
        caption_ids = [
            (caption_id,)
            for caption_id, model_id, image_id in active_captions
            if (not models or model_id in model_ids.values())
            and (not images or image_names[image_id] in image_matches.values())
        ]
        db.executemany("UPDATE captions SET replaced = 1 WHERE id = ?", caption_ids)
        finalize_pool(db, "Nothing was withdrawn")
    return len(caption_ids)


def finalize_pool(db: sqlite3.Connection, error_prefix: str) -> None:
    """Validate the active captions, and update the tables that depend on them."""
    _validate_rankable(db, error_prefix)
    # A second voter must see the same texts as the first, so such a battle is not repeated.
    db.execute(
        """UPDATE battles SET awaits_second = 0 WHERE awaits_second AND EXISTS
        (SELECT 1 FROM captions WHERE captions.id IN (low_caption, high_caption) AND replaced)"""
    )
    db.execute("DELETE FROM dealt")
    db.execute(
        f"""INSERT INTO dealt SELECT voter, low, high, count(*) FROM battles
        WHERE {IS_BATTLE_ACTIVE} GROUP BY voter, low, high"""
    )
    store_setting(db, "revision", generate_token())


def _get_stored_model_names(db: sqlite3.Connection) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM models ORDER BY id")]


def _make_numbered_name(name: str, reserved_keys: Collection[str]) -> str:
    candidates = (f"{name} ({number})" for number in count(2))
    return next(
        candidate
        for candidate in candidates
        if normalize_model_name(candidate) not in reserved_keys
    )


def _validate_rankable(db: sqlite3.Connection, error_prefix: str) -> None:
    """Raise unless the active models are two or more, and connected by shared images."""
    caption_mask = get_caption_mask(db)
    is_active = caption_mask.any(axis=1)
    models = pd.Series(get_model_names(db))[is_active]
    if len(models) < 2:
        raise InputError(
            f"{error_prefix}: at most one model would be active, and a battle needs two."
        )
    component_ids = label_components(count_shared_images(caption_mask[is_active]))
    if len(set(component_ids)) > 1:
        components = "; ".join(format_values(names) for _, names in models.groupby(component_ids))
        raise InputError(
            f"{error_prefix}: these groups of models would have no image in common, so they could"
            f" not be ranked together: {components}. For a separate study, name another --database."
        )
