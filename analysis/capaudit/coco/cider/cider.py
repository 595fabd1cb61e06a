"""pycocoevalcap's `Cider`."""

import numpy as np
from numpy.typing import NDArray

from capaudit.coco.entries import Entries, check_entries, score_entries
from capaudit.errors import InputError
from capaudit.metrics.classic.cider import SIGMA
from capaudit.metrics.classic.encoding import MAX_ORDER


class Cider:
    def __init__(
        self, test: object = None, refs: object = None, n: int = MAX_ORDER, sigma: float = SIGMA
    ) -> None:
        """`test` and `refs` are unused, as in the original."""
        if n != MAX_ORDER:
            raise InputError(f"Cider's n must be {MAX_ORDER}, not {n}.")
        self._sigma = sigma

    def compute_score(self, gts: Entries, res: Entries) -> tuple[np.float64, NDArray[np.float64]]:
        """Return the mean and the per-image CIDEr-D, with document frequencies from `gts`."""
        check_entries(gts, res)
        if len(gts) == 1:
            raise InputError(
                "CIDEr weights n-grams by inverse document frequency, so one image alone would "
                "score 0. Score more images, or name a corpus to count in: "
                'capaudit.score(..., frequencies="coco-val2014").'
            )
        values = score_entries(gts, res, ["cider"], self._sigma)["cider"].values
        return values.mean(), values

    def method(self) -> str:
        return "CIDEr"
