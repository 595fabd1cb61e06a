"""pycocoevalcap's `gts` and `res`: by image, its references, and a list of its one caption."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeGuard

from capaudit.errors import InputError
from capaudit.metrics.base import CaptionError, Scores
from capaudit.metrics.classic.cider import SIGMA
from capaudit.metrics.classic.overlap import score_tokenized

Entries = Mapping[Any, Sequence[str]]


def check_entries(gts: Entries, res: Entries, *, allow_empty: bool = False) -> None:
    """Raise, naming the image, unless each has one caption and references that are not empty."""
    for image in res:
        if image not in gts:
            raise InputError(f"Image {image!r} has a caption in res, and no references in gts.")
    if not gts:
        raise InputError("There are no captions to score.")
    for image, references in gts.items():
        if image not in res:
            raise InputError(f"Image {image!r} has references in gts, and no caption in res.")
        if not is_text_list(res[image]) or len(res[image]) != 1:
            raise InputError(f"res[{image!r}] must be a list of one string: the tokenized caption.")
        if not is_text_list(references):
            raise InputError(f"gts[{image!r}] must be a list of strings: the tokenized references.")
        if not allow_empty and not all(map(str.strip, references)):
            raise InputError(f"gts[{image!r}] holds an empty reference. Remove it.")


def score_entries(
    gts: Entries, res: Entries, names: Collection[str], sigma: float = SIGMA
) -> dict[str, Scores]:
    """Compute the metrics `names` for validated entries, in the order of `gts`."""
    captions = [res[image][0] for image in gts]
    try:
        return score_tokenized(captions, list(gts.values()), names, sigma=sigma)
    except CaptionError as error:
        raise InputError(f"Image {list(gts)[error.position]!r}: {error.cause}.") from error


def is_text_list(value: Any) -> TypeGuard[Sequence[str]]:
    is_sequence = isinstance(value, list | tuple) and len(value) > 0
    return is_sequence and all(isinstance(text, str) for text in value)
