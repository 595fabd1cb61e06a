"""Compute the verifier's inputs: what the references say for and against each caption word."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from capaudit.metrics.learned.networks import (
    BLOCK_SIZE,
    PADDING_ID,
    UNKNOWN_ID,
    WINDOW,
    map_blocks,
    run_describer,
)
from capaudit.metrics.learned.statements import Sentence, Word, WordClass
from capaudit.metrics.learned.vocabulary import (
    HEAD,
    NEXT,
    PREVIOUS,
    Vocabulary,
    WordTable,
    build_word_table,
)

# Each caption word is paired with this many reference words.
PAIR_COUNT = 8
# A long reference states each fact once, so only a word's closest sentences are averaged.
CLOSEST_SENTENCE_COUNT = 5
# Past this many reference words, each caption sentence retrieves its own context of about this
# size. That keeps the time linear in the length of the texts.
MAX_CONTEXT_WORDS = 256
MAX_POSTINGS = 32
# Stands in for references that have no content word.
PADDING_WORD = Word("", "", WordClass.NOUN, 0, 0, None)


class Group(NamedTuple):
    """Caption `sentences`, and the words of each reference sentence to check them against."""

    sentences: Sequence[Sentence]
    references: Sequence[Sequence[Word]]


@dataclass(frozen=True)
class Evidence:
    """The evidence on N caption words, in the order of their groups.

    Attributes:
        word_features: (N, W) A word's best matches, and how much the describer expects it.
        pair_features: (N, PAIR_COUNT, P) How it and its neighbours resemble a reference word's.
        similarity: (N,) Its highest similarity to a reference word.
        mention_share: (N,) The share of its closest reference sentences that contain it.
        association: (N,) Half the log-ratio of its probability given the references to its prior.
        surprisal: (N,) Its negative log-probability under the describer.
        reference_bounds: (groups + 1,) The index of each group's first word in `references`.
    """

    captions: WordTable
    references: WordTable
    word_features: Any
    pair_features: Any
    similarity: Any
    mention_share: Any
    association: Any
    surprisal: Any
    reference_bounds: Any


class _Matches(NamedTuple):
    """The reference words paired with N caption words. K is PAIR_COUNT.

    Attributes:
        indices: (N, K) Their indices in the references' table.
        closest: (N, 3) The highest similarity; the mean and the share of exact matches over the
            closest sentences.
        neighbour_matches: (N, 4, K) Each caption neighbour's best match in the pair's sentence.
        coverage: (N, 5, K) The best match in the caption's sentence of the reference word's four
            neighbours, and of itself.
    """

    indices: Any
    closest: Any
    neighbour_matches: Any
    coverage: Any


def gather_evidence(groups: Sequence[Group], vocabulary: Vocabulary) -> Evidence:
    """Compute the features of every word of `groups`. No group affects another's values."""
    sentences = [sentence for group in groups for sentence in group.sentences]
    captions = build_word_table([sentence.words for sentence in sentences], vocabulary)
    references = build_word_table([s for group in groups for s in group.references], vocabulary)
    sentence_bounds = np.cumsum([0, *(len(group.sentences) for group in groups)])
    reference_sentence_bounds = np.cumsum([0, *(len(group.references) for group in groups)])
    reference_bounds = references.sentence_bounds[reference_sentence_bounds]
    word_counts = np.diff(captions.sentence_bounds[sentence_bounds])
    group_indices = np.repeat(np.arange(len(groups)), word_counts)

    contexts = _select_contexts(captions, references, sentence_bounds, reference_bounds, vocabulary)
    parts = [_match_words(captions, references, *context, vocabulary) for context in contexts]
    matches = _Matches(*map(np.concatenate, zip(*parts, strict=True)))
    ids = vocabulary.ids[captions.rows]
    reference_ids = vocabulary.ids[references.rows]
    topics = [_compute_topic(reference_ids[a:b], vocabulary) for a, b in pairwise(reference_bounds)]
    by_references, by_context, by_both = _predict_words(
        np.array(topics),
        group_indices,
        build_contexts(sentences, vocabulary),
        np.column_stack([ids, reference_ids[matches.indices]]),
        vocabulary,
    )

    weights = vocabulary.weights
    best = matches.closest[:, 0]
    sentence_totals = np.add.reduceat(best, captions.sentence_bounds[:-1], dtype=np.float64)
    sentence_lengths = np.diff(captions.sentence_bounds)[captions.sentence_indices]
    association = (by_references - weights["frequency"][ids]) / 2
    word_features = [
        matches.closest,
        (by_references + 7) / 4,
        association,
        (by_both[:, 0] + 5) / 4,
        (by_both[:, 0] - by_context[:, 0]) / 2,
        (by_both[:, 0] - by_both[:, -1]) / 4,
        vocabulary.rarity[captions.rows],
        weights["consensus"][ids],
        ids == UNKNOWN_ID,
        np.minimum(np.diff(reference_bounds) / 30, 1)[group_indices],
        np.eye(len(WordClass))[captions.classes],
        np.append(best, 0)[captions.neighbours].T,
        (captions.neighbours == len(ids)).T,
        (sentence_totals[captions.sentence_indices] - best + 0.8) / sentence_lengths,
    ]
    pair_features = [
        *_compute_pair_features(captions, references, matches, vocabulary),
        (by_both[:, 1:-1] + 7) / 4,
        (by_context[:, 1:-1] + 7) / 4,
    ]
    return Evidence(
        captions,
        references,
        np.column_stack(word_features).astype(np.float32),
        np.ascontiguousarray(np.array(pair_features, np.float32).transpose(1, 2, 0)),
        best,
        matches.closest[:, 2],
        association,
        -by_both[:, 0],
        reference_bounds,
    )


def _select_contexts(
    captions: WordTable,
    references: WordTable,
    sentence_bounds: Any,
    reference_bounds: Any,
    vocabulary: Vocabulary,
) -> Iterator[tuple[Any, Any]]:
    """Yield the word bounds of consecutive caption sentences, and their context's indices."""
    for group_index, (first, last) in enumerate(pairwise(sentence_bounds)):
        if first == last:
            continue
        bounds = captions.sentence_bounds[first : last + 1]
        context = np.arange(*reference_bounds[group_index : group_index + 2])
        if len(context) <= MAX_CONTEXT_WORDS:
            yield bounds, context
        else:
            yield from _retrieve_contexts(captions, references, bounds, context, vocabulary)


def _retrieve_contexts(
    captions: WordTable, references: WordTable, bounds: Any, context: Any, vocabulary: Vocabulary
) -> Iterator[tuple[Any, Any]]:
    """Select reference sentences for each caption sentence, through an inverted index.

    Each word first gets the best-ranked sentence that has its closest reference word.
    """
    postings: dict[int, list[int]] = defaultdict(list)
    occurrences = zip(references.rows[context], references.sentence_indices[context], strict=True)
    for row, sentence_index in dict.fromkeys(occurrences):
        if len(postings[row]) < MAX_POSTINGS:
            postings[row].append(int(sentence_index))
    indexed_rows = np.array(list(postings))
    word_postings = {
        row: postings[indexed_rows[vocabulary.similarity[row, indexed_rows].argmax()]]
        for row in set(captions.rows[bounds[0] : bounds[-1]].tolist())
    }
    for start, end in pairwise(bounds):
        sentence_postings = [word_postings[row] for row in captions.rows[start:end].tolist()]
        hit_counts = Counter(index for indices in sentence_postings for index in indices)
        selected = {max(indices, key=hit_counts.__getitem__) for indices in sentence_postings}
        selected.update(index for index, _ in hit_counts.most_common(CLOSEST_SENTENCE_COUNT))
        ranges = [np.arange(*references.sentence_bounds[i : i + 2]) for i in sorted(selected)]
        yield np.array([start, end]), np.concatenate(ranges)


def _match_words(
    captions: WordTable, references: WordTable, bounds: Any, context: Any, vocabulary: Vocabulary
) -> _Matches:
    """Pair the caption words within `bounds` with the reference words at indices `context`."""
    words = slice(bounds[0], bounds[-1])
    word_count, context_size = bounds[-1] - bounds[0], len(context)
    # The last row and column are padding, for absent neighbours.
    rows = np.concatenate([captions.rows[words], [0]])
    columns = np.concatenate([references.rows[context], [0]])
    padded = vocabulary.similarity[rows[:, None], columns]
    similarity = padded[:-1, :-1]
    neighbours = np.minimum(captions.neighbours[:, words] - bounds[0], word_count)
    own_columns = np.arange(context_size)
    context_neighbours = references.neighbours[:, context]
    context_neighbours = np.where(
        context_neighbours == len(references.rows),
        context_size,
        context_neighbours - context + own_columns,
    )

    def compare_neighbours(role: int) -> Any:
        return padded.take(neighbours[role], axis=0).take(context_neighbours[role], axis=1)

    agreement = compare_neighbours(PREVIOUS) + compare_neighbours(NEXT)
    agreement += compare_neighbours(HEAD) / 2
    ranking = similarity + 0.4 * agreement + (similarity > 0.99)
    order = (-ranking).argsort(axis=1, kind="stable")
    nearest = order[:, np.arange(PAIR_COUNT) % context_size]

    starts_sentence = references.sentence_bounds[references.sentence_indices[context]] == context
    by_sentence = np.maximum.reduceat(padded[:, :-1], own_columns[starts_sentence], axis=1)
    closest = np.sort(by_sentence[:-1], axis=1)[:, -CLOSEST_SENTENCE_COUNT:]
    summary = np.empty((word_count, 3), np.float32)
    summary[:, 0] = closest[:, -1].clip(min=0)
    summary[:, 1] = closest.sum(axis=1) / closest.shape[1]
    summary[:, 2] = (closest > 0.99).sum(axis=1) / closest.shape[1]
    pair_sentences = (starts_sentence.cumsum() - 1)[nearest]
    neighbour_matches = by_sentence[neighbours.T[:, :, None], pair_sentences[:, None]]

    covered = np.maximum.reduceat(padded[:-1], bounds[:-1] - bounds[0], axis=0).clip(min=0)
    sentence_indices = captions.sentence_indices[words] - captions.sentence_indices[bounds[0]]
    covered_columns = np.vstack([context_neighbours, own_columns])[:, nearest].transpose(1, 0, 2)
    coverage = covered[sentence_indices[:, None, None], covered_columns]
    return _Matches(context[nearest], summary, neighbour_matches, coverage)


def _compute_pair_features(
    captions: WordTable, references: WordTable, matches: _Matches, vocabulary: Vocabulary
) -> list[Any]:
    """Return the (N, PAIR_COUNT) features that do not depend on the describer."""
    rows = captions.rows[:, None]
    pair_rows = references.rows[matches.indices]
    pair_neighbour_rows = references.neighbour_rows[:, matches.indices]
    row_offsets = captions.neighbour_rows[:, None, :, None] * len(vocabulary.texts)
    neighbour_similarity = vocabulary.similarity.take(row_offsets + pair_neighbour_rows)
    coverage = matches.coverage.transpose(1, 0, 2)
    return [
        vocabulary.similarity[rows, pair_rows],
        rows == pair_rows,
        vocabulary.stems[rows] == vocabulary.stems[pair_rows],
        captions.classes[:, None] == references.classes[matches.indices],
        *vocabulary.find_relations(rows, pair_rows).transpose(2, 0, 1),
        *neighbour_similarity.reshape(-1, *pair_rows.shape),
        *matches.neighbour_matches.transpose(1, 0, 2),
        *coverage[:-1],
        *(pair_neighbour_rows == 0),
        coverage[-1],
        (pair_rows[:, :, None] == pair_rows[:, None]).mean(axis=2),
        vocabulary.rarity[pair_rows],
    ]


def _compute_topic(ids: Any, vocabulary: Vocabulary) -> Any:
    """Return the describer's summary of the reference words `ids`."""
    counts = Counter(sorted(ids.tolist()))
    shares = np.sqrt(np.fromiter(counts.values(), np.float32) / len(ids))
    return shares @ vocabulary.weights["embedding"][list(counts)]


def build_contexts(sentences: Sequence[Sentence], vocabulary: Vocabulary) -> Any:
    """Return each word's context for the describer: the sentence's other words, and the window."""
    margin = max(WINDOW)
    lengths = np.array([len(sentence.words) for sentence in sentences])
    token_counts = [len(sentence.tokens) for sentence in sentences]
    token_ids = vocabulary.get_ids(token for sentence in sentences for token in sentence.tokens)
    token_bounds = np.cumsum([0, *token_counts])
    token_ids = np.insert(token_ids, np.repeat(token_bounds, margin), PADDING_ID)
    sentence_offsets = token_bounds[:-1] + margin * np.arange(1, len(sentences) + 1)
    positions = np.array([word.token_index for sentence in sentences for word in sentence.words])
    positions += np.repeat(sentence_offsets, lengths)

    contexts = vocabulary.weights["embedding"][token_ids[positions[:, None] + (0, *WINDOW)]]
    word_vectors = contexts[:, 0]
    totals = np.repeat(np.add.reduceat(word_vectors, lengths.cumsum() - lengths), lengths, axis=0)
    scales = np.sqrt(np.repeat(lengths, lengths), dtype=np.float32)
    contexts[:, 0] = (totals - word_vectors) / scales[:, None]
    return contexts.reshape(len(contexts), -1)


def _predict_words(
    topics: Any, group_indices: Any, contexts: Any, ids: Any, vocabulary: Vocabulary
) -> tuple[Any, Any, Any]:
    """Return the describer's log-probabilities given the references, the context, and both.

    The first is (N,), for `ids[:, 0]`. The others have a column for each of `ids`, and a last one
    for the most probable word.
    """
    predict = partial(_predict_block, vocabulary)
    word_topics = topics[group_indices]
    by_context = map_blocks(predict, np.zeros_like(word_topics), contexts, ids)
    by_both = map_blocks(predict, word_topics, contexts, ids)
    by_references = np.empty(len(ids), np.float32)
    for start in range(0, len(topics), BLOCK_SIZE):
        inputs = np.pad(topics[start : start + BLOCK_SIZE], ((0, 0), (0, contexts.shape[1])))
        logits = run_describer(vocabulary.layers, inputs)
        normalizers = np.log(np.exp(logits).sum(axis=1))
        words = slice(*np.searchsorted(group_indices, [start, start + BLOCK_SIZE]))
        block_rows = group_indices[words] - start
        by_references[words] = logits[block_rows, ids[words, 0]] - normalizers[block_rows]
    return by_references, by_context, by_both


def _predict_block(vocabulary: Vocabulary, topics: Any, contexts: Any, ids: Any) -> Any:
    logits = run_describer(vocabulary.layers, np.hstack([topics, contexts]))
    selected = np.column_stack([np.take_along_axis(logits, ids, axis=1), logits.max(axis=1)])
    logits -= selected[:, -1:]
    normalizers = np.log(np.exp(logits, out=logits).sum(axis=1, keepdims=True))
    return selected - selected[:, -1:] - normalizers
