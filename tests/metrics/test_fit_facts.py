import numpy as np
import pytest
from scipy.special import softmax

from capaudit.metrics.learned.calibration import load_calibrator
from capaudit.metrics.learned.networks import (
    TRUE,
    bind_layers,
    bind_quantized_layers,
    load_weights,
    run_verifier,
)
from capaudit.metrics.learned.statements import parse_text
from capaudit.metrics.learned.training import calibrator
from capaudit.metrics.learned.training.networks import build_verifier_examples
from capaudit.metrics.learned.training.perturbations import Perturber
from capaudit.metrics.learned.vocabulary import Vocabulary, embed_words
from capaudit.studies.coco_sentences import load_coco_sentences


@pytest.fixture(scope="module")
def images():
    captions_by_image = list(load_coco_sentences().values())[:30]
    return [[parse_text(text)[0] for text in texts[:5]] for texts in captions_by_image]


def test_generate_examples_false_word_is_in_no_true_sentence(encoder, images):
    texts = (word.text for image in images for sentence in image for word in sentence.words)
    perturber = Perturber(Vocabulary(load_weights(), texts), np.random.default_rng(0))
    false_count = 0
    for image in images:
        true_stems = {word.stem for sentence in image for word in sentence.words}
        for example in perturber.generate_examples(image[0], images[-1][0], image[1:], image):
            is_swap = sorted(example.sentence.tokens) == sorted(image[0].tokens)
            if not is_swap:
                words = example.sentence.words
                false_stems = {word.stem for word in words if word.token_index in example.labels}
                assert false_stems.isdisjoint(true_stems)
                false_count += len(false_stems)
    assert false_count > 30


def test_verifier_weights_match_current_features(encoder, images):
    words, pairs, labels = build_verifier_examples(images, dict(load_weights()))
    logits = run_verifier(
        bind_quantized_layers(load_weights()), words.astype("f4"), pairs.astype("f4")
    )
    float_logits = run_verifier(bind_layers(load_weights()), words, pairs)
    assert np.abs(logits - float_logits).max() < 0.1
    probabilities = softmax(logits, axis=1)[:, TRUE]
    auc = np.mean(probabilities[labels == TRUE, None] > probabilities[labels != TRUE])
    assert auc > 0.85


def test_stored_word_vectors_match_encoder(encoder):
    weights = load_weights()
    expected = embed_words(weights["vocabulary"][::200].tolist())
    assert np.abs(weights["vectors"][::200] - expected).max() <= 1


def test_fit_summed_odds_recovers_simulated_coefficients():
    generator = np.random.default_rng(0)
    inputs = np.column_stack([np.ones(30_000), generator.normal(1, 2, (30_000, 2))])
    expected = np.array([-2.0, 0.6, -0.3])
    statement_indices = np.arange(30_000) // 3
    odds = np.bincount(statement_indices, np.exp(inputs @ expected))
    labels = generator.random(len(odds)) < odds / (1 + odds)
    actual = calibrator.fit_summed_odds(inputs, statement_indices, labels, np.zeros(3))
    assert actual == pytest.approx(expected, abs=0.1)


@pytest.mark.slow
def test_fit_calibrator_without_test_videos_reproduces_file(encoder, public_study, monkeypatch):
    public_study("factvc")
    read_error_spans = calibrator.read_error_spans

    def read_training_spans(directory):
        spans = read_error_spans(directory)
        return spans[spans["image"].map(calibrator.is_training_video)]

    monkeypatch.setattr(calibrator, "read_error_spans", read_training_spans)
    expected = load_calibrator()["coefficients"]
    assert calibrator.fit_calibrator()["coefficients"] == pytest.approx(expected, abs=0.01)
