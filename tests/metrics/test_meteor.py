"""METEOR against the jar: its recorded statistics, and the jar itself where Java is at hand."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocoevalcap.meteor.meteor import Meteor

from capaudit import coco
from capaudit.metrics.classic.encoding import encode_tokenized
from capaudit.metrics.classic.meteor.normalize import normalize_text, normalize_texts
from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.classic.overlap import score_tokenized
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences

RECORDED = json.loads(Path(__file__).with_name("meteor_cases.json").read_text(encoding="utf-8"))

WORDS = """a a the the of of in on is are two dog dogs hound cat man men person people big large
huge runs running ran next to beside in front tv v8 evening even a lot many number"""
SIGNS = """. . , ' ` ‘ ’ “ ” - – " 1 9 a A s é _ * İ ß 😀 dog Mr No pp e.g .. --"""
sentences = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=30).map(" ".join)
pieces = st.sampled_from([*SIGNS.split(), "\t", "\xa0", *" " * 8])
noise = st.lists(pieces, max_size=16).map("".join)


def compute_meteor(captions, references):
    return score_tokenized(captions, references, ["meteor"])["meteor"]


@pytest.fixture(scope="module")
def jar():
    if not shutil.which("java"):
        pytest.skip("the reference needs Java")
    return Meteor()


def assert_equal_to_jar(jar, captions, references):
    res = {index: [text] for index, text in enumerate(captions)}
    corpus, values = jar.compute_score(dict(enumerate(references)), res)
    scores = compute_meteor(captions, references)
    np.testing.assert_allclose(scores.values, values, rtol=0, atol=1e-12)
    assert scores.compute_corpus_score() == pytest.approx(corpus, rel=0, abs=1e-12)


def test_meteor_recorded_cases_equal_jar():
    captions, references, statistics, values = zip(*RECORDED["cases"], strict=True)
    scores = compute_meteor(captions, references)
    expected = np.array([row.split() for row in statistics], dtype=int)
    # The statistics are summable, and the jar sums no chunk for a complete match.
    is_complete = (expected[:, :2] == expected[:, -2:]).all(axis=1) & (expected[:, -3] == 1)
    expected[is_complete, -3] = 0
    np.testing.assert_array_equal(scores.statistics, expected)
    np.testing.assert_allclose(scores.values, values, rtol=0, atol=1e-12)
    assert scores.compute_corpus_score() == pytest.approx(RECORDED["corpus"], rel=0, abs=1e-12)


@given(st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), min_size=1))
@pytest.mark.slow
def test_meteor_generated_sentences_equal_jar(jar, entries):
    assert_equal_to_jar(jar, *zip(*entries, strict=True))


@given(st.lists(st.tuples(noise, noise), min_size=5))
@pytest.mark.slow
def test_meteor_generated_punctuation_equals_jar(jar, texts):
    captions = [f"dog{first}" for first, _ in texts]
    assert_equal_to_jar(jar, captions, [[f"{first}{second}dog"] for first, second in texts])


@pytest.mark.slow
def test_meteor_coco_captions_equal_jar(jar):
    images = [tokenize(texts) for texts in list(load_coco_sentences().values())[:300]]
    generator = random.Random(0)
    joined = [generator.sample(images, count) for count in range(6, 36, 2)]
    images += [[" ".join(texts[side] for texts in group) for side in (0, 1)] for group in joined]
    assert_equal_to_jar(jar, [texts[0] for texts in images], [texts[1:] for texts in images])


@settings(max_examples=200)
@given(st.lists(noise, min_size=1, max_size=4))
def test_normalize_texts_equals_normalize_text(texts):
    normalized = normalize_texts(encode_tokenized(texts))
    split = np.split(normalized.ids, normalized.starts[1:-1])
    assert [tuple(normalized.words[word] for word in ids) for ids in split] == [
        *map(normalize_text, texts)
    ]


def test_coco_meteor_other_scripts_and_empty_references_equal_jar(jar):
    gts = {
        1: ["염소가 돌담 위에 서 있다"],
        2: ["一只 山羊 站 在 墙 上"],
        3: ["", "a dog"],
        4: [""],
        5: ["собака спит"],
    }
    res = {1: ["염소가 서 있다"], 2: ["山羊 站 在 石墙 上"], 3: ["a dog"], 4: ["a"], 5: ["собака"]}
    corpus, values = coco.Meteor().compute_score(gts, res)
    expected = jar.compute_score(gts, res)
    assert [corpus, *values] == pytest.approx([expected[0], *expected[1]], abs=1e-12)


def test_synsets_include_base_forms():
    assert get_synsets("sofas") & get_synsets("couch")
    assert get_synsets("goose") <= get_synsets("geese")
    assert not get_synsets("dog") & get_synsets("table")
