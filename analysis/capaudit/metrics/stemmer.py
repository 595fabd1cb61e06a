"""The Porter2 stemmer, with the rules that METEOR 1.5 ships.

Snowball changed the algorithm in version 3, so its current releases would change METEOR's scores.
Section names follow the algorithm's description. `r1` and `r2` are the offsets of its two regions.
"""

import re
from functools import lru_cache

_VOWELS = frozenset("aeiouy")
_CONSONANT_Y = re.compile(r"(^|[aeiouy])y")
_REGIONS = re.compile(r"(gener|commun|arsen|.*?[aeiouy][^aeiouy])(.*?[aeiouy][^aeiouy])?")
_SHORT_SYLLABLE = re.compile(r"(?:^[aeiouy][^aeiouy]|[^aeiouy][aeiouy][^aeiouywxY])\Z")
_DOUBLE_CONSONANTS = ("bb", "dd", "ff", "gg", "mm", "nn", "pp", "rr", "tt")

_EXCEPTIONS = {
    **{"skis": "ski", "skies": "sky", "dying": "die", "lying": "lie", "tying": "tie"},
    **{"idly": "idl", "gently": "gentl", "ugly": "ugli", "early": "earli", "only": "onli"},
    "singly": "singl",
    **{word: word for word in ("sky", "news", "howe", "atlas", "cosmos", "bias", "andes")},
}
_INVARIANT_SINGULARS = frozenset(
    ("inning", "outing", "canning", "herring", "earring", "proceed", "exceed", "succeed")
)
_STEP_2 = {
    **{"tional": "tion", "enci": "ence", "anci": "ance", "abli": "able", "entli": "ent"},
    **{"izer": "ize", "ization": "ize", "ational": "ate", "ation": "ate", "ator": "ate"},
    **{"alism": "al", "aliti": "al", "alli": "al", "fulness": "ful", "fulli": "ful"},
    **{"ousli": "ous", "ousness": "ous", "iveness": "ive", "iviti": "ive", "biliti": "ble"},
    **{"bli": "ble", "lessli": "less", "ogi": "og", "li": ""},
}
_STEP_3 = {
    **{"tional": "tion", "ational": "ate", "alize": "al", "icate": "ic", "iciti": "ic"},
    **{"ical": "ic", "ful": "", "ness": "", "ative": ""},
}
_STEP_4 = dict.fromkeys(
    (
        *("al", "ance", "ence", "er", "ic", "able", "ible", "ant", "ement", "ment", "ent"),
        *("ism", "ate", "iti", "ous", "ive", "ize", "ion"),
    ),
    "",
)
# These suffixes are replaced only after one of the given letters.
_PRECEDING_LETTERS = {"ogi": "l", "li": "cdeghkmnrt", "ion": "st"}
_STEPS = [
    (tuple(sorted(replacements, key=len, reverse=True)), replacements)
    for replacements in (_STEP_2, _STEP_3, _STEP_4)
]


@lru_cache(maxsize=1 << 17)
def stem_word(word: str) -> str:
    """Return the stem of a lower-case `word`."""
    if word in _EXCEPTIONS:
        return _EXCEPTIONS[word]
    if len(word) < 3:
        return word
    word = word.removeprefix("'")
    if "y" in word:
        word = _CONSONANT_Y.sub(r"\1Y", word)
    regions = _REGIONS.match(word)
    r1 = regions.end(1) if regions else len(word)
    r2 = regions.end(2) if regions and regions[2] else len(word)

    word = _strip_plural(_strip_possessive(word))
    if word in _INVARIANT_SINGULARS:
        return word
    word = _strip_participle(word, r1)
    if len(word) > 2 and word[-1] in "yY" and word[-2] not in _VOWELS:
        word = word[:-1] + "i"
    word = _replace_derivational_suffixes(word, r1, r2)
    return _strip_final_letter(word, r1, r2).replace("Y", "y")


def _strip_possessive(word: str) -> str:
    """Apply step 0."""
    if "'" in word:
        for suffix in ("'s'", "'s", "'"):
            if word.endswith(suffix):
                return word.removesuffix(suffix)
    return word


def _strip_plural(word: str) -> str:
    """Apply step 1a."""
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    if word.endswith("sses"):
        return word[:-2]
    if not word.endswith("s") or word.endswith(("us", "ss")) or _VOWELS.isdisjoint(word[:-2]):
        return word
    return word[:-1]


def _strip_participle(word: str, r1: int) -> str:
    """Apply step 1b."""
    if not word.endswith(("ed", "edly", "ing", "ingly")):
        return word
    participle = word.removesuffix("ly")
    if participle.endswith("eed"):
        return participle[:-1] if len(participle) - 3 >= r1 else word
    stem = participle[:-2] if participle.endswith("ed") else participle[:-3]
    if _VOWELS.isdisjoint(stem):
        return word
    if stem.endswith(_DOUBLE_CONSONANTS):
        return stem[:-1]
    is_short = len(stem) == r1 and _SHORT_SYLLABLE.search(stem)
    return stem + "e" if is_short or stem.endswith(("at", "bl", "iz")) else stem


def _replace_derivational_suffixes(word: str, r1: int, r2: int) -> str:
    """Apply steps 2 to 4. Each considers only the longest suffix of its table."""
    for suffixes, replacements in _STEPS:
        if not word.endswith(suffixes):
            continue
        suffix = next(filter(word.endswith, suffixes))
        stem = word.removesuffix(suffix)
        region = r2 if replacements is _STEP_4 or suffix == "ative" else r1
        if len(stem) >= region and stem[-1] in _PRECEDING_LETTERS.get(suffix, stem[-1]):
            word = stem + replacements[suffix]
    return word


def _strip_final_letter(word: str, r1: int, r2: int) -> str:
    """Apply step 5."""
    stem = word[:-1]
    if word.endswith("e"):
        is_removable = len(stem) >= r2 or (len(stem) >= r1 and not _SHORT_SYLLABLE.search(stem))
        return stem if is_removable else word
    return stem if word.endswith("ll") and len(stem) >= r2 else word
