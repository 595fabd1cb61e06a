"""Metric names and sub-scores."""

import pickle

import numpy as np
import pandas as pd
import pytest

import capaudit
from capaudit.errors import InputError, UnavailableError
from capaudit.metrics.base import Batch, Metric, Scores
from capaudit.metrics.registry import METRICS, SUB_SCORES, load_metric
from capaudit.metrics.scoring import score_captions

CAPTIONS = pd.DataFrame({"image": [*"abb"], "caption": ["A dog.", "A red car.", "A red car."]})
REFERENCES = pd.DataFrame({"image": [*"ab"], "reference": ["A dog runs.", "A blue car."]})
BATCH = Batch(["A dog."], [("A dog runs.",)], ["a"])


def count_letters(batch):
    lengths = np.array([len(caption) for caption in batch.captions], dtype=float)
    parts = {"half": lengths / 2, "long_only": np.where(lengths > 6, lengths, np.nan)}
    return Scores(lengths, parts=parts, signature="v2")


LETTERS = Metric("letters", "Letters", count_letters)


def test_load_metric_returns_requested_name():
    assert [load_metric(name).name for name in METRICS] == list(METRICS)


def test_sub_score_inherits_requirements_and_extends_label():
    metric = load_metric("facts.precision")
    assert metric.label == "Facts precision"
    assert metric.english_only
    assert metric.seen == load_metric("facts").seen != ()
    assert load_metric("clipscore.cosine").needs_images
    assert pickle.loads(pickle.dumps(metric)).parent == load_metric("facts")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("facts.precison", "no sub-score 'precison'.*precision, recall"),
        ("bleu4.recall", "no sub-score 'recall'.*none"),
        ("fact.precision", "Did you mean facts.precision"),
    ],
)
def test_load_metric_unknown_sub_score_raises(name, message):
    with pytest.raises(InputError, match=message):
        load_metric(name)


def test_sub_scores_compute_parent_once():
    batches = []

    def compute_scores(batch):
        batches.append(batch)
        return count_letters(batch)

    parent = Metric("letters", "Letters", compute_scores)
    actual = score_captions(CAPTIONS, REFERENCES, ["letters.half", parent, "letters.long_only"])
    assert len(batches) == 1
    assert list(actual.table) == ["letters.half", "letters", "letters.long_only"]
    assert actual.table["letters.half"].tolist() == [3, 5, 5]
    assert actual.labels["letters.long_only"] == "Letters long only"
    assert "letters.half:v2" in actual.signature
    assert actual.parts.columns.empty


def test_undefined_sub_score_is_counted_and_excluded_from_mean():
    actual = score_captions(CAPTIONS, REFERENCES, [LETTERS, "letters.long_only"])
    assert actual.corpus["letters.long_only"] == 10
    assert "undefined for 1 of 3 captions" in actual.notes[0]


def test_sub_score_undefined_for_all_captions_raises():
    with pytest.raises(InputError, match="undefined for all 1 captions"):
        score_captions(CAPTIONS[:1], REFERENCES, [LETTERS, "letters.long_only"])


def test_unknown_sub_score_of_custom_metric_raises():
    with pytest.raises(InputError, match=r"no sub-score 'third'.*half, long_only"):
        score_captions(CAPTIONS, REFERENCES, [LETTERS, "letters.third"])


def test_unavailable_parent_skips_sub_score():
    def raise_unavailable(batch):
        raise UnavailableError("install it")

    actual = score_captions(
        CAPTIONS, None, [Metric("big", "Big", raise_unavailable, False), "big.x"]
    )
    assert actual.left_out == {"big": "install it", "big.x": "install it"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spice", "capture", "embedding", "facts", "ensemble"])
def test_declared_sub_scores_equal_computed_parts(name):
    try:
        parts = load_metric(name).compute(BATCH).parts
    except UnavailableError as error:
        pytest.skip(str(error))
    assert set(SUB_SCORES[name]) == set(parts)
    actual = capaudit.score(CAPTIONS, REFERENCES, metrics=f"{name}.recall")
    assert actual.table[f"{name}.recall"].iloc[0] == pytest.approx(parts["recall"][0])
