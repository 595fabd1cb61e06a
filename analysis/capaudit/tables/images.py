"""Match image ids with files, and with the ids of another table."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, starmap
from pathlib import Path, PurePosixPath

import pandas as pd

from capaudit.errors import InputError
from capaudit.filesystem import get_cache_directory, write_atomically
from capaudit.tables.table import format_value, format_values

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff")
SUFFIX = rf"\.(?:{'|'.join(suffix[1:] for suffix in SUFFIXES)})"
# In lower case: a file name, path or address, perhaps with a query or a caption's number.
IMAGE_NAME = rf".+{SUFFIX}(?:[?#].*)?"
COCO_NAME = re.compile(r"(?i:COCO_[a-z]+\d{4}_)?(\d{12})")
LABEL_STUDIO_PREFIX = re.compile(r"^/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)")


def validate_image_directory(directory: str | os.PathLike[str] | None) -> None:
    """Raise unless `directory` is None or an existing directory."""
    if directory is not None and not Path(directory).is_dir():
        raise InputError(f"{directory} is not a directory of images.")


def list_images(directory: str | os.PathLike[str]) -> list[Path]:
    """Return the sorted paths of the images under `directory`, except hidden ones."""
    root = Path(directory)
    validate_image_directory(root)
    paths: list[Path] = []
    for parent, subdirectories, files in os.walk(root):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        names = (name for name in files if name.lower().endswith(SUFFIXES))
        paths += (Path(parent, name) for name in names if not name.startswith("."))
    return sorted(paths)


def find_images(
    directory: str | os.PathLike[str], ids: Iterable[str], files: Mapping[str, str] | None = None
) -> dict[str, Path]:
    """Return the path of each of `ids`, whose file is named after it or in COCO's format.

    Ids are looked up in a listing of `directory`, so none resolves outside it. `files` gives the
    file names of ids that differ from them, as in a COCO annotation file.
    """
    paths = {path.relative_to(directory).as_posix(): path for path in list_images(directory)}
    names = {image: (files or {}).get(image, str(image)) for image in ids}
    matches = match_images(names.values(), paths, str(directory))
    if missing := [image for image, name in names.items() if name not in matches]:
        raise InputError(f"{directory} has no image file for {format_values(missing)}.")
    image_paths = {image: paths[matches[name]] for image, name in names.items()}
    root = Path(directory).resolve()
    for path in image_paths.values():
        if path.is_symlink() and not path.resolve().is_relative_to(root):
            raise InputError(f"{path} is a link that leads out of {directory}. Copy the image in.")
    return image_paths


def unpack_images(images: pd.Series, ids: pd.Series) -> Path:
    """Write `images` to a cache directory under their `ids`. Both are indexed by row."""
    unique_ids = ids[ids.index.isin(images.index)].dropna().drop_duplicates()
    digest = hashlib.sha256()
    for row, image in unique_ids.items():
        digest.update(image.encode() + images[row])
    directory = get_cache_directory("images") / digest.hexdigest()[:16]
    for row, image in unique_ids.items():
        parts = PurePosixPath(image.replace("\\", "/").replace(":", "/")).parts
        name = "/".join(part for part in parts if part.strip("/."))
        # Image readers go by the content, so any image suffix will do.
        file = directory / (name if name.lower().endswith(SUFFIXES) else f"{name}.jpg")
        if not file.exists():
            with write_atomically(file) as temporary_path:
                temporary_path.write_bytes(images[row])
    return directory


def match_images(
    requested: Iterable[str], available: Iterable[str], source_name: str
) -> dict[str, str]:
    """Return the matching id in `available` for each id in `requested` that has one.

    An exact match comes first. Otherwise one id must be a shorter form of the other, so `a/1.jpg`
    matches `1.jpg` and `1`, but neither `b/1.jpg` nor `1.png`. Letter case only breaks ties.
    """
    names, ids = dict.fromkeys(available), dict.fromkeys(requested)
    matches = {image: image for image in ids if image in names}
    if len(matches) == len(ids):
        return matches
    claimed = dict(matches)
    indexes = [_FormIndex(names, str), _FormIndex(names, str.lower)]
    for image in (image for image in ids if image not in names):
        candidates = indexes[0].find_closest(image) or indexes[1].find_closest(image)
        if len(candidates) > 1:
            raise InputError(
                f"{source_name}: image {format_value(image)} could be "
                f"any of {format_values(candidates)}."
            )
        if candidates:
            if (other_image := claimed.setdefault(candidates[0], image)) != image:
                both = format_values([other_image, image])
                raise InputError(
                    f"{source_name}: {format_value(candidates[0])} could "
                    f"be either of the images {both}."
                )
            matches[image] = candidates[0]
    return matches


def group_equivalent_ids(ids: Iterable[str]) -> list[list[str]]:
    """Return the groups of distinct `ids` that are all spellings of one image."""
    names = list(ids)
    keys = [
        name if name.isdecimal() and len(name) != 12 else _list_forms(name.lower())[-1]
        for name in names
    ]
    if len(set(keys)) == len(keys):
        return []
    groups = defaultdict(list)
    for key, name in zip(keys, names, strict=True):
        groups[key].append(name)
    return [
        group
        for group in groups.values()
        if len(group) > 1 and all(starmap(_is_equivalent, combinations(group, 2)))
    ]


def _is_equivalent(first: str, second: str) -> bool:
    first_forms, second_forms = _list_forms(first.lower()), _list_forms(second.lower())
    return first_forms[0] in second_forms or second_forms[0] in first_forms


@dataclass
class _FormIndex:
    """An index of `names` by their forms, after `case` is applied."""

    names: Iterable[str]
    case: Callable[[str], str]

    def find_closest(self, image: str) -> list[str]:
        """Return the names that are longer forms of `image`, or else the shorter ones."""
        by_full_form, by_any_form = self._index
        forms = _list_forms(self.case(image))
        return by_any_form.get(forms[0]) or [
            name for form in forms for name in by_full_form.get(form, ())
        ]

    @cached_property
    def _index(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        by_full_form, by_any_form = defaultdict(list), defaultdict(list)
        for name in self.names:
            forms = _list_forms(self.case(name))
            by_full_form[forms[0]].append(name)
            for form in forms:
                by_any_form[form].append(name)
        return by_full_form, by_any_form


def _list_forms(image: str) -> list[str]:
    """Return `image`, then its forms without directories, without suffix, and as a COCO id."""
    path = unicodedata.normalize("NFKC", image).replace("\\", "/").removeprefix("./")
    if path.endswith(".") and path[-2:-1].isalnum():
        path = path[:-1]
    if path.startswith("/data/"):
        path = LABEL_STUDIO_PREFIX.sub("", path)
    elif "://" in path and re.fullmatch(IMAGE_NAME, path.lower()):
        path = re.sub(rf"(?i)({SUFFIX})[?#].*", r"\1", path)
    parts = path.split("/")
    if ".." in parts:
        return [path]
    forms = ["/".join(parts[start:]) for start in range(len(parts))]
    if path.lower().endswith(SUFFIXES):
        forms += [form.rpartition(".")[0] for form in forms]
    if coco := COCO_NAME.fullmatch(forms[-1]):
        forms.append(str(int(coco[1])))
    return forms
