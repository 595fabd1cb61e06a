"""Array representations of words: the distinct words of a batch, and their occurrences."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import repeat
from typing import Any

import numpy as np

from capaudit.metrics.classic.meteor.resources import read_jar_lines
from capaudit.metrics.classic.meteor.wordnet import get_synsets
from capaudit.metrics.learned.encoder import load_encoder
from capaudit.metrics.learned.networks import UNKNOWN_ID, Weights, bind_quantized_layers
from capaudit.metrics.learned.statements import MODIFIERS, Word, WordClass, get_stem

# Vectors are rounded to integers at this scale. Their float32 dot products are then exact, so
# similarities depend neither on the batch nor on the CPU.
VECTOR_SCALE = 512
# A word's neighbours: the previous and next words, its statement's head, and its preposition.
PREVIOUS, NEXT, HEAD, PREPOSITION = range(4)


class Vocabulary:
    """The V distinct words of a batch. Row 0 is padding, and has similarity 0 to every word.

    Attributes:
        ids: (V,) Each word's index in the describer's vocabulary.
        stems: (V,) An integer that is equal for words with one stem.
        similarity: (V, V) The cosine of two words' embeddings, or 1 if they share a stem.
        salience: (V,) High for a word that annotators agree on ("giraffe"), low for "nice".
    """

    def __init__(self, weights: Weights, texts: Iterable[str]) -> None:
        self.weights = weights
        self.layers = bind_quantized_layers(weights)
        self.texts = ["", *sorted(set(texts))]
        self.rows = {text: row for row, text in enumerate(self.texts)}
        self._describer_ids = {text: i for i, text in enumerate(weights["vocabulary"].tolist())}
        self.ids = self.get_ids(self.texts)
        self.stems = np.unique([get_stem(text) for text in self.texts], return_inverse=True)[1]
        self.rarity = weights["rarity"][self.ids]
        self.salience = compute_salience(weights)[self.ids]

        self.vectors = weights["vectors"][self.ids].astype(np.float32)
        unknown_rows = np.flatnonzero(self.ids == UNKNOWN_ID)[1:]
        self.vectors[unknown_rows] = embed_words([self.texts[row] for row in unknown_rows])
        self.vectors[0] = 0
        self.similarity = self.vectors @ self.vectors.T
        self.similarity /= VECTOR_SCALE**2
        self.similarity[self.stems[:, None] == self.stems] = 1
        self.similarity[0, 0] = 0

    def get_ids(self, tokens: Iterable[str]) -> Any:
        """Return the index of each of `tokens` in the describer's vocabulary."""
        return np.fromiter(map(self._describer_ids.get, tokens, repeat(UNKNOWN_ID)), np.intp)

    def find_relations(self, first_rows: Any, second_rows: Any) -> Any:
        """Apply `find_wordnet_relation` to broadcast arrays of rows; the last axis has length 2."""
        codes = first_rows * len(self.texts) + second_rows
        distinct_codes, inverse = np.unique(codes, return_inverse=True)
        texts = np.array(self.texts, dtype=object)
        first_texts, second_texts = texts[np.array(np.divmod(distinct_codes, len(texts)))]
        relations = np.array(
            list(map(find_wordnet_relation, first_texts, second_texts, strict=True))
        )
        return relations[inverse]


def embed_words(texts: Sequence[str]) -> Any:
    """Return the encoder's vectors of `texts` as integers, scaled by VECTOR_SCALE."""
    return np.rint(load_encoder().embed(texts) * VECTOR_SCALE).astype(np.int16)


def compute_salience(weights: Weights) -> Any:
    """Return the salience of each word of the describer's vocabulary."""
    return np.sqrt(weights["consensus"] + 0.02)


@dataclass(frozen=True)
class WordTable:
    """The N content words of S sentences, as arrays.

    Attributes:
        rows: (N,) Each word's row in the `Vocabulary`.
        classes: (N,) Its `WordClass`.
        sentence_indices: (N,) Its sentence.
        statement_indices: (N,) Its statement, numbered through all sentences.
        sentence_bounds: (S + 1,) The index of each sentence's first word, and then N.
        neighbours: (4, N) The indices of its neighbours, or N where there is none.
        neighbour_rows: (4, N) Their rows in the `Vocabulary`, or 0.
    """

    words: Sequence[Word]
    rows: Any
    classes: Any
    sentence_indices: Any
    statement_indices: Any
    sentence_bounds: Any
    neighbours: Any
    neighbour_rows: Any


def build_word_table(sentences: Sequence[Sequence[Word]], vocabulary: Vocabulary) -> WordTable:
    """Build the table of `sentences`, each of which has at least one word."""
    words = [word for sentence in sentences for word in sentence]
    lengths = [len(sentence) for sentence in sentences]
    sentence_bounds = np.cumsum([0, *lengths])
    sentence_indices = np.repeat(np.arange(len(lengths)), lengths)
    rows = np.array([vocabulary.rows[word.text] for word in words])
    classes = np.fromiter((word.word_class for word in words), np.intp)
    starts_statement = np.diff([word.statement_start for word in words], prepend=-1) != 0
    starts_statement[sentence_bounds[:-1]] = True
    statement_indices = np.cumsum(starts_statement) - 1
    neighbours = _find_neighbours(classes, sentence_indices, statement_indices)
    neighbour_rows = np.append(rows, 0)[neighbours]
    return WordTable(
        words,
        rows,
        classes,
        sentence_indices,
        statement_indices,
        sentence_bounds,
        neighbours,
        neighbour_rows,
    )


def _find_neighbours(classes: Any, sentence_indices: Any, statement_indices: Any) -> Any:
    count = len(classes)
    indices = np.arange(count)
    padded_sentences = np.append(sentence_indices, -1)

    def find_adjacent(mask: Any) -> tuple[Any, Any]:
        """Return the previous and the next word of the same sentence for which `mask` holds."""
        selected = np.concatenate([[count], indices[mask], [count]])
        cumulative = np.cumsum(mask)
        adjacent = selected[np.array([cumulative - mask, cumulative + 1])]
        adjacent[padded_sentences[adjacent] != sentence_indices] = count
        return adjacent[0], adjacent[1]

    def find_last_in_statement(mask: Any) -> Any:
        last = np.full(statement_indices[-1] + 1, -1)
        np.maximum.at(last, statement_indices[mask], indices[mask])
        return np.where(last < 0, count, last)[statement_indices]

    is_preposition = classes == WordClass.PREPOSITION
    previous, following = find_adjacent(~is_preposition)
    heads = find_last_in_statement(~is_preposition)
    prepositions = find_last_in_statement(is_preposition)

    # A modifier that ends its statement describes the next noun in "a red and white bus", and
    # the previous one in "the bus is red".
    previous_noun, next_noun = find_adjacent(classes == WordClass.NOUN)
    is_coordinated = np.append(classes[1:], -1) == classes
    is_coordinated &= padded_sentences[1:] == sentence_indices
    is_detached = np.isin(classes, MODIFIERS) & (heads == indices)
    heads = np.where(is_detached, np.where(is_coordinated, next_noun, previous_noun), heads)

    neighbours = np.array([previous, following, heads, prepositions])
    neighbours[neighbours == indices] = count
    return neighbours


def find_wordnet_relation(first: str, second: str) -> tuple[bool, bool]:
    """Return whether two words are synonyms, and whether one is a direct hypernym of the other."""
    senses = get_synsets(second)
    return not senses.isdisjoint(get_synsets(first)), not senses.isdisjoint(
        _get_linked_senses(first)
    )


@lru_cache(maxsize=1 << 15)
def _get_linked_senses(word: str) -> frozenset[int]:
    links = load_wordnet_links()
    linked = (links.get(f"{sense:08}", "") for sense in get_synsets(word))
    return frozenset(map(int, " ".join(linked).split()))


@cache
def load_wordnet_links() -> dict[str, str]:
    """Load each synset's hypernyms and hyponyms, as eight-digit ids separated by spaces."""
    lines = read_jar_lines("synonym/english.relations")
    return dict(zip(lines[::2], lines[1::2], strict=True))
