"""Turn the verifier's output into the probability that an annotator marks a statement as wrong.

A logistic regression gives each word odds, and a statement's odds are the sum of its words'.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from capaudit.metrics.learned.evidence import Evidence, Group
from capaudit.metrics.learned.networks import ADDED, REPLACED, TRUE
from capaudit.metrics.learned.statements import HYPONYM_STEMS, WordClass
from capaudit.metrics.learned.vocabulary import VECTOR_SCALE, Vocabulary

CALIBRATOR_FILE = Path(__file__).with_name("facts_calibrator.json")
# From this similarity to a reference word, a word is affirmed. Only shared stems reach it.
AFFIRMED_SIMILARITY = 0.99
_PERSON_STEMS = HYPONYM_STEMS["person"]


class WordFeatures(NamedTuple):
    """The calibrator's inputs for N caption words.

    Attributes:
        columns: Each feature's (N,) values, by name.
        is_affirmed: Whether a reference has the word, or a hyponym such as "man" for "person".
        has_prior: Whether the word's embedding adds to its log-odds.
    """

    columns: dict[str, Any]
    is_affirmed: Any
    has_prior: Any


@cache
def load_calibrator() -> dict[str, Any]:
    """Load the `coefficients` by feature name, and the `probes` of word embeddings."""
    calibrator: dict[str, Any] = json.loads(CALIBRATOR_FILE.read_bytes())
    return calibrator


def apply_probe(probe: Sequence[float], vectors: Any) -> Any:
    """Evaluate a linear `probe`, whose last entry is its intercept, on integer word `vectors`."""
    coefficients = np.array(probe[:-1], np.float32) / VECTOR_SCALE
    # A row-wise sum, unlike a BLAS product, does not depend on the number of rows.
    return (vectors * coefficients).sum(axis=1) + probe[-1]


def extract_features(
    groups: Sequence[Group],
    evidence: Evidence,
    logits: Any,
    vocabulary: Vocabulary,
    probes: dict[str, Any],
) -> WordFeatures:
    """Compute the calibrator's inputs from `evidence` and the verifier's (N, 3) `logits`."""
    rows, classes = evidence.captions.rows, evidence.captions.classes
    is_entailed, is_person, is_definite, is_indefinite = _extract_syntactic_features(groups)
    similarity = np.where(is_entailed, 1, evidence.similarity)
    is_affirmed = similarity > AFFIRMED_SIMILARITY
    is_novel = ~is_affirmed
    is_affirmed_noun = is_affirmed & (classes == WordClass.NOUN)
    logits = logits.astype(np.float64)
    log_odds = np.logaddexp(logits[:, ADDED], logits[:, REPLACED]) - logits[:, TRUE]
    salience = vocabulary.salience[rows]
    concreteness = apply_probe(probes["concreteness"], vocabulary.vectors)[rows]
    consensus = apply_probe(probes["consensus"], vocabulary.vectors)[rows]
    columns = {
        "intercept": np.ones(len(rows)),
        "verifier_log_odds": log_odds,
        "verifier_risk": expit(log_odds),
        "similarity": similarity,
        "mention_share": evidence.mention_share,
        "association": evidence.association,
        # Rarity alone would put the highest risks on abstract words, which FactVC lacks.
        "specificity": vocabulary.rarity[rows] * consensus,
        "salience": salience,
        **{value.name.lower(): classes == value for value in WordClass if value != WordClass.NOUN},
        "affirmed": is_affirmed,
        "affirmed_log_odds": is_affirmed * log_odds,
        "affirmed_noun": is_affirmed_noun,
        "affirmed_noun_log_odds": is_affirmed_noun * log_odds,
        "affirmed_noun_definite": is_affirmed_noun & is_definite,
        "novel_salience": is_novel * salience,
        "novel_association": is_novel * evidence.association,
        "novel_person": is_novel & is_person,
        "novel_indefinite": is_novel & is_indefinite,
        "novel_concreteness": is_novel * concreteness,
        "novel_consensus": is_novel * consensus,
    }
    return WordFeatures(columns, is_affirmed, is_novel & (classes != WordClass.PREPOSITION))


def _extract_syntactic_features(groups: Sequence[Group]) -> Any:
    """Return four (N,) masks: entailed by a hyponym, a person, after "the", and after "a"."""
    features = []
    for group in groups:
        stems = {word.stem for sentence in group.references for word in sentence}
        entailed = {stem for stem, hyponyms in HYPONYM_STEMS.items() if hyponyms & stems}
        for sentence in group.sentences:
            for word in sentence.words:
                prefix = sentence.tokens[word.statement_start : word.token_index]
                is_person = word.stem in _PERSON_STEMS
                is_indefinite = "a" in prefix or "an" in prefix
                features.append((word.stem in entailed, is_person, "the" in prefix, is_indefinite))
    return np.array(features).T


def predict_odds(features: WordFeatures, rows: Any, vocabulary: Vocabulary) -> Any:
    """Return the odds that each word, given by its row in `vocabulary`, is marked as wrong."""
    calibrator = load_calibrator()
    prior = apply_probe(calibrator["probes"]["prior"], vocabulary.vectors)[rows]
    log_odds = prior.astype(np.float64) * features.has_prior
    for name, values in features.columns.items():
        log_odds += calibrator["coefficients"][name] * values
    return np.exp(log_odds)
