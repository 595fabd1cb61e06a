"""BLEU, ROUGE-L and CIDEr-D against pycocoevalcap, on equal tokens."""

import random
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from capaudit.metrics import workload
from capaudit.metrics.classic.overlap import score_tokenized
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences

NAMES = ["bleu1", "bleu2", "bleu3", "bleu4", "rouge-l", "cider", "cider-nolp"]

# An empty word makes a double space; ROUGE-L alone counts it, and keeps a no-break space.
words = st.sampled_from(["a", "dog", "cat", "runs", "on", "é", "", "1\xa01/2", "1", "x\ty"])
captions = st.lists(words, max_size=14).map(" ".join)
references = st.lists(captions.filter(str.strip), min_size=1, max_size=4)


def assert_equal_to_pycocoevalcap(captions, references):
    gts, res = dict(enumerate(references)), {index: [text] for index, text in enumerate(captions)}
    expected = dict(zip(NAMES, zip(*Bleu().compute_score(gts, res, 0), strict=True), strict=False))
    expected["rouge-l"] = Rouge().compute_score(gts, res)
    expected["cider"] = Cider().compute_score(gts, res)
    expected["cider-nolp"] = Cider(sigma=1e12).compute_score(gts, res)
    for name, scores in score_tokenized(captions, references, NAMES).items():
        corpus, values = expected[name]
        # Relative, since BLEU's smoothing and CIDEr's penalty leave tiny scores that still rank.
        np.testing.assert_allclose(scores.values, values, rtol=1e-10, atol=0, err_msg=name)
        actual = scores.compute_corpus_score()
        assert actual == pytest.approx(corpus, rel=1e-10, abs=0)


@given(st.lists(st.tuples(captions, references), min_size=1, max_size=8), st.sampled_from([1, 999]))
def test_score_tokenized_generated_text_equals_pycocoevalcap(entries, chunk_bytes):
    with patch.object(workload, "CHUNK_BYTES", chunk_bytes):
        assert_equal_to_pycocoevalcap(*zip(*entries, strict=True))


def test_corpus_score_of_resample_equals_rescoring():
    images = [tokenize(texts) for texts in list(load_coco_sentences().values())[:8]]
    # The first caption matches whole, which METEOR pools in a way of its own.
    captions, references = [images[0][1], *(t[0] for t in images[1:])], [t[1:] for t in images]
    names, rows = ["bleu4", "meteor", "rouge-l"], np.array([0, 2, 5, 6])
    weights = np.array([[2, 0, 1, 3], [1, 1, 1, 1], [3, 0, 0, 0]])
    scores = score_tokenized(captions, references, names)
    for index, sample in enumerate(np.repeat(rows, counts) for counts in weights):
        rescored = score_tokenized(
            [captions[n] for n in sample], [references[n] for n in sample], names
        )
        for name in names:
            assert scores[name].compute_corpus_score(sample) == pytest.approx(
                rescored[name].compute_corpus_score()
            )
        for name in ("bleu4", "meteor"):
            pooled = scores[name].pool(weights @ scores[name].statistics[rows].astype(float))
            assert pooled[index] == pytest.approx(rescored[name].compute_corpus_score())


def test_score_tokenized_coco_captions_equal_pycocoevalcap():
    images = [tokenize(texts) for texts in list(load_coco_sentences().values())[:300]]
    assert_equal_to_pycocoevalcap([texts[0] for texts in images], [texts[1:] for texts in images])


@pytest.mark.parametrize("vocabulary", ["ab", "abcdefghijklmnopqrstuvwxyz"])
def test_rouge_lengths_near_block_size_equal_pycocoevalcap(vocabulary):
    generator = random.Random(0)
    lengths = [1, 63, 64, 65, 127, 128, 129, 200]

    def generate_text(length):
        return " ".join(generator.choices(vocabulary, k=length))

    assert_equal_to_pycocoevalcap(
        [generate_text(length) for length in lengths],
        [[generate_text(length), generate_text(generator.choice(lengths))] for length in lengths],
    )


def test_rouge_carry_crosses_block_without_matches():
    caption = " ".join(["x"] * 63 + ["a"] + ["y"] * 64 + ["b", "a"])
    assert_equal_to_pycocoevalcap([caption, "b"], [["b a"], ["b a a"]])
