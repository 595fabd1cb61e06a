"""Script and language detection, and the tokenization of unsegmented scripts."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from capaudit.metrics.classic.meteor.wordnet import get_synsets

# Han and kana, and Thai, Lao, Burmese and Khmer: scripts written without spaces between words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
# These patterns are compiled on first use, so English input never compiles them.
_UNSPACED_RUN = f"[{_UNSPACED}]+"
_OTHER_WORD = rf"[^\W_{_UNSPACED}]+"
_OTHER_LETTER = rf"[^\PL\p{{Latin}}{_UNSPACED}]"
# Longer runs, on average, are phrases: Thai puts spaces between those.
_MAX_MEAN_WORD_LENGTH = 8
# A text this short may be one word, and so says nothing about segmentation.
_MAX_SINGLE_WORD_LENGTH = 4
_MAX_UNSEGMENTED_SHARE = 0.1

# A text whose prefix matches this is English, and needs no look-up of its words.
_ENGLISH_MARKER = (
    r"(?i)\b(?:the|and|with|of|this|that|from|two|some|his|its|near|next|down|people|woman|white"
    r"|large|small|(?:sitt|stand|hold|rid|walk|play|look|wear|eat|fly|lay|runn)ing)(?: |$)"
)
_MARKER_PREFIX_LENGTH = 120
_QUOTATION = re.compile(r"""(?<=\s)["“'‘][^"“”]{1,300}["”'’](?!\w)""")
_ALPHABETIC_WORD = re.compile(r"\b[^\W\d_]{2,}\b")
# Frequent function words of languages in Latin script, except those that English captions use.
_FOREIGN_FUNCTION_WORDS = frozenset(
    " ".join(
        {
            "Czech, Slovak": "je jsou ve ze se na při před vedle který která sú pri",
            "Danish, Norwegian, Swedish": "og och på ett är som av af ved vid från er til det",
            "Dutch": "een het op voor naast bij zijn aan uit twee naar",
            "Finnish": "ja ovat kanssa joka jossa kaksi edessä päällä vieressä",
            "French": "le la les un une des du et sur dans avec est sont au aux deux qui sous",
            "German": "der das dem ein eine einem einen einer und mit auf im ist sind zwei vor zu",
            "Hungarian": "egy az és két előtt mellett",
            "Indonesian": "yang dengan seorang sebuah seekor sedang dua ke dari",
            "Italian": "il lo gli uno di della sul sulla nel nella che su sono",
            "Polish": "się przy przez obok dwa dwie po jest są",
            "Portuguese": "um uma em da os ao dois duas está sobre",
            "Romanian": "și pe cu în pentru lângă",
            "Spanish": "el los las una unos de del en con por para que junto dos",
            "Swahili, Tagalog": "ya wa kwa katika kwenye ang ng mga sa isang",
            "Turkish": "bir ile iki üzerinde yanında önünde",
            "Vietnamese": "một và trên với đang của trong những",
        }.values()
    ).split()
)
_FOREIGN_MARKER = rf"(?i)(?:^| )(?:{'|'.join(sorted(_FOREIGN_FUNCTION_WORDS))}) "
# Words of both English and other languages, which are evidence of neither.
_SHARED_WORDS = frozenset(
    "al am an are as at be by dan den die do for hat he her in is it man me men met no on or "  # noqa: SIM905
    "over pod so to under van was we".split()
)
# English function words that neither WordNet nor `_ENGLISH_MARKER` has.
_ENGLISH_FUNCTION_WORDS = frozenset(
    "against amid among amongst beside could else him how if into my onto our she should since "  # noqa: SIM905
    "than their them these they those toward towards until upon what when where which who whose "
    "without would you your the and with of this that from his".split()
)
# The evidence of another language: a foreign function word counts 2, an unknown word 1.
_FUNCTION_WORD_EVIDENCE = 2
_MIN_SUSPECT_EVIDENCE = 3
# Names and loanwords, such as "coq au vin" or "plaza de toros de la Maestranza", stay below this.
_MIN_CONCLUSIVE_EVIDENCE = 7
_MAX_PLACEHOLDER_LENGTH = 6


def is_cjk(text: str) -> bool:
    """Return whether `text` is in a script that has no spaces between words.

    An English sentence that quotes a sign is not; a Chinese one that names a brand is.
    """
    runs = [] if text.isascii() else re.findall(_UNSPACED_RUN, text)
    if not runs:
        return False
    character_count = sum(map(len, runs))
    words = re.findall(_OTHER_WORD, text)
    has_more_characters = character_count > sum(map(len, words))
    has_more_words = character_count > 1 and len(runs) >= len(words)
    return has_more_characters or has_more_words


def is_segmented(text: str) -> bool:
    """Return whether the CJK `text` has been segmented into words by spaces."""
    runs = re.findall(_UNSPACED_RUN, text)
    has_space = re.search(rf"[{_UNSPACED}]\s+[{_UNSPACED}]", text)
    return bool(has_space) and sum(map(len, runs)) <= _MAX_MEAN_WORD_LENGTH * len(runs)


def should_split_characters(texts: Iterable[str]) -> bool:
    """Return whether to compare `texts` by character: true unless nearly all are segmented.

    The choice applies to all of `texts`, since characters would match no segmented word.
    """
    cjk_texts = list(filter(is_cjk, texts))
    unsegmented = [text for text in cjk_texts if not is_segmented(text)]
    segmented_count = len(cjk_texts) - len(unsegmented)
    if not segmented_count:
        return bool(cjk_texts)
    long_count = sum(len(text) > _MAX_SINGLE_WORD_LENGTH for text in unsegmented)
    return long_count > _MAX_UNSEGMENTED_SHARE * segmented_count


def split_characters(text: str) -> list[str]:
    """Split a CJK `text` into characters and whole non-CJK words, without punctuation."""
    return re.findall(f"[{_UNSPACED}]|{_OTHER_WORD}", text.lower())


def tokenize_texts(texts: Sequence[str], by_character: bool) -> list[str]:
    """Return each text's PTB tokens joined by spaces; with `by_character`, CJK characters."""
    from capaudit.metrics.ptb import tokenize

    tokenized = tokenize(texts, keep_marks=True)
    if not by_character:
        return tokenized
    return [
        " ".join(split_characters(text)) if is_cjk(text) else tokens
        for text, tokens in zip(texts, tokenized, strict=True)
    ]


def find_wordless_texts(texts: pa.Array) -> NDArray[np.bool_]:
    """Return a mask of the `texts` that have neither a letter nor a digit."""
    is_wordless = ~np.asarray(pc.match_substring_regex(texts, "[A-Za-z0-9]"), dtype=bool)
    is_wordless[is_wordless] = [
        not any(map(str.isalnum, text)) for text in texts.filter(is_wordless).to_pylist()
    ]
    return is_wordless


def find_non_english_texts(texts: pa.Array) -> dict[int, str]:
    """Find the `texts` that are in another script or another language, by index."""
    return find_non_latin_texts(texts) or _find_foreign_latin_texts(texts)


def find_non_latin_texts(texts: pa.Array) -> dict[int, str]:
    """Find the `texts` that are CJK or mostly in a non-Latin alphabet, by index."""
    indices = np.flatnonzero(~np.asarray(pc.string_is_ascii(texts), dtype=bool))
    if not len(indices):
        return {}
    has_other_script = pc.match_substring_regex(texts.take(indices), r"[^\PL\p{Latin}]")
    indices = indices[np.asarray(has_other_script, dtype=bool)]
    candidates = texts.take(indices)
    letter_counts = np.asarray(pc.count_substring_regex(candidates, _OTHER_LETTER))
    rows = zip(indices.tolist(), candidates.to_pylist(), letter_counts, strict=True)
    return {
        index: text
        for index, text, letter_count in rows
        if is_cjk(text) or 2 * letter_count > sum(map(str.isalpha, text))
    }


def _find_foreign_latin_texts(texts: pa.Array) -> dict[int, str]:
    """Find the `texts` that are in another language in Latin script, by index.

    A few foreign words may be a name or a dish. So a text counts only if it is a whole foreign
    sentence, or if most of `texts` are suspects too.
    """
    prefixes = pc.utf8_slice_codeunits(texts, 0, _MARKER_PREFIX_LENGTH)
    has_marker = np.asarray(pc.match_substring_regex(prefixes, _ENGLISH_MARKER), dtype=bool)
    indices = np.flatnonzero(~has_marker)
    if 2 * len(indices) <= len(texts):
        # No majority is possible, and a conclusive sentence has function words.
        has_function_word = pc.match_substring_regex(texts.take(indices), _FOREIGN_MARKER)
        indices = indices[np.asarray(has_function_word, dtype=bool)]
    suspects, sentences = {}, {}
    total_evidence = marked_count = 0
    for index, text in zip(indices.tolist(), texts.take(indices).to_pylist(), strict=True):
        if sum(map(_compute_token_evidence, text.split())) < _MIN_SUSPECT_EVIDENCE:
            continue
        function_count, unknown_count, english_count = _count_word_classes(text)
        evidence = _FUNCTION_WORD_EVIDENCE * function_count + unknown_count
        if evidence < _MIN_SUSPECT_EVIDENCE or function_count + unknown_count <= english_count:
            continue
        is_keyword_list = 3 * text.count(",") >= len(text.split()) and function_count < 2
        if is_keyword_list:
            continue
        suspects[index] = text
        total_evidence += evidence
        has_long_word = max(map(len, text.split())) > _MAX_PLACEHOLDER_LENGTH
        marked_count += bool(function_count) or has_long_word or not text.isascii()
        if evidence >= _MIN_CONCLUSIVE_EVIDENCE and function_count >= 2:
            sentences[index] = text
    is_majority = 2 * len(suspects) > len(texts) and total_evidence >= _MIN_CONCLUSIVE_EVIDENCE
    # Short unknown words may be placeholders: a language has function words, accents or long words.
    is_language = 3 * marked_count >= len(suspects)
    return sentences or (suspects if is_majority and is_language else {})


@lru_cache(maxsize=1 << 16)
def _compute_token_evidence(token: str) -> int:
    """Compute the evidence of one whitespace-separated `token`, whatever its context."""
    function_count, unknown_count, _ = _count_word_classes(token)
    return _FUNCTION_WORD_EVIDENCE * function_count + unknown_count


def _count_word_classes(text: str) -> tuple[int, int, int]:
    """Count the distinct foreign function words, unknown words and English words of `text`.

    Quotations are skipped. So are capitalized words after the first, which may be names.
    """
    text = _QUOTATION.sub(" ", normalize("NFC", text))
    words = _ALPHABETIC_WORD.findall(text.lower() if text.isupper() else text)
    if not words:
        return 0, 0, 0
    common_words = {words[0].lower(), *filter(str.islower, words)} - _SHARED_WORDS
    function_words = common_words & _FOREIGN_FUNCTION_WORDS
    content_words = common_words - function_words
    english_count = sum(map(_is_english_word, content_words))
    return len(function_words), len(content_words) - english_count, english_count


def _is_english_word(word: str) -> bool:
    return word in _ENGLISH_FUNCTION_WORDS or bool(get_synsets(word))
