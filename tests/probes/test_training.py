from itertools import combinations

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

import capaudit
from capaudit.analyses.general.training import analyse_training
from capaudit.metrics.ptb import tokenize
from capaudit.probes.captioner import Captioner, train_captioner
from capaudit.probes.training import compute_overlap


def test_compute_overlap_equals_mean_jaccard_index():
    texts = ["a red bus", "a bus", "two cats", "a red bus"]
    sets = [set(text.split()) for text in texts]
    expected = np.mean([len(a & b) / len(a | b) for a, b in combinations(sets, 2)])
    assert compute_overlap(texts, np.ones((1, 4)))[0] == pytest.approx(expected)


def test_training_score_change_matches_pycocoevalcap(task):
    cider = capaudit.Scorer(task.references)
    result = analyse_training(task, {"cider": cider}, ["cider", "bleu1"], steps=8)
    untrained, trained = Captioner(task.stock), train_captioner(task, cider, 8)
    references_by_image = dict(enumerate(map(tokenize, task.test["references"])))
    before, after = (
        Cider().compute_score(
            references_by_image, dict(enumerate([t] for t in tokenize(captions)))
        )[0]
        for captions in (
            captioner.describe(captioner.compute_features(task.test))
            for captioner in (untrained, trained)
        )
    )
    summary = result["training_summary"].set_index(["target", "measure"])["value"]
    assert summary["cider", "Rewarded score"] == pytest.approx(after / before - 1)
    gain = result["training_scores"].query("target == 'cider' and statistic == 'gain'")
    [gamed] = result["training_gaming"]["value"]
    assert gamed == pytest.approx(gain["value"].iloc[0] - gain["value"].iloc[1])
    again = analyse_training(task, {"cider": cider}, ["cider", "bleu1"], steps=8)
    assert again.finding == result.finding
