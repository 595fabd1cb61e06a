"""The rules that extract facts from a parsed sentence.

The words before a noun phrase give its relation ("sitting on"), and the dependency tree gives the
subject. If the tree has none, as is common in a fragment, the nearest phrase is the subject.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from capaudit.metrics.scene_graph import lexicon
from capaudit.metrics.scene_graph.graph import Fact
from capaudit.metrics.scene_graph.words import Dictionary, Kind, Word


@dataclass(eq=False)
class Phrase:
    """A noun phrase. `name` is empty for a pronoun or a negated object."""

    words: list[Word]
    name: str
    attributes: list[str] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.words[0].position

    @property
    def end(self) -> int:
        return self.words[-1].position + 1

    @property
    def noun(self) -> str:
        """The last word of the name."""
        return self.name.rpartition(" ")[2]


def _find_phrases(words: Sequence[Word], dictionary: Dictionary) -> list[Phrase]:
    """Find the noun phrases in `words`, in order."""
    phrases: list[Phrase] = []
    for span in _find_spans(words):
        phrase = _build_phrase(span, dictionary)
        previous_text = words[phrase.start - 1].text if phrase.start else ""
        if previous_text == "of" and phrases and phrases[-1].end == phrase.start - 1:
            quantifier = phrases[-1]
            if quantifier.noun in lexicon.AMOUNTS:
                phrases.pop()
                phrase.words = list(words[quantifier.start : phrase.end])
                phrase.attributes += [
                    *quantifier.attributes,
                    _normalize_quantifier(quantifier.noun),
                ]
        if previous_text == "without" or span[0].text == "no":
            phrase.name = ""
        phrases.append(phrase)
    return phrases


def _extract_attributes(words: Sequence[Word]) -> list[str]:
    """Extract the attributes of modifier `words`: counts as digits, and "light blue" as one."""
    attributes: list[str] = []
    for word in words:
        if word.kind not in (Kind.ADJECTIVE, Kind.NUMBER, Kind.NOUN) or word.text in lexicon.VAGUE:
            continue
        if attributes and attributes[-1] in lexicon.SHADES and word.text in lexicon.COLOURS:
            attributes[-1] += " " + word.text
            continue
        is_colour_suffix = bool(attributes) and word.text in ("colored", "coloured")
        if word.text != "one" and not is_colour_suffix:
            attributes.append(lexicon.NUMBERS.get(word.text, word.text))
    return attributes


def _normalize_quantifier(noun: str) -> str:
    return "group of" if noun in lexicon.COLLECTIONS - {"pair", "couple"} else noun


def _find_spans(words: Sequence[Word]) -> Iterator[list[Word]]:
    """Yield the runs of modifiers and nouns in `words` that end in a noun."""
    start = 0
    while start < len(words):
        end = start + 1
        while end < len(words) and _is_continuation(words, end):
            end += 1
        nouns = [i for i in range(start, end) if words[i].kind in (Kind.NOUN, Kind.PRONOUN)]
        if nouns:
            end = nouns[-1] + 1
            yield list(words[start:end])
        start = end


def _is_continuation(words: Sequence[Word], index: int) -> bool:
    """Return whether the word at `index` continues the previous word's noun phrase."""
    before, word = words[index - 1], words[index]
    if word.text in lexicon.SOMEBODY or before.text in lexicon.SOMEBODY:
        return False
    match before.kind, word.kind:
        case Kind.NOUN, Kind.NOUN:
            return before.tag != "NNS" or before.dependency == "compound"
        case Kind.NOUN, Kind.ADJECTIVE:
            return before.text in lexicon.QUALITIES or before.dependency in ("nmod", "amod")
        case Kind.ADJECTIVE, Kind.AND:
            # In "the sky is blue and white clouds drift", "blue" is not about the clouds.
            return before.dependency != "acomp"
        case Kind.AND, Kind.ADJECTIVE | Kind.AND:
            return index > 1 and _is_adjective_list(
                words[max(index - 3, 0)], words[index - 2], word
            )
        case Kind.DETERMINER | Kind.NUMBER | Kind.ADJECTIVE, _:
            return word.kind in (Kind.NOUN, Kind.ADJECTIVE, Kind.NUMBER, Kind.ADVERB)
        case Kind.ADVERB, Kind.ADJECTIVE:
            return True
    return False


def _is_adjective_list(earlier: Word, left: Word, right: Word) -> bool:
    """Return whether the conjunction between `left` and `right` joins modifiers of one noun."""
    if earlier.kind is Kind.NOUN or left.dependency == "acomp":
        return False
    return left.kind is Kind.ADJECTIVE or (left.kind is Kind.AND and right.kind is Kind.ADJECTIVE)


def _build_phrase(span: list[Word], dictionary: Dictionary) -> Phrase:
    last = span[-1]
    if last.kind is Kind.PRONOUN:
        return Phrase(span, "")
    if last.text in lexicon.SOMEBODY:
        return Phrase(span, lexicon.SOMEBODY[last.text])
    first = len(span) - 1
    while first and _is_compound_modifier(span[first - 1]):
        first -= 1
    name = [word.text for word in span[first:-1]] + [dictionary.lemmatize_word(last.text, "noun")]
    return Phrase(span, " ".join(name), _extract_attributes(span[:first]))


def _is_compound_modifier(word: Word) -> bool:
    """Return whether the modifier `word` is part of the following noun's name."""
    return word.text in lexicon.SIDES or (
        word.kind is Kind.NOUN and word.text not in lexicon.QUALITIES
    )


_SUBJECT_LABELS = ("nsubj", "nsubjpass")
_LIGHT_VERBS = lexicon.COPULAS | {"have", "get", "do"}


class Sentence:
    """A sentence's words and noun phrases, with the look-ups that the rules need."""

    def __init__(self, words: Sequence[Word], phrases: Sequence[Phrase], dictionary: Dictionary):
        self.words = words
        self.phrases = phrases
        self.phrase_by_word = {word: phrase for phrase in phrases for word in phrase.words}
        self._dictionary = dictionary
        self._subject_by_head = {
            word.head: self.phrase_by_word[word]
            for word in words
            if word.dependency in _SUBJECT_LABELS and word in self.phrase_by_word
        }
        self._conjuncts: dict[Phrase, list[Phrase]] = {}
        for index, phrase in enumerate(phrases):
            is_conjoined = index and self._is_conjoined(phrases[index - 1], phrase)
            group = self._conjuncts[phrases[index - 1]] if is_conjoined else []
            group.append(phrase)
            self._conjuncts[phrase] = group

    def get_kind(self, position: int) -> Kind:
        return self.words[position].kind if 0 <= position < len(self.words) else Kind.OTHER

    def get_text(self, position: int) -> str:
        return self.words[position].text if 0 <= position < len(self.words) else ""

    def find_previous_word(self, position: int) -> Word | None:
        """Find the nearest word before `position` that is not an adverb or a negation."""
        position -= 1
        while self.get_kind(position) in (Kind.ADVERB, Kind.NEGATION):
            position -= 1
        return self.words[position] if position >= 0 else None

    def get_infinitive(self, verb: Word) -> str:
        base = self._dictionary.lemmatize_word(verb.text, "verb")
        return lexicon.SAME_VERB.get(base, base)

    def is_main_verb(self, verb: Word) -> bool:
        """Return False for "is", the "getting" of "getting wet" and the "tries" of "tries to"."""
        is_auxiliary = self.get_kind(verb.position + 1) in (Kind.AUXILIARY, Kind.NEGATION)
        return not is_auxiliary and self.get_infinitive(verb) not in _LIGHT_VERBS

    def is_negated(self, word: Word) -> bool:
        after_be = word.kind is Kind.VERB and self.get_infinitive(word) == "be"
        return self.get_kind(word.position + (1 if after_be else -1)) is Kind.NEGATION

    def get_conjuncts(self, phrase: Phrase) -> list[Phrase]:
        """Return the phrases coordinated with `phrase`, itself included, in order."""
        return self._conjuncts[phrase]

    def find_owner(self, phrase: Phrase) -> Phrase | None:
        """Find the possessor of `phrase`: the man in "the man's hat"."""
        if phrase.start >= 2 and self.get_kind(phrase.start - 1) is Kind.POSSESSIVE:
            return self.phrase_by_word.get(self.words[phrase.start - 2])
        return None

    def resolve_pronoun(self, phrase: Phrase) -> Phrase:
        """Return the antecedent of `phrase` if it is a pronoun, or else `phrase`."""
        if phrase.words[-1].kind is not Kind.PRONOUN:
            return phrase
        # In "a table with a cloth on it", it is the table.
        nearest = self._find_previous_phrase(phrase.words[0])
        link = self.find_previous_word(self.get_conjuncts(nearest)[0].start) if nearest else None
        if link and link.text == "with" and (holder := self._find_previous_phrase(link)):
            return holder
        return self._find_semantic_head(self.phrases[0])

    def find_fronted_object(self, verb: Word) -> Phrase | None:
        """Find the object that precedes `verb`: the hat in "the hat that the man is wearing"."""
        if verb.dependency == "relcl" and verb.head and verb in self._subject_by_head:
            return self.phrase_by_word.get(verb.head)
        return None

    def is_inverted(self, verb: Word) -> bool:
        """Return whether the subject follows `verb`, as in "on the table sits a vase"."""
        subject = self._subject_by_head.get(verb)
        if self.get_kind(0) is not Kind.PREPOSITION or verb.tag not in ("VBZ", "VBP"):
            return False
        return not subject or subject is self.phrases[0] or subject.start > verb.position

    def find_governing_verb(self, preposition: Word) -> Word | None:
        """Find the verb that `preposition` completes, as in "sits on" or "sits down on"."""
        before = self.find_previous_word(preposition.position)
        while before and before.kind is Kind.PREPOSITION:
            before = self.find_previous_word(before.position)
        if before and before.kind is Kind.VERB:
            return before
        head = preposition.head
        if head and head.kind is Kind.VERB and head.position < preposition.position:
            return head
        return None

    def find_subjects(self, word: Word) -> list[Phrase]:
        """Find the phrases that are the subject of `word`."""
        subject = self._find_subject_in_tree(word) or self._find_previous_phrase(word)
        if subject is None:
            return []
        subject = self._find_semantic_head(self.resolve_pronoun(subject))
        if word.tag == "VBG" and word.kind is Kind.VERB:
            subject = self._find_agent(subject, word)
        group = self.get_conjuncts(subject)
        # "A cat and a dog on a sofa" are both on it; in "wears a hat and a tie with dots", not so.
        is_shared = (
            self.find_previous_word(group[0].start) is None
            or subject in self._subject_by_head.values()
        )
        return group if is_shared else [subject]

    def _find_agent(self, nearest: Phrase, verb: Word) -> Phrase:
        """Find the agent of `verb`: the dog in "a dog in a field carrying a stick"."""
        first = self._find_semantic_head(self.phrases[0])
        is_only_animate = first.noun in lexicon.ANIMATE and nearest.noun not in lexicon.ANIMATE
        link = self.find_previous_word(self.get_conjuncts(nearest)[0].start)
        is_locative = link and link.text in ("in", "on", "at")
        is_action = is_locative or self.get_kind(verb.position + 1) is not Kind.PREPOSITION
        return first if is_only_animate and is_action and nearest.end == verb.position else nearest

    def _find_subject_in_tree(self, word: Word) -> Phrase | None:
        ancestor: Word | None = word
        while ancestor:
            if ancestor in self.phrase_by_word:
                phrase = self.phrase_by_word[ancestor]
                return phrase if phrase.end <= word.position else None
            subject = self._subject_by_head.get(ancestor)
            if subject and subject.start != word.position + 1:
                return subject
            ancestor = ancestor.head
        return None

    def _find_previous_phrase(self, word: Word) -> Phrase | None:
        count = bisect_right(self.phrases, word.position, key=lambda phrase: phrase.end)
        return self.phrases[count - 1] if count else None

    def _find_semantic_head(self, phrase: Phrase) -> Phrase:
        """Find the dog in "a photo of a dog", or the hat in "the man's hat"; else `phrase`."""
        is_depiction = phrase.noun in lexicon.DEPICTIONS and self.get_text(phrase.end) == "of"
        has_complement = is_depiction or self.get_kind(phrase.end) is Kind.POSSESSIVE
        if has_complement and phrase.end + 1 < len(self.words):
            return self.phrase_by_word.get(self.words[phrase.end + 1], phrase)
        return phrase

    def _is_conjoined(self, before: Phrase, phrase: Phrase) -> bool:
        between = self.words[before.end : phrase.start]
        if not between or any(word.kind is not Kind.AND for word in between):
            return False
        is_new_agent = (
            phrase.noun in lexicon.PERSON_NOUNS and before.noun not in lexicon.PERSON_NOUNS
        )
        starts_clause = any(word.dependency in _SUBJECT_LABELS for word in phrase.words) or (
            is_new_agent and self.get_kind(phrase.end) in (Kind.VERB, Kind.PREPOSITION)
        )
        return (
            not starts_clause or self.find_previous_word(self._conjuncts[before][0].start) is None
        )


def extract_facts(words: Sequence[Word], dictionary: Dictionary) -> set[Fact]:
    """Extract the objects, attributes and relations of the sentence `words`."""
    sentence = Sentence(words, _find_phrases(words, dictionary), dictionary)
    facts: set[Fact] = set()
    consumed_verbs: set[Word] = set()
    for phrase in sentence.phrases:
        facts.add((phrase.name,))
        facts.update((phrase.name, attribute) for attribute in phrase.attributes)
        facts.update(_extract_relations(sentence, phrase, consumed_verbs))
    for word in words:
        if word not in consumed_verbs and word not in sentence.phrase_by_word:
            facts.update(_extract_predicates(sentence, word))
    return {fact for fact in facts if all(fact)}


def _extract_relations(
    sentence: Sentence, phrase: Phrase, consumed_verbs: set[Word]
) -> Iterator[Fact]:
    """Yield the facts that end in `phrase`, and add their verbs to `consumed_verbs`."""
    first = sentence.get_conjuncts(phrase)[0]
    owner = sentence.find_owner(phrase)
    if owner:
        yield owner.name, "have", phrase.name
    if sentence.get_kind(phrase.end) is Kind.POSSESSIVE:
        return
    while owner := sentence.find_owner(first):
        first = owner
    link = sentence.find_previous_word(first.start)
    if link is None or link.kind not in (Kind.VERB, Kind.PREPOSITION):
        return
    if link.text == "of":
        yield from _extract_genitives(sentence, link, phrase, consumed_verbs)
        return
    verb = link if link.kind is Kind.VERB else sentence.find_governing_verb(link)
    subjects = sentence.find_subjects(verb or link)
    if link is verb and sentence.is_inverted(verb):
        subjects, phrase, link = [phrase], sentence.phrases[0], sentence.words[0]
    elif sentence.get_text(link.position - 1) == "there" and link is verb:
        return
    action = sentence.get_infinitive(verb) if verb else ""
    preposition = "" if link is verb else lexicon.SAME_RELATION.get(link.text, link.text)
    if verb:
        consumed_verbs.add(verb)
    if action in lexicon.COPULAS:
        action = ""
    target = sentence.resolve_pronoun(phrase)
    for subject in subjects:
        if subject is target:
            continue
        if not action and not preposition:
            yield subject.name, target.name
            continue
        source, relation, goal = _normalize_relation(subject, action, preposition, target, verb)
        yield source, "not " + relation if sentence.is_negated(verb or link) else relation, goal


def _normalize_relation(
    subject: Phrase, action: str, preposition: str, target: Phrase, verb: Word | None
) -> Fact:
    """Return the canonical form of a relation: active voice, and one of its synonyms."""
    if verb and action and verb.tag in ("VBN", "VBD"):
        has_agent = preposition == "by" and action not in lexicon.PLACING
        if has_agent or (action in lexicon.COVERING and preposition in ("in", "with")):
            return target.name, action, subject.name
    relation = f"{action} {preposition}".strip()
    if subject.noun in lexicon.PERSON_NOUNS and relation in ("in", "with", "have on"):
        relation = "wear" if target.noun in lexicon.CLOTHES else relation
    return subject.name, lexicon.SAME_RELATION.get(relation, relation), target.name


def _extract_genitives(
    sentence: Sentence, link: Word, phrase: Phrase, consumed_verbs: set[Word]
) -> Iterator[Fact]:
    before = sentence.find_previous_word(link.position)
    if before is None:
        return
    if before.kind is Kind.VERB:
        consumed_verbs.add(before)
        for subject in sentence.find_subjects(before):
            yield subject.name, f"{sentence.get_infinitive(before)} of", phrase.name
    elif part := sentence.phrase_by_word.get(before):
        if part.noun in lexicon.CONTAINERS | lexicon.DEPICTIONS:
            yield phrase.name, "in", part.name
        else:
            yield phrase.name, "have", part.name


def _extract_predicates(sentence: Sentence, word: Word) -> Iterator[Fact]:
    """Yield the facts of a predicate `word` outside any noun phrase: "is red", "is sleeping"."""
    if word.kind is Kind.ADJECTIVE:
        if word.text in lexicon.SHADES and sentence.get_text(word.position + 1) in lexicon.COLOURS:
            return
        has_shade = sentence.get_text(word.position - 1) in lexicon.SHADES
        attributes = _extract_attributes(
            sentence.words[word.position - has_shade : word.position + 1]
        )
    elif word.kind is Kind.VERB and sentence.is_main_verb(word):
        attributes = [word.text]
    else:
        return
    prefix = "not " if sentence.is_negated(word) else ""
    if target := sentence.find_fronted_object(word):
        for subject in sentence.find_subjects(word):
            yield subject.name, prefix + sentence.get_infinitive(word), target.name
        return
    for subject in sentence.find_subjects(word):
        yield from ((subject.name, prefix + attribute) for attribute in attributes)
