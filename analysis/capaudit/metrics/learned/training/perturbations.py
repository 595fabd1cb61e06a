"""Perturb true sentences into ones with known false words: the verifier's training data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from capaudit.metrics.learned.evidence import build_contexts
from capaudit.metrics.learned.networks import ADDED, REPLACED, UNKNOWN_ID, run_describer
from capaudit.metrics.learned.statements import (
    HYPONYM_STEMS,
    Sentence,
    Word,
    WordClass,
    get_stem,
    get_word_class,
    parse_tokens,
)
from capaudit.metrics.learned.vocabulary import Vocabulary, compute_salience, find_wordnet_relation

# A word with this similarity to a word of a true sentence may be true too.
SYNONYM_SIMILARITY = 0.8
_CONNECTIVES = (["and"], ["and", "a"], ["with"], ["with", "a"])


@dataclass(frozen=True)
class Example:
    """A sentence, and the verifier's class for the index of each false token."""

    sentence: Sentence
    labels: dict[int, int]


class Perturber:
    """Makes a captioner's errors: a word that suits the sentence or the scene, but is false."""

    def __init__(self, vocabulary: Vocabulary, generator: np.random.Generator) -> None:
        self.vocabulary = vocabulary
        self.generator = generator
        texts = vocabulary.weights["vocabulary"].tolist()
        self.rows = np.array([vocabulary.rows.get(text, 0) for text in texts])
        classes = [get_word_class(text) if text in vocabulary.rows else None for text in texts]
        self.classes = np.array([-1 if value is None else value for value in classes])
        self.classes[UNKNOWN_ID] = WordClass.NOUN
        self.unknown_rows = np.flatnonzero(vocabulary.ids == UNKNOWN_ID)
        self.salience = compute_salience(vocabulary.weights)

    def generate_examples(
        self,
        sentence: Sentence,
        distractor: Sentence,
        references: Sequence[Sentence],
        true_sentences: Sequence[Sentence],
    ) -> list[Example]:
        """Return two perturbations of `sentence`, and sometimes a fragment or `distractor`.

        Args:
            distractor: A sentence about a similar image.
            references: The sentences that the verifier will see.
            true_sentences: All sentences about the image.
        """
        generator = self.generator
        original = Example(sentence, {})
        examples = []
        for _ in range(2):
            if generator.random() < 0.15:
                example = self._swap_words(sentence)
            else:
                example = self._change_word(sentence, references, true_sentences)
            examples.append(example or original)
        if generator.random() < 0.6:
            is_perturbed = len(examples[0].labels) == 1 and generator.random() < 0.35
            examples.append(self._extract_fragment(examples[0] if is_perturbed else original))
        if generator.random() < 0.3:
            labels = {
                word.token_index: ADDED
                for word in distractor.words
                if word.word_class is not WordClass.PREPOSITION
                and self._is_false(word.text, true_sentences)
            }
            examples.append(Example(distractor, labels))
        return [example for example in examples if example.sentence.words]

    def _change_word(
        self, sentence: Sentence, references: Sequence[Sentence], true_sentences: Sequence[Sentence]
    ) -> Example | None:
        """Replace a word, add an attribute to a noun, or add a noun."""
        word = sentence.words[self.generator.integers(len(sentence.words))]
        draw = self.generator.random()
        tokens = list(sentence.tokens)
        index = word.token_index
        word_class = get_word_class(word.text)
        label = ADDED
        if draw < 0.65:
            if any(word.stem == other.stem for ref in references for other in ref.words):
                label = REPLACED
        elif word.word_class is not WordClass.NOUN:
            return None
        elif draw < 0.82:
            tokens.insert(index, word.text)
            word_class = None
        else:
            connective = _CONNECTIVES[self.generator.integers(len(_CONNECTIVES))]
            index = sentence.get_statement_end(word) + 1
            tokens[index:index] = [*connective, word.text]
            index += len(connective)
        false_word = self._sample_false_word(
            parse_tokens(tokens), index, word_class, true_sentences
        )
        if false_word is None:
            return None
        tokens[index] = false_word
        return Example(parse_tokens(tokens), {index: label})

    def _sample_false_word(
        self,
        sentence: Sentence,
        index: int,
        word_class: WordClass | None,
        true_sentences: Sequence[Sentence],
    ) -> str | None:
        """Sample a false word for token `index` from the describer, given no references."""
        vocabulary, generator = self.vocabulary, self.generator
        is_target = [word.token_index == index for word in sentence.words]
        context = build_contexts([sentence], vocabulary)[is_target]
        topic_width = vocabulary.weights["embedding"].shape[1]
        logits = run_describer(vocabulary.layers, np.pad(context, ((0, 0), (topic_width, 0))))[0]
        temperature = generator.choice([1, 1, 1.5])
        if word_class is None:
            is_allowed = ~np.isin(self.classes, (-1, WordClass.PREPOSITION))
        else:
            is_allowed = self.classes == word_class
        odds = np.exp(logits / temperature, dtype=np.float64) * is_allowed * self.salience
        for word_id in generator.choice(len(odds), 6, p=odds / odds.sum()):
            is_unknown = word_id == UNKNOWN_ID
            row = int(generator.choice(self.unknown_rows) if is_unknown else self.rows[word_id])
            if row and self._is_false(vocabulary.texts[row], true_sentences):
                return vocabulary.texts[row]
        return None

    def _is_false(self, text: str, true_sentences: Sequence[Sentence]) -> bool:
        true_texts = {word.text for sentence in true_sentences for word in sentence.words}
        true_rows = [self.vocabulary.rows[true_text] for true_text in true_texts]
        similarity = self.vocabulary.similarity[self.vocabulary.rows[text], true_rows]
        if similarity.max() >= SYNONYM_SIMILARITY:
            return False
        # Common verbs have so many senses that "stand" is one link from "lie".
        relation_count = 2 if get_word_class(text) is WordClass.NOUN else 1
        hyponyms = HYPONYM_STEMS.get(get_stem(text), ())
        return not any(
            get_stem(other) in hyponyms or any(find_wordnet_relation(text, other)[:relation_count])
            for other in true_texts
        )

    def _swap_words(self, sentence: Sentence) -> Example | None:
        """Exchange the attributes, or the nouns, of two statements."""

        def is_attribute(word: Word) -> bool:
            is_head = word.token_index == sentence.get_statement_end(word)
            return word.word_class is not WordClass.VERB and not is_head

        def can_swap(first: Word, second: Word) -> bool:
            if first.statement_start >= second.statement_start or first.stem == second.stem:
                return False
            if is_attribute(first) or is_attribute(second):
                return is_attribute(first) and is_attribute(second)
            # "A dog and a cat" is true in either order.
            is_coordinated = sentence.tokens[second.statement_start - 1] in ("and", ",")
            return first.word_class is second.word_class and not is_coordinated

        words = [word for word in sentence.words if word.word_class is not WordClass.PREPOSITION]
        pairs = [(first, second) for first in words for second in words if can_swap(first, second)]
        if not pairs:
            return None
        first, second = pairs[self.generator.integers(len(pairs))]
        tokens = list(sentence.tokens)
        tokens[first.token_index], tokens[second.token_index] = second.text, first.text
        labels = dict.fromkeys((first.token_index, second.token_index), REPLACED)
        return Example(parse_tokens(tokens), labels)

    def _extract_fragment(self, example: Example) -> Example:
        """Keep one or two statements, since a paragraph's sentence may name only one object."""
        tokens, words = example.sentence.tokens, example.sentence.words
        bounds = [*sorted({word.statement_start for word in words}), len(tokens)]
        false_words = [word for word in words if word.token_index in example.labels]
        if false_words:
            first = bounds.index(false_words[0].statement_start)
        else:
            first = int(self.generator.integers(len(bounds) - 1))
        end = bounds[min(first + int(self.generator.integers(1, 3)), len(bounds) - 1)]
        articles = (index for index in range(bounds[first], end) if tokens[index] in ("a", "the"))
        start = next(articles, bounds[first])
        prefix = ["there", "is"]
        labels = {
            index - start + len(prefix): label
            for index, label in example.labels.items()
            if start <= index < end
        }
        return Example(parse_tokens([*prefix, *tokens[start:end]]), labels)
