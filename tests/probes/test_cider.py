from itertools import permutations

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider

from capaudit.metrics.ptb import tokenize
from capaudit.probes import cider
from capaudit.probes.captions import load_shuffled_images, select_by_word
from capaudit.studies import controlled
from support.probe_tables import compute_reference_cider, get_row, strip_punctuation


@pytest.fixture(scope="module")
def lengths():
    return cider.estimate_length_effects(30)


def test_mismatch_effects_match_pycocoevalcap():
    study = controlled.build_controlled(scenes=15)
    rows = study.captions.merge(study.references, on="image")
    rows = rows.assign(
        caption=rows["caption"].map(strip_punctuation),
        reference=rows["reference"].map(strip_punctuation),
    )
    rows["cider"] = compute_reference_cider(rows["caption"], zip(rows["reference"]))
    wins = {"shorter than both": [], "longer than both": []}
    for _, scene in rows.groupby("image"):
        for long, short in permutations(scene.itertuples(), 2):
            long_length, short_length, reference_length = (
                t.count(" ") for t in (long.caption, short.caption, long.reference)
            )
            if long_length > short_length and not short_length <= reference_length <= long_length:
                side = (
                    "shorter than both" if reference_length < short_length else "longer than both"
                )
                wins[side].append(long.cider > short.cider)
    table = cider.estimate_mismatch_effects(study)
    for side, outcomes in wins.items():
        assert get_row(table, references=side, rater="cider").value == pytest.approx(
            np.mean(outcomes), abs=0.03
        )
    assert np.mean(wins["shorter than both"]) < 0.1 < 0.9 < np.mean(wins["longer than both"])


def test_corpus_effects_scored_images_match_pycocoevalcap():
    images = select_by_word(cider.TOPIC, load_shuffled_images(0))[:30]
    references_by_image = {image.id: tokenize(image.sentences[1:]) for image in images}
    captions_by_image = {image.id: tokenize(image.sentences[:1]) for image in images}
    table = cider.estimate_corpus_effects(30)
    alone = get_row(table, corpus="The scored images alone", statistic="score")
    assert alone.value == pytest.approx(
        Cider().compute_score(references_by_image, captions_by_image)[0]
    )
    assert get_row(table, corpus="All of COCO", statistic="score").value > alone.value


def test_length_effects_follow_gaussian_penalty(lengths):
    kept_rows = lengths.query("statistic == 'kept'")
    assert len(kept_rows) == 22
    # The penalty at the mean difference is near the mean penalty, not equal to it.
    penalty = np.exp(-(kept_rows["extra_words"] ** 2) / 72)
    assert list(kept_rows["value"]) == pytest.approx(list(penalty), abs=0.05)


def test_length_effects_extra_words_are_symmetric(lengths):
    extra = lengths.query("statistic == 'kept' and length == 'long'")["extra_words"].to_numpy()
    assert extra == pytest.approx(-extra[::-1])


def test_clipping_effects_follow_formula():
    table = cider.compute_clipping_effects()
    in_caption, in_reference = table["in_caption"], table["in_reference"]
    norms = np.sqrt((in_caption**2 + 10 - in_caption) * (in_reference**2 + 10 - in_reference))
    assert list(table["value"]) == pytest.approx(
        list(2.5 * np.minimum(in_caption, in_reference) * in_reference / norms)
    )
