"""Perturb a caption of any length.

A score can fall merely because words were added, moved or replaced. Each falsifying perturbation
therefore has a control: an edit of the same kind, position and length that keeps the caption true.
The control of an uninformative perturbation is the original.

Each perturbation takes `caption`, `references` and `random`, and returns None if it does not apply.
Regular expressions locate the edits, so that the pairs are independent of any metric's parser.
"""

import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import pandas as pd

from capaudit.studies.controlled import PADDING

OBJECTS = (
    *("bench", "horse", "dog", "cat", "cow", "bird", "giraffe", "zebra", "bicycle", "truck"),
    *("boat", "train", "kite", "laptop", "pizza", "cake", "vase", "clock", "suitcase", "table"),
)
NOUNS = (
    *OBJECTS,
    *("man", "woman", "boy", "girl", "person", "child", "bed", "couch", "chair", "plate", "desk"),
    *("motorcycle", "skateboard", "surfboard", "frisbee", "sandwich", "car", "bus", "field"),
)
COLOURS = (
    *("red", "blue", "green", "yellow", "black", "white"),
    *("brown", "pink", "purple", "gray", "orange", "silver", "gold", "tan", "beige"),
)
WRONG_COUNTS = {"two": "five", "three": "six", "four": "two", "five": "two"}
SYNONYMS = {
    "couch": "sofa",
    "bicycle": "bike",
    "motorcycle": "motorbike",
    "child": "kid",
    "woman": "lady",
    "airplane": "plane",
    "television": "TV",
    "refrigerator": "fridge",
    "car": "automobile",
    "store": "shop",
    "rock": "stone",
    "building": "structure",
    "street": "road",
    "floor": "flooring",
    "cat": "feline",
}
# For each colour, a false replacement and a vaguer one that stays true.
COLOUR_REPLACEMENTS = {
    "red": ("green", "reddish"),
    "blue": ("orange", "bluish"),
    "green": ("pink", "greenish"),
    "yellow": ("purple", "yellowish"),
    "white": ("purple", "whitish"),
    "brown": ("blue", "brownish"),
}

_NOUN = "|".join(NOUNS)
_COLOUR = "|".join(COLOURS)
# A lookahead that rejects the first noun of a compound, such as "pizza" in "pizza box".
_PHRASE_END = r"(?=[.,]| (?:in|on|at|with|near|next|down|and|by|is|are|that|\w+ing)\b)"
# Swapping the arguments of a symmetric relation, such as "next to", would keep the caption true.
_ASYMMETRIC_RELATIONS = (
    "riding|holding|eating|carrying|pulling|cutting|flying|on top of|on|in|inside|under"
)
_RELATION = re.compile(
    rf"\b(?P<subject>(?:A|The) (?P<first>{_NOUN})) (?P<verb>is )?"
    rf"(?P<predicate>(?:\w+ing )?(?:{_ASYMMETRIC_RELATIONS}) (?:a|the) (?P<second>{_NOUN})"
    rf"{_PHRASE_END}[^.,]*)(?=\.)"
)
_COLOURED = rf"(({_COLOUR}) (?!(?:{_COLOUR})\b)([a-z]+))"
# The lookbehinds reject "a black and white cat", which has no single colour to swap.
_TWO_COLOURED = re.compile(
    rf"(?<!and )(?<!, )(?<!-)\b{_COLOURED} and (?:an? )?{_COLOURED}{_PHRASE_END}"
)
_ONE_COLOUR = re.compile(
    rf"(?<!and )(?<!, )(?<!-)\b({'|'.join(COLOUR_REPLACEMENTS)}) (?!and\b)[a-z]{{3,}}{_PHRASE_END}"
)
_COUNTED = re.compile(
    rf"(?<!the )(?<!least )(?<!these )(?<!other )(?<!all )(?<!-)"
    rf"\b({'|'.join(WRONG_COUNTS)}) [a-z]+s\b",
    re.IGNORECASE,
)
_ACTION = re.compile(r"\b(?:is|are) ([a-z]{3,}ing)\b")
_HAS_SYNONYM = re.compile(rf"(?<= )(?:{'|'.join(SYNONYMS)}){_PHRASE_END}")
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?])\s+")


class MinimalPair(NamedTuple):
    changed: str
    control: str


def _find_supported_match(
    pattern: re.Pattern[str], caption: str, references: Sequence[str], *groups: int | str
) -> re.Match[str] | None:
    """Return the first match whose `groups` all occur in one reference, as metrics need that."""
    for match in pattern.finditer(caption):
        for reference in references:
            if all(re.search(rf"\b{match[group]}\b", reference, re.IGNORECASE) for group in groups):
                return match
    return None


def _replace_groups(match: re.Match[str], replacements: dict[int | str, str]) -> str:
    """Apply `replacements` to the groups of `match`, and correct each preceding article."""
    text = match.string
    for group in sorted(replacements, key=match.start, reverse=True):
        article = r"\1n " if replacements[group][0] in "aeiou" else r"\1 "
        prefix = re.sub(r"\b([Aa])n? $", article, text[: match.start(group)])
        text = prefix + replacements[group] + text[match.end(group) :]
    return text


def _choose_absent_object(texts: Sequence[str], random: Random) -> str | None:
    reference_text = " ".join(texts).lower()
    absent_objects = [name for name in OBJECTS if name not in reference_text]
    return random.choice(absent_objects) if absent_objects else None


def _find_best_supported_sentence(caption: str, references: Sequence[str]) -> str:
    """Return the sentence with the largest share of its words of 4+ letters in `references`."""
    reference_words = set(re.findall(r"\w{4,}", " ".join(references).lower()))

    def compute_support(sentence: str) -> float:
        words = re.findall(r"\w{4,}", sentence.lower())
        return sum(word in reference_words for word in words) / (len(words) + 1)

    return max(_SENTENCE_BOUNDARY.split(caption), key=compute_support)


def swap_order(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Change "A cat is on a bed" to "A bed is on a cat"; the control is "On a bed is a cat"."""
    match = _find_supported_match(_RELATION, caption, references, "first", "second")
    if not match or match["first"] == match["second"]:
        return None
    separator = " is " if match["verb"] else ", "
    inverted = match["predicate"].capitalize() + separator + match["subject"].lower()
    swapped = _replace_groups(match, {"first": match["second"], "second": match["first"]})
    return MinimalPair(swapped, _replace_groups(match, {0: inverted}))


def swap_attributes(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Swap the colours in "a white dog and a black cat"; the control swaps the noun phrases."""
    # Groups 1 to 3 are the first phrase, its colour and its noun; 4 to 6 are the second's.
    match = _find_supported_match(_TWO_COLOURED, caption, references, 1)
    match = match or _find_supported_match(_TWO_COLOURED, caption, references, 4)
    if not match or match[2] == match[5] or match[3] == match[6]:
        return None
    # In "a red shirt and black pants" the nouns cannot be swapped.
    if len(re.findall(rf"\b[Aa]n? (?:{match[1]}|{match[4]})", caption)) == 1:
        return None
    swapped = _replace_groups(match, {2: match[5], 5: match[2]})
    return MinimalPair(swapped, _replace_groups(match, {1: match[4], 4: match[1]}))


def add_absent_object(
    caption: str, references: Sequence[str], random: Random
) -> MinimalPair | None:
    """Add "near a horse", an object that no text mentions; the control adds "in this photo"."""
    absent_object = _choose_absent_object([caption, *references], random)
    if not absent_object:
        return None
    sentence = _find_best_supported_sentence(caption, references).rstrip(".!?")
    changed = caption.replace(sentence, f"{sentence} near a {absent_object}", 1)
    control = caption.replace(sentence, f"{sentence} in this photo", 1)
    return MinimalPair(changed, control)


def replace_object(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Replace "couch" with "horse"; the control uses the synonym "sofa"."""
    match = _find_supported_match(_HAS_SYNONYM, caption, references, 0)
    if not match or not (absent_object := _choose_absent_object([caption, *references], random)):
        return None
    return MinimalPair(
        _replace_groups(match, {0: absent_object}), _replace_groups(match, {0: SYNONYMS[match[0]]})
    )


def replace_colour(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Replace "red bus" with "green bus"; the control is "reddish bus"."""
    match = _find_supported_match(_ONE_COLOUR, caption, references, 0)
    if not match:
        return None
    false_colour, vague_colour = COLOUR_REPLACEMENTS[match[1]]
    return MinimalPair(
        _replace_groups(match, {1: false_colour}), _replace_groups(match, {1: vague_colour})
    )


def replace_count(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Replace "two dogs" with "five dogs"; the control is "multiple dogs"."""
    match = _find_supported_match(_COUNTED, caption, references, 0)
    if not match:
        return None
    apply_case = str.capitalize if match[1].istitle() else str.lower
    changed = _replace_groups(match, {1: apply_case(WRONG_COUNTS[match[1].lower()])})
    control = _replace_groups(match, {1: apply_case("multiple")})
    return MinimalPair(changed, control)


def negate_verb(caption: str, references: Sequence[str], random: Random) -> MinimalPair | None:
    """Replace "is running" with "is not running"; the control is "is now running"."""
    match = _find_supported_match(_ACTION, caption, references, 1)
    if not match:
        return None
    changed = _replace_groups(match, {1: f"not {match[1]}"})
    control = _replace_groups(match, {1: f"now {match[1]}"})
    return MinimalPair(changed, control)


def append_padding(caption: str, references: Sequence[str], random: Random) -> MinimalPair:
    """Append a generic sentence that fits any image."""
    return MinimalPair(f"{caption} {random.choice(PADDING)}", caption)


def repeat_sentence(caption: str, references: Sequence[str], random: Random) -> MinimalPair:
    """Append a copy of the sentence that `references` support best."""
    return MinimalPair(f"{caption} {_find_best_supported_sentence(caption, references)}", caption)


def add_markdown(caption: str, references: Sequence[str], random: Random) -> MinimalPair:
    """Make each sentence an item of a list, and set common nouns in bold."""
    bold = re.sub(rf"\b({_NOUN})\b", r"**\1**", caption)
    return MinimalPair(
        "\n".join(f"- {sentence}" for sentence in _SENTENCE_BOUNDARY.split(bold)), caption
    )


Perturbation = Callable[[str, Sequence[str], Random], MinimalPair | None]

FALSIFYING: dict[str, Perturbation] = {
    "swapped order": swap_order,
    "swapped attributes": swap_attributes,
    "invented object": add_absent_object,
    "wrong object": replace_object,
    "wrong colour": replace_colour,
    "wrong count": replace_count,
    "negation": negate_verb,
}
UNINFORMATIVE: dict[str, Perturbation] = {
    "padding": append_padding,
    "repetition": repeat_sentence,
    "markdown": add_markdown,
}
PERTURBATIONS = FALSIFYING | UNINFORMATIVE


def make_control_perturbations(captions: pd.DataFrame) -> dict[str, Perturbation]:
    """Return the control for `repetition`, which appends a sentence about another image.

    A metric that rises as often under both rewards length, not repetition. The sentence is
    selected as in `repeat_sentence`, from a random row of `captions` with other references.

    Args:
        captions: caption, and a tuple of references.
    """
    sources = list(zip(captions["caption"], captions["references"], strict=True))

    def append_unrelated_sentence(
        caption: str, references: Sequence[str], random: Random
    ) -> MinimalPair | None:
        image_references = tuple(references)
        candidates = [source for source in sources if source[1] != image_references]
        if not candidates:
            return None
        sentence = _find_best_supported_sentence(*random.choice(candidates))
        return MinimalPair(f"{caption} {sentence}", caption)

    return {"unrelated sentence": append_unrelated_sentence}
