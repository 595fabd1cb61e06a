"""pycocoevalcap's `Bleu`."""

import numpy as np

from capaudit.coco.entries import Entries, check_entries, score_entries
from capaudit.errors import InputError
from capaudit.metrics.classic import bleu
from capaudit.metrics.classic.encoding import MAX_ORDER


class Bleu:
    def __init__(self, n: int = MAX_ORDER) -> None:
        if not 1 <= n <= MAX_ORDER:
            raise InputError(f"Bleu's n must be from 1 to {MAX_ORDER}, not {n}.")
        self._n = n

    def compute_score(
        self, gts: Entries, res: Entries, verbose: int = 1
    ) -> tuple[list[float], list[list[float]]]:
        """Return the corpus scores and the per-image scores of BLEU-1 to BLEU-n."""
        check_entries(gts, res)
        names = [f"bleu{order}" for order in range(1, self._n + 1)]
        scores = score_entries(gts, res, names)
        if verbose > 0:
            self._print_totals(np.asarray(scores["bleu1"].statistics).sum(axis=0).tolist())
        corpus = [scores[name].compute_corpus_score() for name in names]
        return corpus, [scores[name].values.tolist() for name in names]

    def method(self) -> str:
        return "Bleu"

    def _print_totals(self, totals: list[int]) -> None:
        length, reference_length = totals[bleu.LENGTH], totals[bleu.REFERENCE_LENGTH]
        guess, correct = totals[bleu.NGRAMS][: self._n], totals[bleu.MATCHES][: self._n]
        print({"testlen": length, "reflen": reference_length, "guess": guess, "correct": correct})
        print("ratio:", (length + 1e-15) / (reference_length + 1e-9))
