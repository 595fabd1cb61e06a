"""Fit the calibrator of `facts` to the error spans of FactVC's training videos."""

from collections import deque
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.learned.calibration import extract_features
from capaudit.metrics.learned.checking import References, run_networks
from capaudit.metrics.learned.evidence import Group
from capaudit.metrics.learned.networks import load_weights
from capaudit.metrics.learned.statements import parse_text
from capaudit.metrics.learned.vocabulary import VECTOR_SCALE, compute_salience, load_wordnet_links
from capaudit.studies.factvc import is_training_video, read_error_spans
from capaudit.studies.registry import fetch_study, load_study

# L2 penalties on standardized features. A weaker penalty on the embedding fits FactVC better in
# cross-validation, but THumB worse.
FEATURE_PENALTY = 10
EMBEDDING_PENALTY = 5000
PROBE_PENALTY = 2
# WordNet 3.0's root, and its two branches.
ENTITY, PHYSICAL_ENTITY, ABSTRACTION = "00001740", "00001930", "00002137"


def fit_calibrator() -> dict[str, Any]:
    """Return the contents of the calibrator's file, fitted on the training videos only."""
    study = load_study("factvc")
    captions = study.captions[study.captions["image"].map(is_training_video)]
    groups, is_marked = build_examples(
        captions, study.references, read_error_spans(fetch_study("factvc"))
    )
    probes = fit_probes()
    vocabulary, evidence, logits = run_networks(groups)
    features = extract_features(groups, evidence, logits, vocabulary, probes)
    embeddings = vocabulary.vectors[evidence.captions.rows] / VECTOR_SCALE
    inputs = np.column_stack([*features.columns.values(), embeddings * features.has_prior[:, None]])
    feature_count = len(features.columns)
    penalties = np.full(inputs.shape[1], EMBEDDING_PENALTY)
    penalties[:feature_count] = FEATURE_PENALTY
    statement_indices = evidence.captions.statement_indices
    labels = np.bincount(statement_indices, is_marked) > 0
    coefficients = fit_summed_odds(inputs, statement_indices, labels, penalties).round(5).tolist()
    return {
        "coefficients": dict(zip(features.columns, coefficients, strict=False)),
        "probes": probes | {"prior": [*coefficients[feature_count:], 0.0]},
    }


def build_examples(
    captions: pd.DataFrame, references: pd.DataFrame, spans: pd.DataFrame
) -> tuple[list[Group], list[bool]]:
    """Return a group for each caption, and whether each word's statement overlaps `spans`."""
    reference_texts = references.groupby("image")["reference"].agg(list)
    error_spans: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for image, model, start, end in spans[["image", "model", "start", "end"]].to_numpy():
        error_spans.setdefault((image, model), []).append((start, end))
    groups, is_marked = [], []
    for image, model, caption in captions[["image", "model", "caption"]].to_numpy():
        parsed = References({text: parse_text(text) for text in sorted(reference_texts[image])})
        sentences = parse_text(caption)
        groups.append(Group(sentences, parsed.sentences))
        errors = error_spans.get((image, model), [])
        for sentence in sentences:
            for start, end in map(sentence.get_span, sentence.words):
                is_marked.append(any(start < last and first < end for first, last in errors))
    return groups, is_marked


def fit_summed_odds(inputs: Any, statement_indices: Any, labels: Any, penalties: Any) -> Any:
    """Fit word coefficients such that the sum of a statement's words' odds predicts its label.

    Args:
        inputs: (words, features), whose first column is the constant 1.
        statement_indices: Each word's index in `labels`.
        penalties: The L2 penalty of each standardized feature. The intercept has none.
    """
    means = np.append(0, inputs[:, 1:].mean(axis=0))
    scales = np.append(1, inputs[:, 1:].std(axis=0) + 1e-6)
    standardized = (inputs - means) / scales
    penalties = np.append(0, penalties[1:])

    def compute_loss(coefficients: Any) -> tuple[float, Any]:
        word_odds = np.exp(standardized @ coefficients)
        odds = np.bincount(statement_indices, word_odds)
        loss = np.log1p(odds).sum() - labels @ np.log(odds) + penalties @ coefficients**2 / 2
        odds_gradient = 1 / (1 + odds) - labels / odds
        gradient = (odds_gradient[statement_indices] * word_odds) @ standardized
        return loss, gradient + penalties * coefficients

    initial = np.zeros(inputs.shape[1])
    fitted = minimize(compute_loss, initial, jac=True, method="L-BFGS-B", tol=1e-12).x / scales
    fitted[0] -= fitted @ means
    return fitted


def fit_probes() -> dict[str, Any]:
    """Fit ridge regressions that extend two properties from the describer's words to any word.

    Concreteness is the share of a word's WordNet senses that are physical entities. Consensus is
    its salience in COCO's captions.
    """
    weights = load_weights()
    physical_synsets = _find_physical_synsets()
    senses = [get_synsets(word) for word in weights["vocabulary"].tolist()]
    has_senses = np.array([bool(word_senses) for word_senses in senses])
    concreteness = [len(s & physical_synsets) / len(s) for s in senses if s]
    inputs = np.column_stack([weights["vectors"] / VECTOR_SCALE, np.ones(len(senses))])
    return {
        "concreteness": _fit_ridge(inputs[has_senses], np.array(concreteness)),
        "consensus": _fit_ridge(inputs, compute_salience(weights)),
    }


def _fit_ridge(inputs: Any, targets: Any) -> Any:
    gram = inputs.T @ inputs + PROBE_PENALTY * np.eye(inputs.shape[1])
    return np.linalg.solve(gram, inputs.T @ targets).round(5).tolist()


def _find_physical_synsets() -> set[int]:
    """Return the synsets that are nearer to PHYSICAL_ENTITY than to ABSTRACTION."""
    links = load_wordnet_links()
    is_physical = {ENTITY: False, PHYSICAL_ENTITY: True, ABSTRACTION: False}
    queue = deque([PHYSICAL_ENTITY, ABSTRACTION])
    while queue:
        synset = queue.popleft()
        for linked in links.get(synset, "").split():
            if linked not in is_physical:
                is_physical[linked] = is_physical[synset]
                queue.append(linked)
    return {int(synset) for synset, value in is_physical.items() if value}
