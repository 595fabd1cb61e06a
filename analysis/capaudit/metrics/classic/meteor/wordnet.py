"""The WordNet 3.0 synsets of a word, by METEOR's rules."""

from bisect import bisect_left
from collections import defaultdict
from functools import cache, lru_cache

from capaudit.metrics.classic.meteor.resources import read_jar_lines

_SUFFIX_RULES = (
    *(("s", ""), ("ses", "s"), ("xes", "x"), ("zes", "z"), ("ches", "ch"), ("shes", "sh")),
    *(("men", "man"), ("ies", "y"), ("es", "e"), ("es", ""), ("ed", "e"), ("ed", "")),
    *(("ing", "e"), ("ing", ""), ("er", ""), ("est", ""), ("er", "e"), ("est", "e")),
)
_SUFFIXES = tuple(suffix for suffix, _ in _SUFFIX_RULES)


@lru_cache(maxsize=1 << 17)
def get_synsets(word: str) -> frozenset[int]:
    """Return the synset ids of a lower-case `word` and its base forms, for any part of speech."""
    ids = " ".join(map(_get_synset_ids, (word, *_find_base_forms(word))))
    return frozenset(map(int, ids.split()))


def _get_synset_ids(form: str) -> str:
    forms, ids = _load_synsets()
    index = bisect_left(forms, form)
    return ids[index] if forms[index : index + 1] == [form] else ""


def _find_base_forms(word: str) -> list[str]:
    if word in _load_irregular_forms():
        return _load_irregular_forms()[word]
    if len(word) <= 2 or word.endswith("ss") or not word.endswith(_SUFFIXES):
        return []
    for suffix, replacement in _SUFFIX_RULES:
        if word.endswith(suffix) and _get_synset_ids(base := word[: -len(suffix)] + replacement):
            return [base]
    return []


@cache
def _load_synsets() -> tuple[list[str], list[str]]:
    """Load the sorted words, and each word's space-separated synset ids."""
    lines = read_jar_lines("synonym/english.synsets")
    return lines[::2], lines[1::2]


@cache
def _load_irregular_forms() -> dict[str, list[str]]:
    lines = read_jar_lines("synonym/english.exceptions")
    bases = defaultdict(list)
    for base, forms in zip(lines[::2], lines[1::2], strict=True):
        for form in forms.split():
            bases[form].append(base)
    return dict(bases)
