"""Check a caption's statements against its references."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from hashlib import sha256
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from capaudit.metrics.cache import get_or_compute
from capaudit.metrics.learned.calibration import (
    CALIBRATOR_FILE,
    apply_probe,
    extract_features,
    load_calibrator,
    predict_odds,
)
from capaudit.metrics.learned.encoder import load_encoder
from capaudit.metrics.learned.evidence import PADDING_WORD, Evidence, Group, gather_evidence
from capaudit.metrics.learned.networks import (
    UNKNOWN_ID,
    WEIGHTS_FILE,
    load_weights,
    map_blocks,
    run_verifier,
)
from capaudit.metrics.learned.statements import HYPONYM_STEMS, Sentence, Word, WordClass, parse_text
from capaudit.metrics.learned.vocabulary import Vocabulary, WordTable

# Part of the cache key and of the signature: increment it with any change to what is computed.
RULES_VERSION = 8

# A statement is doubtful from DOUBTFUL_RISK, and more likely wrong than not from SUSPECT_RISK.
DOUBTFUL_RISK, SUSPECT_RISK = 0.3, 0.5
# The training data have almost no negation, so these risks are set by rule.
CONFLICTING_NEGATION_RISK, OTHER_NEGATION_RISK = 0.9, 0.05
# Two words match by their cosine to this power, so that loosely related ones count for little.
MATCH_POWER = 3
# A word's doubt is a weighted sum of its calibrated odds, its verifier's log loss times its
# salience, and its surprisal in nats. The odds and the verifier's risk are bounded.
ODDS_WEIGHT, VERIFIER_WEIGHT, SURPRISAL_WEIGHT = 0.3, 0.3, 0.003
MAX_ODDS, MAX_VERIFIER_RISK = 3, 0.98
# FactVC's videos have few wrong counts, so the calibrator underrates those of image captions.
NUMBER_WEIGHT = 3
# The verifier, trained on single sentences, takes a second mention of a noun for a swap.
AFFIRMED_NOUN_DISCOUNT = 0.3
# A sentence counts fully if a word of this salience, and this share of its words, are matched.
TOPICAL_SALIENCE, TOPICAL_SHARE = 0.65, 0.5
PREPOSITION_WEIGHT = 0.25
# From this concreteness a noun names an object.
OBJECT_CONCRETENESS = 0.4
# A reference word is missed below this coverage.
MISSED_COVERAGE = 0.2
MAX_OMISSIONS = 10
# Bounds the memory of the feature arrays.
MAX_BATCH_CHARACTERS = 100_000


class Statement(NamedTuple):
    """The span `caption[start:end]`, its riskiest `word`, and the `risk` that it is wrong.

    Attributes:
        verdict: "doubtful" from DOUBTFUL_RISK, otherwise "supported".
        is_new_object: Whether `word` names an object that no reference names.
    """

    start: int
    end: int
    word: str
    risk: float
    verdict: str
    is_new_object: bool


class Omission(NamedTuple):
    """A reference's phrase about the object `word`, and the number of `references` that name it."""

    text: str
    word: str
    references: int


@dataclass(frozen=True)
class Check:
    """The result for one caption.

    Attributes:
        support: The sum of its distinct words' matches in the references, weighted by importance.
        doubt: The sum of its distinct words' doubts.
        recall: The share of the references' words that it covers, weighted by importance.
    """

    statements: tuple[Statement, ...] = ()
    missed: tuple[Omission, ...] = ()
    support: float = 0.0
    doubt: float = 0.0
    recall: float = 0.0

    @property
    def doubtful(self) -> list[Statement]:
        """The doubtful statements, in descending order of risk."""
        statements = [statement for statement in self.statements if statement.risk >= DOUBTFUL_RISK]
        return sorted(statements, key=lambda statement: -statement.risk)


class WordScores(NamedTuple):
    """(N,) values for the caption words of a batch.

    Attributes:
        odds: The calibrated odds that the word is wrong.
        credibility: The factor by which its matches with reference words count.
    """

    odds: Any
    credibility: Any
    support: Any
    doubt: Any
    is_new_object: Any


@cache
def get_signature() -> str:
    """Return the versions of the weights, the rules and the encoder."""
    digest = sha256(WEIGHTS_FILE.read_bytes() + CALIBRATOR_FILE.read_bytes()).hexdigest()
    return f"weights@{digest[:7]}/rules-{RULES_VERSION}/{load_encoder().signature}"


def check_captions(captions: Sequence[str], references: Sequence[tuple[str, ...]]) -> list[Check]:
    """Check each of `captions` against its `references`. Results are cached on disk."""
    keys = [
        json.dumps([sorted(set(texts)), caption])
        for caption, texts in zip(captions, references, strict=True)
    ]
    # Sorting makes an image's captions adjacent, so that its references are parsed once.
    checks = get_or_compute("facts", get_signature(), sorted(set(keys)), _compute_checks)
    return [checks[key] for key in keys]


def _compute_checks(keys: list[str]) -> list[Check]:
    from threadpoolctl import threadpool_limits

    batches: list[dict[tuple[str, ...], list[str]]] = []
    character_count = MAX_BATCH_CHARACTERS
    for references, caption in map(json.loads, keys):
        if character_count >= MAX_BATCH_CHARACTERS:
            batches.append(defaultdict(list))
            character_count = 0
        batches[-1][tuple(references)].append(caption)
        character_count += len(caption)
    # The matrices are small, so BLAS threads would only add overhead.
    with threadpool_limits(1, "blas"):
        return [check for batch in batches for check in _check_batch(batch)]


class References:
    """The parsed references of one image.

    Attributes:
        sentences: The words of each sentence that no negation governs.
        counted: For the first occurrence of each stem in each reference, its index among those
            words, and the reference, sentence and word.
    """

    def __init__(self, parsed: dict[str, list[Sentence]]) -> None:
        self.reference_count = len(parsed)
        self.sentences: list[list[Word]] = []
        self.counted: list[tuple[int, str, Sentence, Word]] = []
        self.affirmed_stems: set[str] = set()
        self.negated_stems: set[str] = set()
        index = 0
        for text, sentences in parsed.items():
            stems = set()
            for sentence in sentences:
                words = [word for word in sentence.words if word.negation_index is None]
                if len(words) < len(sentence.words):
                    self.negated_stems.update(word.stem for word in sentence.words)
                if words:
                    self.sentences.append(words)
                for word in words:
                    if word.stem not in stems:
                        stems.add(word.stem)
                        self.counted.append((index, text, sentence, word))
                    index += 1
            self.affirmed_stems |= stems
        self.negated_stems -= self.affirmed_stems
        self.sentences = self.sentences or [[PADDING_WORD]]


def run_networks(groups: Sequence[Group]) -> tuple[Vocabulary, Evidence, Any]:
    """Return the vocabulary of `groups`, their evidence, and the verifier's (N, 3) logits."""
    caption_words = (sentence.words for group in groups for sentence in group.sentences)
    reference_words = (sentence for group in groups for sentence in group.references)
    texts = {word.text for words in chain(caption_words, reference_words) for word in words}
    vocabulary = Vocabulary(load_weights(), texts - {PADDING_WORD.text})
    evidence = gather_evidence(groups, vocabulary)
    verify = partial(run_verifier, vocabulary.layers)
    return vocabulary, evidence, map_blocks(verify, evidence.word_features, evidence.pair_features)


def _check_batch(batch: dict[tuple[str, ...], list[str]]) -> Iterator[Check]:
    """Check the captions that `batch` lists for each tuple of references."""
    parse = cache(parse_text)
    all_references = [References({text: parse(text) for text in texts}) for texts in batch]
    # Each distinct sentence of an image is checked once.
    distinct_sentences = [
        {(s.tokens, s.words): s for caption in captions for s in parse(caption)}
        for captions in batch.values()
    ]
    groups = [
        Group(list(sentences.values()), references.sentences)
        for sentences, references in zip(distinct_sentences, all_references, strict=True)
    ]
    if not any(distinct_sentences):
        yield from (Check() for captions in batch.values() for _ in captions)
        return
    vocabulary, evidence, logits = run_networks(groups)
    concreteness = apply_probe(load_calibrator()["probes"]["concreteness"], vocabulary.vectors)
    is_object = concreteness >= OBJECT_CONCRETENESS
    scores = _score_words(groups, all_references, evidence, logits, vocabulary, is_object)
    scores = WordScores(*(values.tolist() for values in scores))
    caption_rows = evidence.captions.rows.tolist()
    reference_importance = _compute_importance(evidence.references, vocabulary)

    word_ranges = pairwise(evidence.captions.sentence_bounds.tolist())
    for index, captions in enumerate(batch.values()):
        references = all_references[index]
        ranges = {key: range(*next(word_ranges)) for key in distinct_sentences[index]}
        counted = np.array([entry[0] for entry in references.counted], np.intp)
        counted += evidence.reference_bounds[index]
        reference_rows = evidence.references.rows[counted]
        importance = reference_importance[counted]
        importance /= importance.sum() or 1
        objects = _list_objects(references, is_object[reference_rows])
        for caption in captions:
            sentences = [(s, ranges[s.tokens, s.words]) for s in parse(caption)]
            if not sentences:
                yield Check()
                continue
            # A word counts once, so that repeating it changes nothing.
            support: dict[str, float] = {}
            doubt: dict[str, float] = {}
            credibility: dict[int, float] = {}
            statements: list[Statement] = []
            for sentence, indices in sentences:
                statements += _build_statements(sentence, indices, scores)
                for word, i in zip(sentence.words, indices, strict=True):
                    stem, row = word.stem, caption_rows[i]
                    support[stem] = max(support.get(stem, 0.0), scores.support[i])
                    doubt[stem] = max(doubt.get(stem, 0.0), scores.doubt[i])
                    credibility[row] = max(credibility.get(row, 0.0), scores.credibility[i])
            coverage = _compute_coverage(credibility, reference_rows, vocabulary)
            yield Check(
                tuple(statements),
                _find_omissions(objects, coverage, set(support)),
                sum(support.values()),
                sum(doubt.values()),
                float((coverage * importance).sum()),
            )


def _score_words(
    groups: Sequence[Group],
    all_references: Sequence[References],
    evidence: Evidence,
    logits: Any,
    vocabulary: Vocabulary,
    is_object: Any,
) -> WordScores:
    table = evidence.captions
    features = extract_features(groups, evidence, logits, vocabulary, load_calibrator()["probes"])
    odds = predict_odds(features, table.rows, vocabulary)
    risks = features.columns["verifier_risk"].copy()
    risks[features.columns["affirmed_noun"]] *= AFFIRMED_NOUN_DISCOUNT
    for index, risk in _apply_negation_rules(groups, all_references):
        risks[index] = risk
        odds[index] = risk / (1 - risk)
    is_asserted = np.array([word.negation_index is None for word in table.words])
    matches = evidence.similarity.astype(np.float64).clip(0, 1) ** MATCH_POWER * is_asserted
    topicality = _compute_topicality(table, matches, vocabulary)
    credibility = (1 - risks) * topicality[table.sentence_indices] * is_asserted
    support = matches * credibility * _compute_importance(table, vocabulary)

    log_loss = -np.log1p(-MAX_VERIFIER_RISK * risks)
    doubt = ODDS_WEIGHT * odds.clip(max=MAX_ODDS)
    doubt += VERIFIER_WEIGHT * log_loss * vocabulary.salience[table.rows]
    doubt[table.classes == WordClass.NUMBER] *= NUMBER_WEIGHT
    doubt += SURPRISAL_WEIGHT * evidence.surprisal

    is_head = np.diff(table.statement_indices, append=-1) != 0
    is_new_object = is_object[table.rows] & (table.classes == WordClass.NOUN) & is_head
    return WordScores(odds, credibility, support, doubt, is_new_object & ~features.is_affirmed)


def _compute_topicality(table: WordTable, matches: Any, vocabulary: Vocabulary) -> Any:
    """Return a factor from 0 to 1 for each sentence, which is low if its `matches` are by chance.

    Filler shares an "in" or a "look" with a long reference, and a sentence about another image
    shares a colour or two.
    """
    starts = table.sentence_bounds[:-1]
    anchors = vocabulary.salience[table.rows] / TOPICAL_SALIENCE
    anchors[vocabulary.ids[table.rows] == UNKNOWN_ID] = 1
    anchors[table.classes == WordClass.PREPOSITION] = 0
    best_anchors = np.maximum.reduceat(anchors * matches, starts)
    importance = _compute_importance(table, vocabulary)
    shares = np.add.reduceat(importance * matches, starts) / np.add.reduceat(importance, starts)
    return best_anchors.clip(max=1) ** 2 * (shares / TOPICAL_SHARE).clip(max=1)


def _apply_negation_rules(
    groups: Sequence[Group], all_references: Sequence[References]
) -> Iterator[tuple[int, float]]:
    """Yield the index and risk of each word that the caption or a reference negates."""
    index = 0
    for group, references in zip(groups, all_references, strict=True):
        for sentence in group.sentences:
            for word in sentence.words:
                if word.negation_index is not None:
                    scope = {
                        w.stem for w in sentence.words if w.negation_index == word.negation_index
                    }
                    conflicts = scope <= references.affirmed_stems
                    yield index, CONFLICTING_NEGATION_RISK if conflicts else OTHER_NEGATION_RISK
                elif word.stem in references.negated_stems and sentence.is_head_noun(word):
                    yield index, CONFLICTING_NEGATION_RISK
                index += 1


def _compute_importance(table: WordTable, vocabulary: Vocabulary) -> Any:
    """Return weights that are highest for a rare word that annotators agree on."""
    weights = np.where(table.classes == WordClass.PREPOSITION, PREPOSITION_WEIGHT, 1.0)
    return weights * vocabulary.rarity[table.rows] * vocabulary.salience[table.rows]


def _compute_coverage(credibility: dict[int, float], rows: Any, vocabulary: Vocabulary) -> Any:
    """Return the best match of each reference word in `rows` among the caption's distinct words."""
    caption_rows = np.fromiter(credibility, np.intp)
    # The root lets the power be taken after the maximum.
    scales = np.fromiter(credibility.values(), np.float64) ** (1 / MATCH_POWER)
    similarity = vocabulary.similarity[caption_rows[:, None], rows]
    return (similarity * scales[:, None]).max(axis=0).clip(0, 1) ** MATCH_POWER


def _build_statements(sentence: Sentence, indices: range, scores: WordScores) -> list[Statement]:
    """Sum the odds of each statement's words, which are at `indices` of `scores`."""
    members = defaultdict(list)
    for word, index in zip(sentence.words, indices, strict=True):
        members[word.statement_start].append(index)
    statements = []
    for word_indices in members.values():
        odds = scores.odds[word_indices[0] : word_indices[-1] + 1]
        riskiest = word_indices[odds.index(max(odds))]
        word = sentence.words[riskiest - indices.start]
        risk = 1 - 1 / (1 + sum(odds))
        verdict = "doubtful" if risk >= DOUBTFUL_RISK else "supported"
        start, end = sentence.get_span(word)
        is_new_object = scores.is_new_object[riskiest]
        statements.append(Statement(start, end, word.text, risk, verdict, is_new_object))
    return statements


type Mention = tuple[int, str, Sentence, Word]


def _list_objects(references: References, is_object: Any) -> dict[str, list[Mention]]:
    """Group by stem the mentions of objects that enough references name.

    `is_object`, and the index of a mention, refer to `references.counted`.
    """
    mentions = defaultdict(list)
    for index in np.flatnonzero(is_object).tolist():
        _, text, sentence, word = references.counted[index]
        if sentence.is_head_noun(word):
            mentions[word.stem].append((index, text, sentence, word))
    min_count = 1 if references.reference_count < 3 else 2
    return {stem: items for stem, items in mentions.items() if len(items) >= min_count}


def _find_omissions(
    objects: dict[str, list[Mention]], coverage: Any, caption_stems: set[str]
) -> tuple[Omission, ...]:
    """Return the `objects` that the caption lacks, the most often named first."""
    # "A person" names a man, and "a man" names a person.
    named_stems = set(caption_stems)
    for hypernym, hyponyms in HYPONYM_STEMS.items():
        if hypernym in caption_stems:
            named_stems |= hyponyms
        elif not hyponyms.isdisjoint(caption_stems):
            named_stems.add(hypernym)
    omissions = []
    for stem, mentions in objects.items():
        index, text, sentence, word = mentions[0]
        if coverage[index] < MISSED_COVERAGE and stem not in named_stems:
            start, end = sentence.get_span(word)
            omissions.append(Omission(text[start:end], word.text, len(mentions)))
    omissions.sort(key=lambda omission: -omission.references)
    return tuple(omissions[:MAX_OMISSIONS])
