"""pyciderevalcap's `CiderD`, the reward of self-critical training."""

import pickle
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.coco.entries import Entries, is_text_list
from capaudit.errors import InputError
from capaudit.metrics.classic.cider import SIGMA, Frequencies, build_frequencies_from_counts
from capaudit.metrics.classic.encoding import MAX_ORDER
from capaudit.metrics.classic.overlap import score_prepared


class CiderD:
    def __init__(
        self, n: int = MAX_ORDER, sigma: float = SIGMA, df: str | PathLike[str] = "corpus"
    ) -> None:
        """`df` is "corpus", to count in each call's references, or stored frequencies: a path,
        or the name of a file `data/NAME.p`.
        """
        if n != MAX_ORDER:
            raise InputError(f"CiderD's n must be {MAX_ORDER}, not {n}.")
        self._sigma = sigma
        self._frequencies = None if df == "corpus" else _read_frequencies(df)

    def compute_score(
        self, gts: Entries, res: Sequence[Mapping[str, Any]]
    ) -> tuple[np.float64, NDArray[np.float64]]:
        """Return the mean and each score. `res` holds `{"image_id": …, "caption": [tokens]}`."""
        if not res:
            raise InputError("There are no captions to score.")
        for entry in res:
            caption = entry.get("caption") if isinstance(entry, Mapping) else None
            if not is_text_list(caption) or len(caption) != 1 or "image_id" not in entry:
                raise InputError(
                    f'res holds {entry!r:.60}, and must be a list like [{{"image_id": 1, '
                    '"caption": ["a dog runs"]}].'
                )
            if entry["image_id"] not in gts or not is_text_list(gts[entry["image_id"]]):
                raise InputError(f"gts has no list of references for image {entry['image_id']!r}.")
        references = [tuple(gts[entry["image_id"]]) for entry in res]
        if self._frequencies is None and len(set(references)) == 1:
            raise InputError(
                "CIDEr weights n-grams by inverse document frequency, so one image alone would "
                "score 0. Score more images, or give stored frequencies as `df`."
            )
        captions = [entry["caption"][0] for entry in res]
        scores = score_prepared("cider", captions, references, self._frequencies, self._sigma)
        return scores.values.mean(), scores.values

    def method(self) -> str:
        return "CIDEr-D"


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler of containers and numbers only, since a downloaded pickle could run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module not in ("collections", "builtins", "__builtin__") or name not in (
            *("defaultdict", "Counter", "OrderedDict"),
            *("dict", "float", "int", "long"),
        ):
            raise pickle.UnpicklingError(f"it refers to {module}.{name}")
        return super().find_class(module, name)


def _read_frequencies(name: str | PathLike[str]) -> Frequencies:
    paths = Path("data", f"{name}.p"), Path(name)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        raise InputError(f"CiderD's frequencies are neither in {paths[0]} nor in {paths[1]}.")
    try:
        with path.open("rb") as stream:
            contents = _RestrictedUnpickler(stream, encoding="latin1").load()
        return build_frequencies_from_counts(
            contents["document_frequency"], float(contents["ref_len"])
        )
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} must be a pickled dict of `document_frequency` and `ref_len`: {error}"
        ) from error
