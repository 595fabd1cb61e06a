"""Parse a text into sentences, content words and statements.

A statement is a short phrase: "a brown dog", "catching a frisbee", "on the beach".
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from capaudit.metrics.markup import blank_markup
from capaudit.metrics.scene_graph import lexicon
from capaudit.metrics.scene_graph.parser import split_sentences
from capaudit.metrics.stemmer import stem_word

# A longer sentence is parsed in chunks, so that time stays linear.
MAX_SENTENCE_TOKENS = 80
MAX_SPAN_TOKENS = 4

_TOKEN = re.compile(r"[^\W_]+(?:['’][^\W_]+)?|[,;:()]")
_NUMBERS = [*lexicon.NUMBERS, "eleven", "twelve"]
_SPELLINGS = {str(value): word for value, word in enumerate(_NUMBERS, 1)} | {"grey": "gray"}
_SINGULARS = {
    **{"people": "person", "men": "man", "women": "woman", "children": "child", "feet": "foot"},
    **{"teeth": "tooth", "mice": "mouse", "geese": "goose", "knives": "knife", "buses": "bus"},
    **{"leaves": "leaf", "shelves": "shelf", "calves": "calf", "loaves": "loaf"},
}


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEGATIONS = _split_words("no not without never neither nor")
_ARTICLES = _split_words("a an the his her its their")
_DETERMINERS = _ARTICLES | _split_words("this these those some my our your another each every")
_SEPARATORS = _split_words("""
    , ; : ( ) and or but while as that which who where when because although so if whether though
    whose how until""")
# A content word that follows one of these is a verb.
_VERB_MARKERS = _split_words("he she they we who can could may might will would should must")
_FUNCTION_WORDS = _VERB_MARKERS | _split_words("""
    is are was were be been being am has have had having do does did there here it them him i you to
    of for with what very also just both all any such than then too only own itself themselves s
    about after again almost already before during either else even himself herself however like
    much now once ones other others otherwise quite rather still together upon well yet""")
# These concern the description, the writer's certainty or a verb's aspect, and not the image.
_DISCOURSE_WORDS = (lexicon.ABSTRACT - lexicon.REGION_NOUNS) | _split_words("""
    addition additionally appear appears appearing captured captures capturing depict depicted
    depicting depicts featured features featuring furthermore include includes including indicates
    indicating likely located perhaps placed positioned possibly present presents probably seem
    seemingly seems seen showcases showcasing showing shown shows situated suggest suggesting
    suggests throughout visible add adding adds begin begins continue continues continuing create
    creates creating displays finally least moreover start starts contribute contributes
    contributing enhance enhancing ensuring evoking give gives giving highlighting offering provide
    provides providing serve serves additional aspects details different distances elements further
    locations positions possible potential purpose purposes respective significant various""")
_NON_CONTENT_WORDS = _NEGATIONS | _DETERMINERS | _SEPARATORS | _FUNCTION_WORDS | _DISCOURSE_WORDS
_ADJECTIVES = lexicon.SIZES | lexicon.MATERIALS | lexicon.VAGUE
_GENERAL_PERSONS = _split_words("individual person somebody someone")
_VERBS = _split_words("""
    carries catches eats flies hangs hits holds jumps lays lies looks plays poses rests rides runs
    sit sits stands swings takes throws waits walks wears""")


class WordClass(IntEnum):
    NOUN = 0
    VERB = 1
    COLOUR = 2
    NUMBER = 3
    ADJECTIVE = 4
    PREPOSITION = 5


MODIFIERS = (WordClass.COLOUR, WordClass.NUMBER, WordClass.ADJECTIVE)


class Word(NamedTuple):
    """A content word of a sentence.

    Attributes:
        token_index: Its index in the sentence's tokens.
        statement_start: The index of its statement's first token.
        negation_index: The index of the "no" or "not" that governs it, or None.
    """

    text: str
    stem: str
    word_class: WordClass
    token_index: int
    statement_start: int
    negation_index: int | None


@dataclass(frozen=True, slots=True)
class Sentence:
    """Lower-case `tokens`, their character `spans` in the text, and the content `words`."""

    tokens: tuple[str, ...]
    spans: tuple[tuple[int, int], ...]
    words: tuple[Word, ...]

    def get_statement_end(self, word: Word) -> int:
        """Return the index of the last token of the statement that contains `word`."""
        for other in reversed(self.words):
            if other.statement_start == word.statement_start:
                return other.token_index
        raise ValueError(f"{word.text!r} is not a word of this sentence")

    def is_head_noun(self, word: Word) -> bool:
        """Return whether `word` is a noun that ends its statement: "light" in "a traffic light"."""
        is_noun = word.word_class is WordClass.NOUN
        return is_noun and word.token_index == self.get_statement_end(word)

    def get_span(self, word: Word) -> tuple[int, int]:
        """Return the character span of `word`'s statement, cut to MAX_SPAN_TOKENS around `word`."""
        statement_end = self.get_statement_end(word)
        first = max(word.statement_start, statement_end + 1 - MAX_SPAN_TOKENS)
        first = min(first, word.token_index)
        last = min(statement_end, first + MAX_SPAN_TOKENS - 1)
        return self.spans[first][0], self.spans[last][1]


def parse_text(text: str) -> list[Sentence]:
    """Return the sentences of `text` that have a content word. Markup is skipped."""
    characters = blank_markup(text)
    offsets: Sequence[int] = range(len(text))
    if characters != text:
        # Markup may split a word, so tokens are located among the non-space characters.
        offsets = [offset for offset in offsets if not characters[offset].isspace()]
        characters = "".join(characters.split())
    end = 0
    sentences = []
    for sentence in split_sentences(text):
        raw_tokens, spans = [], []
        for token in _TOKEN.findall(sentence):
            start = characters.find(token, end)
            if start >= 0:
                end = start + len(token)
                raw_tokens.append(token)
                spans.append((offsets[start], offsets[end - 1] + 1))
        for first in range(0, len(raw_tokens), MAX_SENTENCE_TOKENS):
            chunk = slice(first, first + MAX_SENTENCE_TOKENS)
            parsed = parse_tokens(raw_tokens[chunk], tuple(spans[chunk]))
            if parsed.words:
                sentences.append(parsed)
    return sentences


def parse_tokens(raw_tokens: list[str], spans: tuple[tuple[int, int], ...] = ()) -> Sentence:
    """Find the content words of one sentence's `raw_tokens`, and group them into statements."""
    tokens = tuple(map(_normalize_token, raw_tokens))
    words = []
    statement_start = 0
    negation_index = None
    previous_class = None
    has_nominal = False
    for index, token in enumerate(tokens):
        word_class = get_word_class(token)
        if word_class is WordClass.VERB:
            follows_determiner = index > 0 and tokens[index - 1] in _DETERMINERS
            if follows_determiner or previous_class in MODIFIERS:
                word_class = WordClass.ADJECTIVE  # "A living room".
        elif word_class is WordClass.NOUN and index > 0:
            follows_noun = previous_class is WordClass.NOUN and raw_tokens[index - 1].isalnum()
            if _is_verb(tokens, index, statement_start, follows_noun):
                word_class = WordClass.VERB
        is_nominal = word_class not in (None, WordClass.VERB, WordClass.PREPOSITION)
        if token in _SEPARATORS:
            statement_start, negation_index, has_nominal = index + 1, None, False
        elif has_nominal and not is_nominal:
            statement_start, negation_index, has_nominal = index, None, False
        if token in _NEGATIONS and _is_negation(tokens, index):
            negation_index = index
        if word_class is not None:
            stem = get_stem(token)
            words.append(Word(token, stem, word_class, index, statement_start, negation_index))
            has_nominal = has_nominal or is_nominal
        previous_class = word_class
    return Sentence(tokens, spans, tuple(words))


def _is_negation(tokens: tuple[str, ...], index: int) -> bool:
    """Return whether `tokens[index]` negates, unlike in "not only" or "a no parking sign"."""
    follows_article = index > 0 and tokens[index - 1] in ("a", "the")
    return not follows_article and tokens[index + 1 : index + 2] not in (("only",), ("just",))


def _is_verb(tokens: tuple[str, ...], index: int, statement_start: int, follows_noun: bool) -> bool:
    """Return whether its context makes a verb of `tokens[index]`, which is a noun by default."""
    previous = tokens[index - 1]
    if previous in _VERB_MARKERS:
        return previous != "can" or tokens[index - 2] not in ("trash", "garbage", "a", "the")
    has_object = index + 1 < len(tokens) and tokens[index + 1] in _ARTICLES
    if has_object and (follows_noun or previous in ("to", "and", "then", "that")):
        return True
    # Agreement: "a dog leaps", "the man pours".
    token = tokens[index]
    if not follows_noun or not token.endswith("s") or token.endswith(("ss", "us", "is")):
        return False
    is_singular = not {"a", "an"}.isdisjoint(tokens[statement_start:index])
    is_singular = is_singular and previous not in lexicon.AMOUNTS
    return is_singular or previous in ("man", "woman", "person", "boy", "girl", "child", "lady")


@lru_cache(maxsize=1 << 16)
def get_word_class(token: str) -> WordClass | None:
    """Return the class of `token` out of context, or None if it is not a content word."""
    if token in _NON_CONTENT_WORDS:
        return None
    if token in lexicon.PREPOSITIONS or token in lexicon.REGION_NOUNS or token == "next":
        return WordClass.PREPOSITION
    if token in _NUMBERS or token.isdigit():
        return WordClass.NUMBER
    if token in lexicon.COLOURS:
        return WordClass.COLOUR
    if token in _ADJECTIVES:
        return WordClass.ADJECTIVE
    is_participle = len(token) > 4 and token.endswith(("ing", "ed"))
    if token in _VERBS or (is_participle and token not in lexicon.ING_NOUNS):
        return WordClass.VERB
    return WordClass.NOUN


@lru_cache(maxsize=1 << 16)
def get_stem(token: str) -> str:
    """Return the stem of `token`; an irregular plural has that of its singular."""
    return stem_word(_SINGULARS.get(token, token))


# The stems that entail a general noun. WordNet has "woman" several links from "person".
HYPONYM_STEMS = {
    **dict.fromkeys(
        map(get_stem, _GENERAL_PERSONS), frozenset(map(get_stem, lexicon.PERSON_NOUNS))
    ),
    get_stem("animal"): frozenset(map(get_stem, lexicon.ANIMATE - lexicon.PERSON_NOUNS)),
}


@lru_cache(maxsize=1 << 16)
def _normalize_token(token: str) -> str:
    token = token.lower().replace("’", "'")
    if token.endswith("n't"):
        return "not"
    return _SPELLINGS.get(token, token.partition("'")[0])
