"""Penn Treebank tokens in lowercase, without punctuation, equal to pycocoevalcap's.

Most tokens depend on nothing beyond the spaces around them, so a text is cut into chunks at those
spaces, and the rules run once for each distinct chunk. They match its *shape*: the chunk with each
non-ASCII character replaced by the representative of its class, which keeps the patterns short.
At each position the longest match wins, and the earlier rule breaks ties. If a pattern has a group,
the group is the token and the rest is lookahead: it counts as length, and is rescanned.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

# The character classes are those observed in the Java tokenizer's output for every code point.
LETTER = "é"
DIGIT = "٠"
MARK = "\u0301"
SYMBOL = "§"
SUPERSCRIPT = "²"
SUBSCRIPT = "₂"
HYPHEN = "\u2010"
WIDE_SPACE = "\u2003"
UNKNOWN = "\ufffd"

# Characters that a rule matches literally, and that so represent themselves.
_LITERAL_CHARACTERS = "\x80\x91\x92\x93\x94\x96\x97\xa0¢£¤«\xad»¼½¾٫٬–—―‘’‚‛“”„‟…‹›⁄⁺⁻₊₋₠€⅓⅔、"


def _parse_code_points(ranges: str) -> frozenset[int]:
    bounds = [[int(end, 16) for end in span.split("-")] for span in ranges.split()]
    return frozenset(point for span in bounds for point in range(span[0], span[-1] + 1))


_CODE_POINTS_BY_CLASS = {
    SUPERSCRIPT: _parse_code_points("b2-b3 b9 2070 2074-2079"),
    SUBSCRIPT: _parse_code_points("2080-2089"),
    HYPHEN: _parse_code_points("58a 2010-2011"),
    WIDE_SPACE: _parse_code_points("2000-200a 3000"),
    LETTER: _parse_code_points("1885-1886"),
    # These may be part of a word, but not of a word with a hyphen or a leading digit.
    MARK: _parse_code_points(
        """2c2-2c5 2d2-2df 2e5-2eb 2ed 2ef-36f 375 378-379 384-385 3f6 483-487 55a-55f 591-5bd 5bf
        5c1-5c2 5c4-5c5 5c7 615-61a 64b-65e 670 6d6-6e4 6e7-6ed 6fd-6fe 70f 711 730-74c 7a6-7b0
        7eb-7f3 900-903 93c 93e-94e 951-955 962-963 981-983 9bc 9be-9c4 9c7-9c8 9cb-9cd 9d7 9e2-9e3
        a01-a03 a3c a3e-a4f a81-a83 abc abe-acf b82 bbe-bc2 bc6-bc8 bca-bcd c01-c03 c3e-c56 d3e-d44
        d46-d48 e31 e34-e3a e47-e4e eb1 eb4-ebc ec8-ecd"""
    ),
    # Each of these is a token by itself.
    SYMBOL: _parse_code_points(
        """a1 a5-a9 ac ae-b1 b4 b6-b8 bf d7 f7 37e 387 589 5be 5c0 5c3 5c6 5f3-5f4 600-603 606-60c
        614 61b 61e-61f 66a 66d 6d4 700-70d 7f6-7f8 964-965 e3f e4f 1fbd 2016-2017 2020-2023
        2030-2038 203b 203e-2042 207c-207e 208c-208e 20a4 2100-2101 2103-2106 2108-2109 2114
        2116-2118 211e-2123 2125 2127 2129 212e 213a-213b 2140-2144 214a-214d 214f 2155-215e
        2190-2bff 3002 3012 30fb ff01-ff0f ff1a-ff20 ff3b-ff40 ff5b-ff65 ffe0-ffe1 ffe5-ffe6"""
    ),
    # Letters and digits that joined Unicode after the Java tokenizer was built.
    UNKNOWN: _parse_code_points(
        """37f 528-52f 560 588 5ef 860-88f 8a1 8ad-8c9 978 980 9fc af9 c34 c5a-c5d c80 cdc-cdd d04
        d54-d56 d5f de6-def e86 e89 e8c e8e-e93 e98 ea0 ea8-ea9 eac 13f5-13fd 16f1-16f8 170d 171f
        1878 191d-191e 19b0-19c0 19c8-19c9 1b4c 1c80-1cbf 1cf2-1cf3 1cfa 2c2f 2c5f 312e-312f
        31bb-31bf 4db6-4dbf 9fcd-9fff a698-a69d a78f a794-a79f a7ab-a7f7 a8fd-a8fe a9e0-a9fe
        aa7e-aa7f ab30-abbf"""
    ),
}


@lru_cache(maxsize=8192)
def _classify_character(character: str) -> str:
    if character.isascii() or character in _LITERAL_CHARACTERS:
        return character
    point = ord(character)
    for representative, points in _CODE_POINTS_BY_CLASS.items():
        if point in points:
            return representative
    # Java reads a character above U+FFFF, such as an emoji, as two unknown surrogates.
    if point > 0xFFFF:
        return UNKNOWN
    if character.isalpha():
        return LETTER
    return DIGIT if character.isdecimal() else UNKNOWN


@lru_cache(maxsize=8192)
def _classify_character_with_marks(character: str) -> str:
    is_mark = unicodedata.category(character) in ("Mn", "Mc")
    # A variation selector belongs to an emoji, and to no word.
    if is_mark and "VARIATION SELECTOR" not in unicodedata.name(character, ""):
        return MARK if _classify_character(character) == UNKNOWN else _classify_character(character)
    return _classify_character(character)


def _compute_shape(text: str, keep_marks: bool) -> str:
    """Replace each character of `text` by the representative of its class."""
    if text.isascii():
        return text
    return "".join(map(_classify_character_with_marks if keep_marks else _classify_character, text))


# These lists come from running the Java tokenizer on every string of up to four letters and every
# WordNet word. They are case-insensitive, except for a capital written here.
# Titles keep their full stop.
TITLES = """adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col cpl dept det dr drs
elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt natl pfc
ph pres prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts treas vs wm"""

# Abbreviations keep it too, and are split from a following single letter: "etc.a" is two tokens.
ABBREVIATIONS = """al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos
ct dak dec ed.d esq est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md
mich minn mo mon mont neb nev nov oct okla penn ph.d plc rd rt sep sept seq sq sr sys tel tenn thu
thurs tue tues univ va vt wed wis wisc wyo Ark Az Del Ill La Mass Miss Ore Pa Tex Wash"""

# These keep it only before a number.
NUMBERED = "art ca fig figs no nos op pp prop"

# Before one of these, the full stop after a single letter ends a sentence, not an initial.
SENTENCE_OPENERS = """A About According Additionally After An As At But Earlier He Her Here However
If In It Last Many More Mr. Ms. Now Once One Other Our She Since So Some Such That The Their Then
There These They This We What When While Yet You"""

FILE_SUFFIXES = """bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov
mp3 pdf php pl png ppt ps py sql tar txt wav x xml zip"""

WITH_APOSTROPHE = "c'mon cont'd. e'er ev'ry li'l nat'l nor'easter s'mores"


_SYMBOLS = {
    "(": "-lrb-",
    ")": "-rrb-",
    "[": "-lsb-",
    "]": "-rsb-",
    "{": "-lcb-",
    "}": "-rcb-",
    "¢": "cents",
    "£": "#",
    "¼": "1/4",
    "½": "1/2",
    "¾": "3/4",
    "⅓": "1/3",
    "⅔": "2/3",
    "…": "...",
    "&amp;": "&",
    "&lt;": "<",
    "&gt;": ">",
    "&nbsp;": "",
    **dict.fromkeys("\x80¤₠€", "$"),
    **dict.fromkeys([*"\x96\x97–—―", "&mdash;", "&ndash;", "&md;"], "--"),
}
_ASCII_QUOTES = str.maketrans(
    dict.fromkeys("\x91‘‛‹", "`")
    | dict.fromkeys("\x92’›", "'")
    | dict.fromkeys("\x93“«", "``")
    | dict.fromkeys('\x94”»"', "''")
)


def normalize_symbol(token: str) -> str:
    return _SYMBOLS.get(token.lower(), token)


def escape_parentheses(token: str) -> str:
    return token.replace("(", _SYMBOLS["("]).replace(")", _SYMBOLS[")"])


def normalize_quotes(token: str) -> str:
    return token.replace("&apos;", "'").replace("&quot;", "''").translate(_ASCII_QUOTES)


def unescape_ampersands(token: str) -> str:
    return re.sub("(?i)&amp;", "&", token)


def remove_soft_hyphens(token: str) -> str:
    return token.replace("\xad", "")


@dataclass(frozen=True)
class Rule:
    """A token `pattern`. It can match only a text that contains one of `triggers`, if any."""

    pattern: str
    triggers: str = ""
    normalize: Callable[[str], str] = str


def _build_alternation(word_list: str) -> str:
    """Build a longest-first pattern for `word_list`, case-insensitive but for leading capitals."""
    patterns = [
        f"{word[0]}(?i:{re.escape(word[1:])})" if word[0].isupper() else f"(?i:{re.escape(word)})"
        for word in sorted(word_list.split(), key=len, reverse=True)
    ]
    return f"(?:{'|'.join(patterns)})"


# Bounds a search that may fail, so that time stays linear.
_BOUNDED_REPEAT = "{0,250}"

_SPACE = f"[ \t\xa0{WIDE_SPACE}]"
_D = f"[0-9{DIGIT}]"
_ALPHA = f"[A-Za-z{LETTER}]"
_ALNUM = f"[A-Za-z0-9{LETTER}{DIGIT}]"
_ACCENTED = "&[aeiouAEIOU](?i:acute|grave|uml);"
_WORD_START = f"(?:[A-Za-z{LETTER}{MARK}\xad]|{_ACCENTED})"
_WORD_PART = f"(?:[A-Za-z0-9{LETTER}{DIGIT}{MARK}\xad]|{_ACCENTED})"
_WORD = f"{_WORD_START}{_WORD_PART}*+(?:[.!?]{_WORD_START}{_WORD_PART}*+)*+"

_CURLY = "(?:[’\x92]|&(?i:apos);)"
_APOSTROPHE = f"(?:'|{_CURLY})"
_ANY_APOSTROPHE = f"(?:[`‘‛\x91]|{_APOSTROPHE})"
_QUOTES = "'`‘’‛\x91\x92&"
_CLITIC = "(?i:[smd]|re|ve|ll)"
_NOT = f"[nN]{_ANY_APOSTROPHE}[tT]"

_INITIALS = r"[A-Za-z](?:\.[A-Za-z])++"
_ACRONYM = rf"(?:(?i:(?:canada|sino|korean|eu|japan|non)-u\.s|u\.s\.-u\.(?:k|s\.s\.r))|{_INITIALS})"
_ELIDED = f"(?:[dDlLoO]{_ANY_APOSTROPHE}{_ALNUM})?{_ALNUM}++"
_COMPOUND = f"{_ELIDED}(?:[-_{HYPHEN}]{_ELIDED})*+"
_DOTTED_COMPOUND = (
    rf"[A-Za-z0-9][A-Za-z0-9.,\xad]{_BOUNDED_REPEAT}+"
    r"(?:-(?:[A-Za-z](?:\.[A-Za-z])+\.|[A-Za-z0-9\xad]++))++"
)
_COMPANY = "[A-Z]++(?:(?:&(?i:amp);|[+&])[A-Z]++)++"
_SLASHED_PART = "[A-Za-z0-9]++(?:-[A-Za-z]++){0,2}"
_CLAUSE_PUNCTUATION = "[,;:、]"

_NAME = "[A-Za-z][A-Za-z0-9_:.-]*+"
_ATTRIBUTE = f"""{_NAME}(?: *+= *+(?:"[^"]*+"|'[^']*+'))?"""
TAG = f"<(?:[!?][A-Za-z-][^>]{{0,2000}}+|{_NAME}(?: ++{_ATTRIBUTE})*+ *+/? *+|/{_NAME} *+)>"

_NOT_IN_ADDRESS = r' \t"<>|()'
_ADDRESS_END = f"[^{_NOT_IN_ADDRESS}{{}}.!?,-]"
_PATH = f"/[^{_NOT_IN_ADDRESS}]+{_ADDRESS_END}"
_WWW = rf"(?i:www)\.(?:[^{_NOT_IN_ADDRESS}{{}}.!?,]{{1,250}}+\.){{1,20}}[A-Za-z]{{2,4}}"
_DOMAIN = rf"(?:[^{_NOT_IN_ADDRESS}{{}}`'!$,-_]{{1,60}}+\.){{1,8}}(?i:com|net|org|edu)"
_MAIL = f"{_NOT_IN_ADDRESS}{{}}\xa0"
_EYE = "[-^x=~<>']"
_SEPARATOR = "[- \xa0]"

RULES = (
    Rule(r"(?i:c\+\+|[cf]#)", "+#"),
    Rule("(?i:(can)not|(gon|wan)na|(got)ta|(lem|gim)me)"),
    Rule("(?i:('t)(?:is|was))", "'"),
    Rule(TAG, "<"),
    Rule("&(?i:mdash|ndash|md|amp|lt|gt|nbsp);", "&", normalize_symbol),
    Rule("&(?:(?i:ht|tl|ur|lr|qc|ql|qr|odq|cdq)|#[0-9]+);", "&"),
    # Words, and the contractions that are split from them.
    Rule(f"({_WORD}){_APOSTROPHE}{_CLITIC}", _QUOTES, remove_soft_hyphens),
    Rule(f"([A-Za-z\xad]*[A-MO-Za-mo-z]\xad*){_NOT}", _QUOTES, remove_soft_hyphens),
    Rule(_WORD, "", remove_soft_hyphens),
    # Words that keep their apostrophe.
    Rule(f"{_APOSTROPHE}(?i:n{_APOSTROPHE}|em|till?|cause|[2-9]0s)", _QUOTES),
    Rule(f"('[nN])[ \t\xa0]|{_CURLY}[nN]", _QUOTES),
    Rule(f"(?i:[dlj]|dunkin|somethin|ol){_APOSTROPHE}", _QUOTES),
    Rule(f"[A-HJ-XZn]{_ANY_APOSTROPHE}{_ALPHA}{{2,}}", _QUOTES),
    Rule(f"{_ALPHA}+[aeiouyAEIOUY]{_ANY_APOSTROPHE}[aeiouA-Z]{_ALPHA}*", _QUOTES),
    Rule(
        f"{_build_alternation(WITH_APOSTROPHE)}|(?i:cap{_APOSTROPHE}n|c{_APOSTROPHE}est|o{_ANY_APOSTROPHE}o)",
        _QUOTES,
    ),
    Rule(f"([yY]{_APOSTROPHE}){_ALPHA}", _QUOTES),
    # Addresses.
    Rule(f"(?i:https?)://[^{_NOT_IN_ADDRESS}{{}}]+{_ADDRESS_END}", "/"),
    Rule(f"(?:{_WWW}|{_DOMAIN}){_PATH}", "/"),
    Rule(_WWW, "."),
    Rule(_DOMAIN, "."),
    Rule(
        rf"(?:<|&(?i:lt);)?[A-Za-z0-9][^{_MAIL}]{_BOUNDED_REPEAT}@[^{_MAIL}.]++(?:\.[^{_MAIL}.]++)*+>?",
        "@",
    ),
    Rule(f"@[A-Za-z_][A-Za-z0-9_]*|#{_WORD_START}+", "@#"),
    Rule(f"('{_CLITIC})[^A-Za-z]", "'"),
    Rule(f"{_CURLY}{_CLITIC}|{_NOT}", _QUOTES, normalize_quotes),
    # Numbers.
    Rule(f"{_D}{{1,2}}[-/]{_D}{{1,2}}[-/]{_D}{{2,4}}", "-/"),
    Rule(f"[-+]?(?:{_D}*+(?:[.:,\xad٫٬]{_D}++)++|{_D}+)", "", remove_soft_hyphens),
    Rule(f"[⁺⁻₊₋]?(?:{SUPERSCRIPT}+|{SUBSCRIPT}+)", SUPERSCRIPT + SUBSCRIPT),
    Rule(rf"(?:{_D}{{1,4}}{_SEPARATOR})?{_D}{{1,4}}(?:\\?/|⁄){_D}{{1,4}}", "/⁄"),
    Rule(r"(?i:-[lr][rcs]b-|pro-|anti-)", "-"),
    Rule("(?i:s&(?:amp;)?(?:p-500|ls))", "&", unescape_ampersands),
    Rule(rf"{_SLASHED_PART}(?:\\?/{_SLASHED_PART}){{1,2}}", "/"),
    Rule(r"[A-Z]*\$", "$"),
    # Words that keep their full stop.
    Rule(rf"([A-Za-z])\.{_SPACE}++(?:{_build_alternation(SENTENCE_OPENERS)}|{TAG}){_SPACE}", "."),
    Rule(rf"((?:{_build_alternation(ABBREVIATIONS)}|(?i:pp?t)[ey][sS]?)\.)..", "."),
    Rule(rf"(?:{_ACRONYM}|{_build_alternation(TITLES)}|[mM][ft][gG]|[A-Za-z])\.", "."),
    Rule(f"({_ACRONYM}){_SPACE}", "."),
    Rule(f"({_APOSTROPHE}[0-9][0-9]){_SPACE}", _QUOTES),
    Rule(rf"({_build_alternation(NUMBERED)}\.){_SPACE}?{_D}", "."),
    Rule(
        rf"((?:{_WORD_PART}++\.){{1,20}}{_build_alternation(FILE_SUFFIXES)})(?:{_SPACE}|[.?!,])",
        ".",
    ),
    Rule(rf"({_WORD}\.){_CLAUSE_PUNCTUATION}", ".", remove_soft_hyphens),
    # Telephone numbers.
    Rule(
        rf"(?:\([0-9]{{2,3}}\)[ \xa0]?|\+{{0,2}}(?:[0-9]{{2,4}}{_SEPARATOR}){{1,2}})"
        f"[0-9]{{3,4}}{_SEPARATOR}?[0-9]{{3,5}}",
        "0123456789",
        escape_parentheses,
    ),
    Rule(r"(?:\+{0,2}[0-9]{2,4}\.)?[0-9]{2,4}\.[0-9]{3,4}\.[0-9]{3,5}", "."),
    Rule('"|&(?i:quot);', '"&', normalize_quotes),
    # Emoticons.
    Rule(r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", ":;=", escape_parentheses),
    Rule(
        rf"{_EYE}_{_EYE}|\((?:{_EYE}[_.]?{_EYE}|[\^x=~<>']-[\^x=~<>'`])\)", "_(", escape_parentheses
    ),
    # Punctuation.
    Rule(r"-{5,}|\*+|(?:\\\*){1,3}|[?!]+|@+|#+|_+|<<|>>", "-*?!@#_<>"),
    Rule(r"-{1,4}|\.{3,5}|\.(?:[ \xa0]\.){2,4}", "-.", lambda _: ""),
    # Compounds.
    Rule(rf"({_DOTTED_COMPOUND}\.){_CLAUSE_PUNCTUATION}", "-", remove_soft_hyphens),
    Rule(_DOTTED_COMPOUND, "-", remove_soft_hyphens),
    Rule(rf"({_COMPOUND}\.){_CLAUSE_PUNCTUATION}", "."),
    Rule(_COMPOUND),
    Rule(rf"({_COMPANY}\.){_CLAUSE_PUNCTUATION}", "&+", unescape_ampersands),
    Rule(_COMPANY, "&+", unescape_ampersands),
    # Quotation marks, and whatever else stands alone.
    Rule("(')[A-Za-z][^ \t\xa0]", "'"),
    Rule(f"'{_CLITIC}", "'"),
    Rule(
        "''?|&(?i:apos);|[`‘’‚‛“”„‟«»‹›\x91-\x94]{1,2}",
        _QUOTES + "‚“”„‟«»‹›\x93\x94",
        normalize_quotes,
    ),
    Rule(f"[!-~{SYMBOL}\x80\x96\x97¢£¤¼½¾–—―…⁄⁺⁻₊₋₠€⅓⅔、]", "", normalize_symbol),
)

# pycocoevalcap means to drop brackets too, but lists them in capitals, so they stay.
_DROPPED = frozenset(["", "''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])

# The spaces that a rule can look across: "1 1/2", "No. 5", ". . .", "plan B. The", "<a href>".
_BOUND_SPACES = re.compile(
    r"[\d).<](?:(?<!<) (?=[\d.])"
    r"|(?<=[A-Za-z]\.)(?<![A-Za-z]{2}\.)\s++(?=[A-Z<])"
    f"|(?<=<){TAG.removeprefix('<')})"
)
_LINE_BREAKS = "\n\r\v\f\x85\u2028\u2029"
# For Arrow: every text that `bind_spaces` changes matches this, and few others do.
BINDABLE_PATTERN = (
    f"[<{_LINE_BREAKS}]"
    r"|[\p{Nd}).] [\p{Nd}.]|(?:^|[^A-Za-z])[A-Za-z]\.[\t\x1c-\x1f\pZ]+[A-Z]"
)
# Any other word is one token, and a comma or full stop after it is another.
_SPECIAL_WORDS = frozenset(
    f"{TITLES} {ABBREVIATIONS} cannot gonna wanna gotta lemme gimme mfg mtg "
    "pte pty ptes ptys ppte ppty pptes pptys".lower().split()
)
_MAX_CACHE_ENTRIES = 200_000
_MAX_CACHED_LENGTH = 40
_TRIGGERS = frozenset("".join(rule.triggers for rule in RULES))


@cache
def _compile_rule(rule: Rule) -> re.Pattern[str]:
    return re.compile(rule.pattern)


@lru_cache(maxsize=4096)
def _select_rules(characters: frozenset[str]) -> list[tuple[re.Pattern[str], Rule]]:
    return [
        (_compile_rule(rule), rule)
        for rule in RULES
        if not rule.triggers or not characters.isdisjoint(rule.triggers)
    ]


def _scan_tokens(chunk: str, keep_marks: bool) -> Iterator[str]:
    """Yield the tokens of `chunk`, including punctuation."""
    shape = _compute_shape(chunk, keep_marks) + "  "
    rules = _select_rules(_TRIGGERS.intersection(shape))
    position = 0
    while position < len(chunk):
        best, best_end = None, position
        if shape[position] not in " \t":
            for pattern, rule in rules:
                match = pattern.match(shape, position)
                if match and match.end() > best_end:
                    best, best_end = (match, rule), match.end()
        if best is None:
            position += 1
            continue
        match, rule = best
        end = match.end(match.lastindex or 0)
        yield rule.normalize(chunk[position:end])
        position = end


class _TokenCache(dict[str, str]):
    """A map from a chunk to its tokens, computed on first access."""

    def __init__(self, keep_marks: bool) -> None:
        self._keep_marks = keep_marks

    def __missing__(self, chunk: str) -> str:
        joined = (chunk[:-1] if chunk.endswith((".", ",")) else chunk).lower()
        is_word = chunk.isascii() and joined.isalpha() and joined not in _SPECIAL_WORDS
        if not is_word or (len(joined) == 1 and chunk.endswith(".")):
            raw_tokens = _scan_tokens(chunk.replace("\n", " "), self._keep_marks)
            tokens = (token.lower().replace(" ", "\xa0") for token in raw_tokens)
            joined = " ".join(token for token in tokens if token not in _DROPPED)
        if len(chunk) <= _MAX_CACHED_LENGTH:
            if len(self) >= _MAX_CACHE_ENTRIES:
                self.clear()
            self[chunk] = joined
        return joined


_tokenize_chunk = _TokenCache(keep_marks=False).__getitem__
tokenize_chunk_with_marks = _TokenCache(keep_marks=True).__getitem__


def _mask_spaces(match: re.Match[str]) -> str:
    return match[0].replace(" ", "\n")


def bind_spaces(text: str) -> str:
    """Mask the spaces of `text` that a rule can match across, so that the rest delimit chunks."""
    if text.removesuffix(".").replace(" ", "").isalpha():
        return text
    for line_break in _LINE_BREAKS:
        text = text.replace(line_break, " ")
    # No line break remains, so a line feed can mask a space.
    return _BOUND_SPACES.sub(_mask_spaces, text)


def tokenize(texts: Sequence[str], *, keep_marks: bool = False) -> list[str]:
    """Return each text's tokens joined by spaces, as pycocoevalcap's `PTBTokenizer` does.

    A line break of any kind is a space, and no text affects another's tokens. A token such as
    "1 1/2" holds a no-break space. Java drops the vowel signs of Kannada, Sinhala and other
    scripts, and cuts their words there; `keep_marks` keeps those words whole.
    """
    tokenize_chunk = tokenize_chunk_with_marks if keep_marks else _tokenize_chunk
    return [
        " ".join(filter(None, map(tokenize_chunk, bind_spaces(text).split(" ")))).rstrip()
        for text in texts
    ]
