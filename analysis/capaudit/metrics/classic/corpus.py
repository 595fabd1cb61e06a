"""The corpus in which CIDEr counts its document frequencies."""

from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path

import pandas as pd

from capaudit.errors import InputError

DOCUMENT_UNITS = ("images", "rows")
COCO = "coco-val2014"


@dataclass(frozen=True)
class Corpus:
    """A table (image, reference) in which to count, instead of the scored references.

    `name` identifies the contents, in signatures and as a cache key.
    """

    name: str
    references: pd.DataFrame = field(compare=False)


type FrequencySource = str | PathLike[str] | pd.DataFrame | Corpus


def resolve_frequencies(choice: FrequencySource) -> str | Corpus:
    """Return `choice` if it is in `DOCUMENT_UNITS`, or else the corpus that it specifies."""
    if isinstance(choice, Corpus):
        return choice
    if isinstance(choice, str):
        if choice in DOCUMENT_UNITS:
            return choice
        if choice == COCO:
            return _load_coco_corpus()
        if not Path(choice).exists():
            raise InputError(
                f"CIDEr's frequencies cannot come from {choice!r}: give "
                f"{', '.join([*DOCUMENT_UNITS, COCO])}, or a file of references."
            )
    from capaudit.tables.read import read_references

    table = read_references(choice)
    if table.frame["image"].nunique() < 2:
        raise InputError(f"{table.name}: CIDEr's frequencies need references of several images.")
    digest = pd.util.hash_pandas_object(table.frame[["image", "reference"]], index=False)
    return Corpus(f"custom-{int(digest.to_numpy().sum()):016x}", table.frame)


@cache
def _load_coco_corpus() -> Corpus:
    from capaudit.studies.coco_sentences import load_coco_sentences

    rows = [(image, text) for image, texts in load_coco_sentences().items() for text in texts]
    return Corpus(COCO, pd.DataFrame(rows, columns=["image", "reference"]))
