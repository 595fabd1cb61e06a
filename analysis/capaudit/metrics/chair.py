"""CHAIR (Rohrbach et al. 2018): how often captions mention COCO objects that the image lacks.

Options:
    objects: The ground truth, as a path or DataFrame: `image, object` rows, or COCO's instances
        file. Objects that the references mention are added to it, or replace it if it is omitted.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache, partial
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from capaudit.errors import InputError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.markup import strip_markup
from capaudit.studies.download import fetch_pinned_file
from capaudit.tables.images import match_images
from capaudit.tables.limits import MAX_FILE_BYTES
from capaudit.tables.read import read_columns

SYNONYMS_FILE = "chair/synonyms.txt"

# As in the original's tokenizer, a hyphenated word is one token, and punctuation separates the
# words of a two-word name.
_TOKEN = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_IRREGULAR_ENDINGS = {
    "man": "men",
    "child": "children",
    "person": "people",
    "mouse": "mice",
    "goose": "geese",
    "knife": "knives",
    "calf": "calves",
    "thief": "thieves",
    "bus": "busses",
}
_ANIMALS = ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe")
# Phrases in which a synonym has another meaning, each with the one word that counts.
_EXCEPTIONS = {
    **{
        f"{age} {animal}": animal
        for age in ("baby", "adult")
        for animal in (*_ANIMALS, "animal", "cub")
    },
    "passenger jet": "jet",
    "passenger train": "train",
    "toilet seat": "toilet",
    "train track": "track",
}
_COCO_FIELDS = {"images", "annotations", "categories", "id", "name", "image_id", "category_id"}

# Maps a name of one or two words, singular or plural, to its COCO class; None if it has none.
Lexicon = Mapping[str, str | None]


def build_lexicon(synonym_table: str) -> Lexicon:
    """Build the lexicon from `synonym_table`, whose lines list a class and then its synonyms."""
    classes: dict[str, str | None] = {}
    for line in synonym_table.lower().splitlines():
        names = [name.strip() for name in line.split(",")]
        classes |= dict.fromkeys(names, names[0])
    classes |= {phrase: classes.get(word) for phrase, word in _EXCEPTIONS.items()}
    plurals = {plural: classes[name] for name in classes for plural in _generate_plurals(name)}
    return plurals | classes


def find_mentions(text: str, lexicon: Lexicon) -> list[str]:
    """Return the COCO class of each object mention in `text`, in order and with repeats."""
    tokens = _TOKEN.findall(strip_markup(text).lower())
    names = []
    index = 0
    while index < len(tokens):
        bigram = " ".join(tokens[index : index + 2])
        is_bigram = bigram in lexicon
        names.append(bigram if is_bigram else tokens[index])
        index += 2 if is_bigram else 1
    if any(name.startswith("toilet") and name in lexicon for name in names):
        names = [name for name in names if name not in ("seat", "seats")]
    return [category for name in names if (category := lexicon.get(name))]


def _generate_plurals(name: str) -> Iterator[str]:
    if name.endswith(("s", "x", "ch", "sh")):
        yield f"{name}es"
    else:
        yield f"{name}s"
    if name.endswith(("y", "o")):
        yield re.sub("y$", "i", name) + "es"
    for singular, plural in _IRREGULAR_ENDINGS.items():
        if name.endswith(singular):
            yield name.removesuffix(singular) + plural


@cache
def _load_lexicon() -> Lexicon:
    return build_lexicon(fetch_pinned_file(SYNONYMS_FILE).read_text(encoding="utf-8"))


def _read_objects(source: Any, lexicon: Lexicon) -> tuple[str, Mapping[str, set[str]]]:
    """Read `source` into its name for messages and each image's COCO classes."""
    rows = None
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".json":
        rows = _read_instances(Path(source))
    if rows is None:
        table = read_columns(source, "objects", ("image", "object"))
        source_name, rows = table.name, table.frame
    else:
        source_name = str(source)
    objects: dict[str, set[str]] = defaultdict(set)
    rows = rows.fillna({"object": ""}).drop_duplicates(["image", "object"])
    for image, name, row in rows[["image", "object", "row"]].itertuples(index=False):
        categories = objects[str(image)]
        normalized_name = " ".join(str(name).lower().replace("_", " ").split())
        if category := lexicon.get(normalized_name):
            categories.add(category)
        elif normalized_name:
            raise InputError(
                f"{source_name}, row {row}: the object {name!r} is not one of COCO's 80 classes "
                "or their synonyms."
            )
    return source_name, objects


def _read_instances(path: Path) -> pd.DataFrame | None:
    """Read COCO's instances file as `image, object, row`; None if `path` is any other file."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return None
    return _parse_instances(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _parse_instances(path: Path, modified_time: int) -> pd.DataFrame | None:
    """Cached by `modified_time`, since both CHAIR metrics read a file of hundreds of megabytes."""

    def drop_geometry(record: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in record.items() if key in _COCO_FIELDS}

    try:
        document = json.loads(path.read_bytes(), object_hook=drop_geometry)
    except ValueError, RecursionError:
        return None  # The table reader reports the syntax error.
    if not isinstance(document, dict) or "annotations" not in document:
        return None
    try:
        names = {category["id"]: category["name"] for category in document["categories"]}
        rows = [(image["id"], "", 0) for image in document.get("images", ())]
        for number, annotation in enumerate(document["annotations"], start=1):
            rows.append((annotation["image_id"], names[annotation["category_id"]], number))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{path} is not a COCO instances file ({type(error).__name__}: {error}). It needs "
            "`categories`, and `annotations` with `image_id` and `category_id`."
        ) from error
    return pd.DataFrame(rows, columns=["image", "object", "row"])


def _match_objects(batch: Batch, lexicon: Lexicon) -> tuple[dict[str, set[str]], tuple[str, ...]]:
    """Return the annotated classes of each image in `batch`, and a note on the unlisted images."""
    source_name, objects = _read_objects(batch.options["objects"], lexicon)
    images = [*dict.fromkeys(batch.images)]
    matches = match_images(images, objects, source_name)
    unlisted = [image for image in images if image not in matches]
    notes: tuple[str, ...] = ()
    if unlisted:
        notes = (
            f"{source_name} lists no object for {len(unlisted):,} of {len(images):,} images, such "
            f"as {unlisted[0]!r}. CHAIR counts only their references' objects as present.",
        )
    # About 1% of COCO's images have no object, and so have no row.
    if 2 * len(unlisted) > len(images):
        raise InputError(
            f"{source_name} has no row for {len(unlisted):,} of {len(images):,} images, such as "
            f"{unlisted[0]!r}. Use the captions' image ids; an image without objects takes a row "
            "with an empty `object`."
        )
    return {image: objects[match] for image, match in matches.items()}, notes


def _compute_scores(batch: Batch, *, per_mention: bool) -> Scores:
    lexicon = _load_lexicon()
    label = (CHAIR_I if per_mention else CHAIR_S).label
    if batch.options.get("objects") is not None:
        annotated, notes = _match_objects(batch, lexicon)
        signature = f"objects={_hash_objects(annotated)}"
    elif all(batch.references):
        annotated = {}
        notes = (
            "CHAIR ran without --objects, so an object that the references omit counts as "
            "hallucinated. The scores are higher than published CHAIR scores.",
        )
        signature = "objects=references"
        label += " (references only)"
    else:
        raise InputError("CHAIR needs ground truth: give --objects, references, or both.")
    if not any(batch.references):
        label += " (objects only)"
        signature += ",references=none"

    get_mentions = cache(partial(find_mentions, lexicon=lexicon))
    counts = np.zeros((len(batch.captions), 2))
    for index, image in enumerate(batch.images):
        present = set(annotated.get(image, ())).union(*map(get_mentions, batch.references[index]))
        mentions = get_mentions(batch.captions[index])
        counts[index] = sum(category not in present for category in mentions), len(mentions)
    return Scores(
        _compute_share(counts) if per_mention else (counts[:, 0] > 0).astype(np.float64),
        parts={"hallucinated": counts[:, 0], "mentions": counts[:, 1]},
        signature=signature,
        notes=notes,
        label=label,
        statistics=counts if per_mention else None,
        pool=_compute_share if per_mention else None,
    )


def _compute_share(counts: NDArray[Any]) -> NDArray[np.float64]:
    """Divide hallucinated mentions (column 0) by all mentions (column 1); 0 without mentions."""
    return np.asarray(counts[:, 0] / np.maximum(counts[:, 1], 1))


def _hash_objects(objects: Mapping[str, set[str]]) -> str:
    rows = sorted((image, sorted(names)) for image, names in objects.items())
    return sha256(json.dumps(rows).encode()).hexdigest()[:8]


def _define_metric(name: str, *, per_mention: bool) -> Metric:
    return Metric(
        name,
        name.upper(),
        partial(_compute_scores, per_mention=per_mention),
        english_only=True,
        options=("objects",),
        lower_is_better=True,
    )


CHAIR_S = _define_metric("chair-s", per_mention=False)
CHAIR_I = _define_metric("chair-i", per_mention=True)
