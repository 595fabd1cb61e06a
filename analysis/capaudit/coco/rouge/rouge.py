"""pycocoevalcap's `Rouge`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from capaudit.coco.entries import Entries, check_entries, score_entries
from capaudit.metrics.classic.rouge import BETA


class Rouge:
    @property
    def beta(self) -> float:
        return BETA

    def compute_score(self, gts: Entries, res: Entries) -> tuple[np.float64, NDArray[np.float64]]:
        """Return the mean and the per-image ROUGE-L of `res` against `gts`."""
        check_entries(gts, res)
        values = score_entries(gts, res, ["rouge-l"])["rouge-l"].values
        return values.mean(), values

    def calc_score(self, candidate: Sequence[str], refs: Sequence[str]) -> float:
        """Return the ROUGE-L of `candidate`, a list of one caption, against `refs`."""
        return float(self.compute_score({0: refs}, {0: candidate})[0])

    def method(self) -> str:
        return "Rouge"
