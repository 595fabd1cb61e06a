"""METEOR's own normalizer (`-norm`), which it applies on top of any tokenizer."""

import re
from functools import cache, lru_cache
from typing import Any

import numpy as np

from capaudit.metrics.classic.encoding import EncodedTexts, replace_words
from capaudit.metrics.classic.meteor.resources import read_jar_lines

_LETTERS = "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u017e\u0400-\u0527\ua640-\ua66e\ua67e-\ua697"
_LETTERS += "\u1d00-\u1d7f"

# Each rule is one left-to-right pass that consumes the context that it matches.
_RULES: tuple[tuple[str, Any], ...] = (
    (rf"([^0-9{_LETTERS} \t\n\v\f\r.,'`‘’-])", r" \1 "),
    # A run of periods is masked as an upper-case word. After the first rule no word has a "_".
    (r"\.{2,}", lambda dots: f" D{'_' * len(dots[0])} "),
    (r"([^0-9]),([^0-9])", r"\1 , \2"),
    (r"([0-9]),([^0-9])", r"\1 , \2"),
    (r"([^0-9]),([0-9])", r"\1 , \2"),
    (r"[`‘’]", "'"),
    (r"[“”]|''", ' " '),
    (r"–", "-"),
    (r"--", "-"),
    (rf"([0-9.{_LETTERS}])-([0-9{_LETTERS}])", r"\1 \2"),
    (rf"([^{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
    (rf"([^0-9{_LETTERS}])'([{_LETTERS}])", r"\1 ' \2"),
    (rf"([{_LETTERS}])'([^{_LETTERS}])", r"\1 ' \2"),
    (rf"([{_LETTERS}])'([{_LETTERS}])", r"\1 '\2"),
    (r"([0-9])'(s)", r"\1 '\2"),
)
_TOKEN = re.compile(r"[^ \t\r\n\f]+")
_DOTS = re.compile(r"D(_+)")
_WORD = re.compile("[^ \t\r\n\f\u00a0\u2000-\u200a\u202f\u205f\u3000]+")
# Only a word that ends in one of these depends on the next word.
_DEPENDS_ON_NEXT = re.compile(r"(?:^|[.,'`‘’])\s*\Z")


def normalize_texts(texts: EncodedTexts) -> EncodedTexts:
    """Apply `normalize_text` to each of `texts`, computing each distinct word once."""
    joins_next = np.array(
        [not word.isalnum() and bool(_DEPENDS_ON_NEXT.search(word)) for word in texts.words]
    )[texts.ids]
    joins_next[texts.starts[1:] - 1] = False
    ids, units = texts.ids.copy(), [*texts.words, ""]
    empty_id = len(texts.words)
    edges = np.flatnonzero(np.diff(joins_next, prepend=False)).reshape(-1, 2)
    for first, last in edges.tolist():
        units.append(" ".join([units[word] for word in ids[first : last + 1].tolist()]))
        ids[first], ids[first + 1 : last + 1] = len(units) - 1, empty_id
    pieces = [
        unit.lower().split() if _is_ascii_word(unit) else normalize_text(unit) for unit in units
    ]
    return replace_words(EncodedTexts(units, ids, texts.starts), pieces)


def _is_ascii_word(unit: str) -> bool:
    return unit.isascii() and (unit.isalnum() or not unit)


@lru_cache(maxsize=1 << 16)
def normalize_text(text: str) -> tuple[str, ...]:
    """Return the normalized words of `text`."""
    text = f" {text} "
    for pattern, replacement in _RULES:
        text = re.sub(pattern, replacement, text)
    tokens = _TOKEN.findall(text)
    text = " ".join(map(_split_final_period, tokens, [*tokens[1:], ""], strict=False))
    text = _DOTS.sub(lambda dots: "." * len(dots[1]), text)
    return tuple(_WORD.findall(text.lower()))


def _split_final_period(token: str, next_token: str) -> str:
    if len(token) < 2 or not token.endswith("."):
        return token
    stem = token[:-1]
    if "." in stem and re.search(f"[{_LETTERS}]", stem):
        return stem.replace(".", "")
    abbreviations, numeric_prefixes = _load_nonbreaking_prefixes()
    keeps_period = (
        stem in abbreviations
        or "a" <= next_token[:1] <= "z"
        or (stem in numeric_prefixes and "0" <= next_token[:1] <= "9")
    )
    return token if keeps_period else f"{stem} ."


@cache
def _load_nonbreaking_prefixes() -> tuple[set[str], set[str]]:
    lines = [line.split() for line in read_jar_lines("nonbreaking/english.prefixes")]
    entries = [line for line in lines if line and not line[0].startswith("#")]
    return (
        {entry[0] for entry in entries if len(entry) == 1},
        {entry[0] for entry in entries if len(entry) > 1},
    )
