"""The drop-in for pyciderevalcap, against pycocoevalcap's scorer, which it was derived from."""

import os
import pickle

import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.cider.cider_scorer import CiderScorer

from capaudit.coco import CiderD
from capaudit.errors import InputError
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences


@pytest.fixture(scope="module")
def texts():
    return [tokenize(sentences) for sentences in list(load_coco_sentences().values())[:60]]


def test_cider_d_batch_frequencies_equal_pycocoevalcap(texts):
    gts = {image: sentences[2:] for image, sentences in enumerate(texts)}
    res = [{"image_id": image, "caption": [text]} for image in gts for text in texts[image][:2]]
    res = [*res[5:], {"image_id": 9, "caption": [""]}]
    expected = Cider().compute_score(
        {index: gts[entry["image_id"]] for index, entry in enumerate(res)},
        {index: entry["caption"] for index, entry in enumerate(res)},
    )
    mean, values = CiderD().compute_score(gts, res)
    np.testing.assert_allclose([mean, *values], [expected[0], *expected[1]], rtol=1e-9)


def test_cider_d_stored_frequencies_equal_pycocoevalcap(texts, tmp_path, monkeypatch):
    original = CiderScorer()
    for sentences in texts:
        original += sentences[0], sentences[1:]
    original.compute_doc_freq()
    contents = {"document_frequency": original.document_frequency, "ref_len": len(texts)}
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "train.p").write_bytes(pickle.dumps(contents, protocol=2))
    expected = original.compute_cider()
    gts = {image: sentences[1:] for image, sentences in enumerate(texts)}
    res = [{"image_id": image, "caption": texts[image][:1]} for image in (7, 3, 7)]
    for df in "train", tmp_path / "data" / "train.p":
        values = CiderD(df=df).compute_score(gts, res)[1]
        np.testing.assert_allclose(values, np.take(expected, [7, 3, 7]), rtol=1e-9)


def test_cider_d_invalid_frequency_file_raises(tmp_path):
    with pytest.raises(InputError, match=r"absent\.p"):
        CiderD(df="absent")
    for content, cause in (os.getcwd, "refers to .*getcwd"), ({"a": 1}, "document_frequency"):
        (tmp_path / "df.p").write_bytes(pickle.dumps(content))
        with pytest.raises(InputError, match=cause):
            CiderD(df=tmp_path / "df.p")


@pytest.mark.parametrize(
    ("res", "message"),
    [
        ({1: ["a dog"]}, "must be a list like"),
        ([{"image_id": 1, "caption": "a dog"}], "must be a list like"),
        ([{"image_id": 2, "caption": ["a dog"]}], "image 2"),
        ([{"image_id": 1, "caption": ["a dog"]}], "one image alone"),
    ],
)
def test_cider_d_invalid_entry_raises(res, message):
    with pytest.raises(InputError, match=message):
        CiderD().compute_score({1: ["a dog"]}, res)
