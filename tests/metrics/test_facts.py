import json
import os
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest

from capaudit.metrics.base import Batch
from capaudit.metrics.learned import clipscore, evidence
from capaudit.metrics.learned.checking import check_captions
from capaudit.metrics.learned.encoder import load_encoder
from capaudit.metrics.learned.ensemble import ENSEMBLE, ENSEMBLE_IMAGE
from capaudit.metrics.learned.facts import FACTS
from capaudit.metrics.learned.statements import WordClass, parse_text

PARK = (
    "A brown dog catches a red frisbee in a park.",
    "A brown dog is jumping for a red frisbee on the grass.",
    "The dog leaps to catch a frisbee near some trees.",
    "A dog playing with a red frisbee on a lawn.",
)
BUSES = ("Two buses wait outside the station at night.",)
TRUE = "A brown dog is catching a red frisbee."
each_metric = pytest.mark.parametrize("metric", [FACTS, ENSEMBLE], ids=["facts", "ensemble"])


def score_texts(metric, *captions, references=PARK):
    return metric.compute(Batch(captions, [references] * len(captions), ["1"] * len(captions)))


def get_riskiest_span(caption, references=PARK):
    statement = check_captions([caption], [references])[0].doubtful[0]
    return caption[statement.start : statement.end]


def list_statements(text):
    spans = (sentence.get_span(word) for sentence in parse_text(text) for word in sentence.words)
    return [text[start:end] for start, end in dict.fromkeys(spans)]


def test_parse_text_splits_into_statements():
    assert list_statements(
        "A man riding a brown horse on the beach. The image shows two dogs."
    ) == [
        "A man",
        "riding a brown horse",
        "on the beach",
        "image shows two dogs",
    ]


def test_parse_text_with_markup_keeps_character_offsets():
    text = "<think>a cat?</think>\n- 🙂 The **man**'s hat\n- a **dog**s bowl"
    assert list_statements(text) == ["The **man**'s hat", "a **dog**s bowl"]


@each_metric
@pytest.mark.parametrize(
    "false",
    [
        "A red dog is catching a brown frisbee.",
        "A brown cat is catching a red frisbee.",
        "A brown dog is catching a blue frisbee.",
        "A brown dog is not catching a red frisbee.",
        "Three brown dogs are catching a red frisbee.",
        "A brown dog and a horse are catching a red frisbee.",
    ],
)
def test_metric_false_change_lowers_score(encoder, metric, false):
    true, changed = score_texts(metric, TRUE, false).values
    assert changed < true - 0.02


def test_check_captions_ranks_wrong_statement_first(encoder):
    assert get_riskiest_span("A brown cat is catching a red frisbee.") == "A brown cat"
    assert get_riskiest_span(f"{TRUE} There is no dog.") == "There is no dog"
    assert get_riskiest_span("A dog catches a frisbee beside a bus.") == "beside a bus"


def test_check_captions_hypernym_is_neither_doubtful_nor_missed(encoder):
    woman, person = "A woman rides a horse.", "A person rides a horse."
    general, specific = check_captions([person, woman], [(woman,), (person,)])
    assert general.doubtful == []
    assert general.missed == specific.missed == ()


@pytest.mark.parametrize(
    ("text", "verb"),
    [("A dog leaps.", "leaps"), ("The chef slices the bread.", "slices"), ("They surf.", "surf")],
)
def test_parse_text_finds_verb_from_context(text, verb):
    words = parse_text(text)[0].words
    assert [word.text for word in words if word.word_class is WordClass.VERB] == [verb]


def test_check_captions_sign_name_is_not_negation(encoder):
    (check,) = check_captions(["A no parking sign."], [("A parking sign on a pole.",)])
    assert check.doubtful == []


def test_parse_text_possessed_plural_is_noun():
    assert {word.word_class for word in parse_text("A man's hands.")[0].words} == {WordClass.NOUN}


def test_check_captions_long_texts_compare_linear_pair_count(encoder, monkeypatch):
    match_words = evidence._match_words
    pair_counts = []

    def count_pairs(captions, references, bounds, context, vocabulary):
        pair_counts[-1] += (bounds[-1] - bounds[0]) * len(context)
        return match_words(captions, references, bounds, context, vocabulary)

    monkeypatch.setattr(evidence, "_match_words", count_pairs)
    monkeypatch.setattr("capaudit.metrics.learned.checking.get_signature", lambda: os.urandom(8))
    nouns = ["dog", "cat", "horse", "man", "boy", "cow", "bird", "bear", "girl", "zebra"]
    sentences = [f"A {a} near a {b} and a {c}." for a, b, c in permutations(nouns, 3)]
    for sentence_count in (100, 700):
        pair_counts.append(0)
        text = " ".join(sentences[:sentence_count])
        assert get_riskiest_span(f"{text} A pizza.", (text,)) == "A pizza"
    assert pair_counts[1] < 10 * pair_counts[0]


def test_facts_omitted_detail_costs_less_than_contradiction(encoder):
    detail, wrong = "A furry dog catches a frisbee.", "A white dog catches a frisbee."
    assert np.diff(score_texts(FACTS, wrong, detail).parts["precision"]) > 0


def test_check_captions_lists_omitted_object(encoder):
    (check,) = check_captions(["A brown dog in a park."], [PARK])
    assert [(omission.word, omission.references) for omission in check.missed] == [("frisbee", 4)]


@each_metric
def test_metric_true_addition_raises_score(encoder, metric):
    short, long = score_texts(metric, TRUE, f"{TRUE} It jumps on the grass in a park.").values
    assert long > short


@each_metric
def test_metric_padding_repetition_markdown_do_not_raise_score(encoder, metric):
    plain = f"{TRUE} The dog's owner sits on a bench."
    base, repeated, marked, padded = score_texts(
        metric,
        plain,
        f"{plain} {TRUE}",
        f"- {TRUE}\n- The **dog**'s owner sits on a *bench*.",
        f"{plain} In the end, it is well worth a look.",
    ).values
    assert base == repeated == marked > padded


@pytest.mark.parametrize(
    "sentence",
    ["It invites a second look.", "A tall white yacht is moored at a pier."],
    ids=["filler", "unrelated"],
)
def test_facts_chance_match_with_long_reference_does_not_raise_score(encoder, sentence):
    reference = (
        "A brown dog catches a red frisbee in a park. Two children on a bench look at the dog. "
        "A white fence runs closer to the camera. Tall oaks shade the lawn under a blue sky."
    )
    base, extended = score_texts(FACTS, TRUE, f"{TRUE} {sentence}", references=(reference,)).values
    assert extended < base


@each_metric
def test_metric_score_is_independent_of_batch(encoder, metric, tmp_path, monkeypatch):
    rows = [(TRUE, PARK), ("A bus. It is dark.", BUSES), (TRUE, BUSES), ("", PARK)]
    rows += [(text, PARK[1:]) for text in PARK] + [
        (" ".join(PARK * 5 + BUSES), BUSES),
        ("?", ("It.",)),
    ]

    def score_uncached(rows, cache):
        monkeypatch.setenv("CAPAUDIT_CACHE", str(tmp_path / cache))
        captions, references = zip(*rows, strict=True)
        return metric.compute(Batch(captions, references, captions)).values.tolist()

    assert score_uncached(rows, "all") == [
        score_uncached([row], str(n))[0] for n, row in enumerate(rows)
    ]


@each_metric
def test_metric_without_content_words_scores_low(encoder, metric):
    assert score_texts(metric, "", "?!").values.tolist() == [0, 0]
    assert 0 <= score_texts(metric, TRUE, references=("It is a picture.",)).values[0] < 0.5


def test_facts_matches_out_of_vocabulary_words(encoder):
    reference = "A pangolin beside a termitarium."
    same, other = score_texts(
        FACTS, reference, "A narwhal beside a gondola.", references=(reference,)
    ).values
    assert same > 0.8 > 0.3 > other


def test_ensemble_meaning_equals_cosine_to_reference_mean(encoder):
    caption, *references = load_encoder().embed([TRUE, *PARK])
    mean = np.mean(references, axis=0)
    expected = caption @ mean / np.linalg.norm(mean)
    assert score_texts(ENSEMBLE, TRUE).parts["meaning"] == pytest.approx([expected], abs=1e-6)


def test_ensemble_image_averages_text_and_image(encoder, monkeypatch):
    def compare_stub(batch, *_, **__):
        assert batch.captions == [TRUE, TRUE, ""]
        return clipscore.ImageComparison([0.23, 0.085, 0.0], {}, set(), 64, "model")

    monkeypatch.setattr(clipscore, "compare_with_images", compare_stub)
    text = score_texts(ENSEMBLE, TRUE).values[0]
    expected = [(text + 1) / 2, (text + 0.5) / 2, 0]
    assert score_texts(ENSEMBLE_IMAGE, TRUE, f"{TRUE} {TRUE}", "").values == pytest.approx(expected)


def test_score_offline_makes_no_request(examples, tmp_path):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("huggingface_hub")
    program = (
        "import sys; from capaudit.cli import main\n"
        "def hook(event, _):\n"
        "    if event in ('socket.getaddrinfo', 'socket.connect'): raise SystemExit('network')\n"
        "sys.addaudithook(hook); main()"
    )
    command = ["score", "captions.csv", "references.csv", "--metrics", "facts,bleu1", "--json"]
    run = subprocess.run(
        [sys.executable, "-c", program, *command],
        env={**os.environ, "HF_HUB_CACHE": str(tmp_path), "CAPAUDIT_OFFLINE": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert list(json.loads(run.stdout)["corpus"]) == ["bleu1"]
    assert "CAPAUDIT_OFFLINE" in run.stderr
    assert "hf download" in run.stderr
