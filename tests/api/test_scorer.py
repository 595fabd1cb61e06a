"""`capaudit.Scorer` against pycocoevalcap and against `score`."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

import capaudit
from capaudit import Scorer
from capaudit.errors import InputError
from capaudit.metrics.ptb import tokenize
from capaudit.metrics.registry import CLASSIC
from capaudit.studies.coco_sentences import load_coco_sentences

ORIGINALS = {
    "cider": lambda gts, res: Cider().compute_score(gts, res)[1],
    "rouge-l": lambda gts, res: Rouge().compute_score(gts, res)[1],
    "bleu4": lambda gts, res: Bleu().compute_score(gts, res, 0)[1][3],
}
IDS = {1: [[5, 6, 7, 8]], 2: [[5, 9, 10, 11], [12, 9]]}
TEXTS = {1: ["a red car"], 2: ["a blue sky"]}


@pytest.fixture(scope="module")
def coco():
    """Each of 40 images' caption, and its references."""
    images = list(load_coco_sentences().items())[:40]
    return {image: texts[0] for image, texts in images}, {image: t[1:] for image, t in images}


def count_shared_words(caption, references):
    return len(set(caption.split()) & set(references[0].split()))


@pytest.mark.parametrize("form", ["raw", "tokenized", "ids"])
@pytest.mark.parametrize("metric", ORIGINALS)
def test_scorer_any_input_form_equals_pycocoevalcap(coco, metric, form):
    captions, references = coco
    res = {image: tokenize([text]) for image, text in captions.items()}
    gts = {image: tokenize(texts) for image, texts in references.items()}
    vocabulary = {}

    def convert_text(text):
        ids = np.array([vocabulary.setdefault(word, len(vocabulary)) for word in text.split()])
        return ids if form == "ids" else text

    if form != "raw":
        captions = {image: convert_text(texts[0]) for image, texts in res.items()}
        references = {image: [*map(convert_text, texts)] for image, texts in gts.items()}
    scorer = Scorer(references, metric, tokenized=form == "tokenized")
    expected = ORIGINALS[metric](gts, res)
    np.testing.assert_allclose(scorer([*captions.values()], [*captions]), expected, rtol=1e-9)
    # Alone or repeated, a caption has the same score.
    image = next(iter(captions))
    np.testing.assert_allclose(scorer([captions[image]] * 2, [image] * 2), expected[0], rtol=1e-9)


@pytest.mark.parametrize("metric", [*CLASSIC, count_shared_words])
def test_scorer_updates_equal_corpus_score(coco, metric):
    captions, references = coco
    images = [*captions]
    texts = ["**", *[*captions.values()][1:]]
    rows = [(image, text) for image in images for text in references[image]]
    expected = capaudit.score(
        pd.DataFrame({"image": images, "caption": texts}),
        pd.DataFrame(rows, columns=["image", "reference"]),
        metrics=metric,
    )
    scorer = Scorer(references, metric)
    scorer.update(["forgotten"], images[:1])
    scorer.reset()
    scorer(["not counted"], images[:1])
    values = [
        scorer.update(texts[start : start + 7], images[start : start + 7])
        for start in range(0, 49, 7)
    ]
    np.testing.assert_allclose(np.concatenate(values), expected.table[scorer.name], rtol=1e-12)
    assert scorer.compute() == pytest.approx(expected.corpus[scorer.name], rel=1e-12)
    assert scorer.count == 40


def test_scorer_padded_ids_equal_unpadded_ids():
    padded = np.array([[1, 5, 6, 7, 2, 9, 0], [1, 5, 9, 10, 11, 12, 13], [0] * 7])
    scorer = Scorer(IDS, eos=2, ignore=[0, 1])
    unpadded_scorer = Scorer({image: [[*ids, 2] for ids in rows] for image, rows in IDS.items()})
    expected = unpadded_scorer([[5, 6, 7, 2], [5, 9, 10, 11, 12, 13], []], [1, 2, 2])
    assert expected[0] > 0 == expected[2]
    np.testing.assert_array_equal(scorer(padded, np.array([1, 2, 2])), expected)


@pytest.mark.parametrize(
    ("captions", "ignore", "expected"),
    [
        ([[2, 0, 5, 8, 9, 2], [2, 0, 5, 6, 4, 2], [2, 0, 3, 6, 11, 2]], [0, 1], [6.0815, 10, 10]),
        ([[2, 2, 5, 8, 9, 2], [1, 2, 5, 6, 4, 2], [2, 3, 6, 11, 2, 2]], [1], [6.0815, 10, 10]),
        (
            [[5, 8, 9, 2, -100], [5, 6, -100, -100, -100], [3, 6, 11, -100, -100]],
            [0],
            [6.0815, 2.4596, 6.2220],
        ),
        ([[-100, 2, 5, 8, 9, 2], [-1, 5, 6, -1], [2, 0, 2, 1]], [0, 1], [6.0815, 2.4596, 0]),
    ],
    ids=["eos-first", "left-padding", "minus-100", "mixed"],
)
@pytest.mark.parametrize("prefix", [[], [2, -100]])
def test_scorer_leading_eos_and_negative_ids_are_skipped(captions, ignore, expected, prefix):
    sequences = {"a": [[5, 8, 9, 2], [5, 8, 7, 2]], "b": [[5, 6, 4, 2]], "c": [[3, 6, 11, 2]]}
    references = {image: [prefix + ids for ids in rows] for image, rows in sequences.items()}
    scorer = Scorer(references, eos=2, ignore=ignore)
    assert scorer(captions, ["a", "b", "c"]) == pytest.approx(expected, abs=1e-4)


def test_scorer_external_corpus_allows_single_image():
    corpus = pd.DataFrame({"image": [1, 2], "reference": ["a red car", "a blue sky"]})
    scorer = Scorer({1: TEXTS[1]}, frequencies=corpus)
    assert scorer(["a red bus"], [1]) == Scorer(TEXTS)(["a red bus"], [1]) > 0


def test_scorer_pickled_to_subprocess_gives_equal_scores():
    scorer, batch = Scorer(IDS), ([[5, 6, 7], [12, 9]], [1, 2])
    expected = scorer.update(*batch)
    assert pickle.loads(pickle.dumps(scorer)).compute() == expected.mean() > 0
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(scorer, *batch).result(), expected)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Scorer(TEXTS)(["a car"], ["1"]), "Image '1' has no references"),
        (lambda: Scorer(TEXTS)(["a", "b"], [1]), "2 captions and 1 images"),
        (lambda: Scorer(TEXTS)("a", [1]), "list of captions"),
        (lambda: Scorer(TEXTS)([[5, 6]], [1]), "must be text"),
        (lambda: Scorer(TEXTS)([None], [1]), "must be text"),
        (lambda: Scorer(IDS)(["a car"], [1]), "must be a sequence of token ids"),
        (lambda: Scorer(IDS)(np.ones((1, 3)), [1]), "must be a sequence of token ids"),
        (lambda: Scorer(IDS, "meteor"), "needs text"),
        (lambda: Scorer(TEXTS, "classic"), "one metric"),
        (lambda: Scorer(TEXTS, eos=2), "references are text"),
        (lambda: Scorer({1: ["a car"]}), "one image alone"),
        (lambda: Scorer(TEXTS | {3: []}), "Image 3 has no references"),
        (lambda: Scorer(TEXTS | {3: ["..."]}), "Image 3 has a reference without words"),
        (lambda: Scorer(TEXTS | {3: ["一只狗"]}, "meteor"), "Image 3 .* not English"),
        (lambda: Scorer({3: ["Un perro corre por la playa"]}, "meteor"), "Image 3 .* not English"),
        (lambda: Scorer(TEXTS).compute(), "update"),
    ],
)
def test_scorer_invalid_input_raises(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
