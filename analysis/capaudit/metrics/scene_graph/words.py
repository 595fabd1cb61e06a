"""A parsed sentence as classified words, with the tagger's common errors on captions corrected."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from capaudit.metrics.scene_graph import lexicon


class Kind(Enum):
    NOUN = auto()
    ADJECTIVE = auto()
    NUMBER = auto()
    DETERMINER = auto()
    POSSESSIVE = auto()
    PRONOUN = auto()
    RELATIVE = auto()
    VERB = auto()
    AUXILIARY = auto()
    PREPOSITION = auto()
    ADVERB = auto()
    NEGATION = auto()
    AND = auto()
    OTHER = auto()


_KINDS = {
    Kind.NOUN: "NN NNS NNP NNPS FW",
    Kind.ADJECTIVE: "JJ JJR JJS AFX",
    Kind.NUMBER: "CD",
    Kind.DETERMINER: "DT PDT PRP$ WP$",
    Kind.POSSESSIVE: "POS",
    Kind.PRONOUN: "PRP",
    Kind.RELATIVE: "WDT WP",
    Kind.VERB: "VB VBD VBG VBN VBP VBZ",
    Kind.AUXILIARY: "MD",
    Kind.PREPOSITION: "IN RP TO",
    Kind.ADVERB: "RB RBR RBS",
    Kind.AND: "CC ,",
}
_KIND_OF_TAG = {tag: kind for kind, tags in _KINDS.items() for tag in tags.split()}
_BEFORE_NOUN = (Kind.DETERMINER, Kind.ADJECTIVE, Kind.NUMBER, Kind.POSSESSIVE)
_NOMINAL = (Kind.NOUN, Kind.ADJECTIVE)


@dataclass(eq=False)
class Word:
    """A token, or several that act as one. `head` is None at the root of the dependency tree."""

    text: str
    tag: str
    dependency: str
    kind: Kind
    position: int
    head: Word | None = None


@dataclass(frozen=True)
class Dictionary:
    """WordNet's words and inflections by part of speech, as spaCy's lemmatiser ships them."""

    words: Mapping[str, Collection[str]]
    irregular_forms: Mapping[str, Mapping[str, Sequence[str]]]
    suffix_rules: Mapping[str, Sequence[Sequence[str]]]
    _lemmas: dict[tuple[str, str], str] = field(default_factory=dict, init=False)

    def lemmatize_word(self, word: str, part: str) -> str:
        """Return the singular of `word` if `part` is "noun", or its infinitive if "verb"."""
        key = word, part
        if key not in self._lemmas:
            self._lemmas[key] = self._compute_lemma(word, part)
        return self._lemmas[key]

    def _compute_lemma(self, word: str, part: str) -> str:
        if word in self.irregular_forms[part]:
            return self.irregular_forms[part][word][0]
        if word.endswith("ss") or (len(word) <= 3 and word in self.words[part]):
            return word
        if part == "verb" and word.endswith("nging") and word[:-3] in self.words[part]:
            return word[:-3]  # "Swinging" is not from "swinge".
        forms = (
            word.removesuffix(suffix) + replacement
            for suffix, replacement in self.suffix_rules[part]
            if word.endswith(suffix)
        )
        return next((form for form in forms if form in self.words[part]), word)

    def has_part_of_speech(self, word: str, part: str) -> bool:
        return self.lemmatize_word(word, part) in self.words[part]


def read_words(doc: Any, dictionary: Dictionary) -> list[Word]:
    """Convert a spaCy `doc` to words, merging the tokens that act as one."""
    tokens = list(doc)
    texts = [token.lower_ for token in tokens]
    words: list[Word] = []
    word_by_token: list[Word] = []
    head_indices = []
    while (start := len(word_by_token)) < len(tokens):
        end, text, kind = _read_next_word(doc, texts, start)
        root = tokens[start] if end == start + 1 else doc[start:end].root
        tag = root.tag_
        if tag.startswith("NNP"):  # In lower-case text, the model's proper nouns are common nouns.
            tag = "NN" if dictionary.lemmatize_word(text, "noun") == text else "NNS"
        word = Word(text, tag, root.dep_, kind or _KIND_OF_TAG.get(tag, Kind.OTHER), len(words))
        words.append(word)
        head_indices.append(root.head.i)
        word_by_token += [word] * (end - start)
    for word, head_index in zip(words, head_indices, strict=True):
        head = word_by_token[head_index]
        word.head = None if head is word else head
    boundary = Word("", "", "", Kind.OTHER, -1)
    is_singular = False
    for before, word, after in zip([boundary, *words], words, [*words[1:], boundary], strict=False):
        word.kind = _correct_kind(before, word, after, dictionary)
        if _is_mistagged_verb(before, word, after, is_singular) and dictionary.has_part_of_speech(
            word.text, "verb"
        ):
            word.kind = Kind.VERB
        is_singular = word.text in ("a", "an") or (
            is_singular and word.kind in _NOMINAL and word.text not in lexicon.AMOUNTS
        )
    return words


def _read_next_word(doc: Any, texts: list[str], start: int) -> tuple[int, str, Kind | None]:
    """Return the end index, text and kind of the word at token `start`; no kind for one token."""
    end = start + 1
    while texts[end : end + 1] == ["-"] and end + 1 < len(doc) and not doc[end - 1].whitespace_:
        end += 2
    if end > start + 1:
        is_noun = doc[start:end].root.dep_ not in ("amod", "acomp", "compound", "nmod")
        return end, "".join(texts[start:end]), Kind.NOUN if is_noun else Kind.ADJECTIVE
    if (pair := " ".join(texts[start : start + 2])) in lexicon.JOINED_PREPOSITIONS:
        return start + 2, pair, Kind.PREPOSITION
    if pair == "close up":
        return start + 2, "close-up", Kind.NOUN
    if texts[start] in ("on", "in", "at", "to", "near", "along", "across", "down"):
        end += texts[end : end + 1] == ["the"]
        first = end
        while end < len(texts) and texts[end] in lexicon.REGION_NOUNS:
            end += 1
        if end > first and texts[end : end + 1] == ["of"]:
            return end + 1, " ".join([texts[start], *texts[first:end], "of"]), Kind.PREPOSITION
    return start + 1, texts[start], None


def _correct_kind(before: Word, word: Word, after: Word, dictionary: Dictionary) -> Kind:
    """Correct the kind of `word`. The model mistakes nouns for verbs in sentence fragments."""
    text, kind = word.text, word.kind
    if not text.isalnum() and not any(map(str.isalnum, text)):
        return kind if kind in (Kind.AND, Kind.POSSESSIVE) else Kind.OTHER
    if text in ("not", "n't", "never"):
        return Kind.NEGATION
    if text in lexicon.SOMEBODY:
        return Kind.NOUN
    if text in ("is", "are", "has", "have"):
        return Kind.VERB
    if text in lexicon.QUALITIES and before.text in ("is", "are"):
        return Kind.ADJECTIVE
    if text in lexicon.PREPOSITIONS and before.kind is not Kind.DETERMINER:
        return Kind.PREPOSITION
    if text == "to" and after.kind is Kind.VERB and word.tag == "TO":
        return Kind.AUXILIARY
    if word.dependency == "mark" and text in ("while", "as", "that", "because", "if"):
        return Kind.OTHER
    if text in lexicon.COLOURS:
        is_food = text in ("orange", "cream") and kind is Kind.NOUN and after.kind not in _NOMINAL
        return kind if is_food and after.kind is not Kind.AND else Kind.ADJECTIVE
    if text in lexicon.SHADES and after.text in lexicon.COLOURS:
        return Kind.ADJECTIVE
    if kind is Kind.VERB:
        return _correct_verb_kind(before, word, after, dictionary)
    if kind in _NOMINAL and _is_action(word, dictionary) and before.kind is Kind.NOUN:
        return Kind.VERB
    is_only_noun = text in dictionary.words["noun"] and text not in dictionary.words["adj"]
    if kind is Kind.ADJECTIVE and is_only_noun and after.kind not in _NOMINAL:
        return Kind.NOUN
    ends_phrase = after.kind not in (*_NOMINAL, Kind.AND, Kind.NUMBER, Kind.ADVERB)
    modifies = after.tag in ("VBN", "VBG", "VBD") and word.dependency in ("amod", "advmod")
    if kind in (Kind.ADJECTIVE, Kind.ADVERB) and before.kind in _BEFORE_NOUN and ends_phrase:
        return Kind.NOUN if dictionary.has_part_of_speech(text, "noun") and not modifies else kind
    return kind


def _is_mistagged_verb(before: Word, word: Word, after: Word, is_singular: bool) -> bool:
    """Return whether number agreement rules out a noun, as in "a dog jumps" and "dogs play"."""
    if word.kind is not Kind.NOUN or word.text in lexicon.CLOTHES or after.text == "of":
        return False
    if word.tag != "NNS":
        has_complement = after.kind is Kind.DETERMINER or (
            after.kind is Kind.PREPOSITION and before.dependency in ("compound", "nsubj")
        )
        return before.kind is Kind.NOUN and before.tag == "NNS" and has_complement
    if before.text in lexicon.COLOURS:
        return after.kind is Kind.DETERMINER
    is_person = before.text in lexicon.PERSON_NOUNS and before.text not in lexicon.QUALITIES
    return before.kind is Kind.NOUN and (is_singular or is_person or after.kind is Kind.DETERMINER)


def _is_action(word: Word, dictionary: Dictionary) -> bool:
    text = word.text
    return (
        text.endswith("ing")
        and text not in lexicon.ING_NOUNS
        and dictionary.has_part_of_speech(text, "verb")
    )


def _correct_verb_kind(before: Word, word: Word, after: Word, dictionary: Dictionary) -> Kind:
    is_participle = word.tag in ("VBG", "VBN", "VBD")
    if dictionary.lemmatize_word(word.text, "verb") == "be" or word.text == "'s":
        return Kind.VERB
    if dictionary.has_part_of_speech(word.text, "noun") and not dictionary.has_part_of_speech(
        word.text, "verb"
    ):
        return Kind.VERB if word.text.endswith("ing") else Kind.NOUN
    opens_phrase = before.kind in _BEFORE_NOUN or before.position < 0
    if is_participle and after.kind in _NOMINAL:
        is_listed = before.kind in (Kind.PREPOSITION, Kind.AND, Kind.ADVERB, Kind.VERB)
        if (opens_phrase and before.text not in lexicon.COLOURS) or (
            word.dependency in ("amod", "compound") and (is_listed or opens_phrase)
        ):
            return Kind.ADJECTIVE
    can_be_noun = dictionary.has_part_of_speech(
        word.text, "noun"
    ) or not dictionary.has_part_of_speech(word.text, "verb")
    if not can_be_noun or (is_participle and _is_action(word, dictionary)):
        return Kind.VERB
    if word.text in lexicon.ING_NOUNS and not is_participle:
        return Kind.NOUN
    if opens_phrase or (before.kind is Kind.PREPOSITION and before.text != "to"):
        return Kind.NOUN
    if before.text in ("has", "have") and not word.text.endswith(("ed", "en")):
        return Kind.NOUN
    return Kind.VERB
