import json
import random
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from capaudit.metrics import ptb
from capaudit.metrics.ptb import tokenize
from capaudit.studies.coco_sentences import load_coco_sentences

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="the reference needs Java")

# For each kind of rule, texts and the Java tokenizer's output.
RECORDED = json.loads(Path(__file__).with_name("ptb_cases.json").read_text(encoding="utf-8"))

PIECES = [
    *"abdxnostlyjAIDOSUT0159",
    *"....,,''--//" * 2,
    *" " * 12,
    *'!"#$%&()*+:;<=>?@[\\]^_`{|}~',
    *"’‘“”„«…—–é٣\u0301\xad\xa0\u2003\t²½£€°😀‐、中",
    *"""dog The It can not cannot gonna n't 's 're 'll em til cause etc. Mr. Inc No. fig. U.S. u.s
    Ph.D a.m. 12 555 1234 1/2 90s www. .com .org http:// .txt .jpg &amp; &lt; &gt; &quot; &apos;
    &nbsp; &eacute; <a <b> </b> href="x" <!-- --> :) ^_^ ... ** anti pro non ol ma am Pty Ltd mfg
    -LRB- 'n' was is""".split(),  # noqa: SIM905
]


def tokenize_with_java(texts):
    """Tokenize `texts` with pycocoevalcap, separated by fillers so that they are independent."""
    captions = {
        index: [{"caption": " ".join(text.splitlines())}, {"caption": "filler"}]
        for index, text in enumerate(texts)
    }
    return [tokens for tokens, _ in PTBTokenizer().tokenize(captions).values()]


def find_differences(texts):
    pairs = zip(texts, tokenize(texts), tokenize_with_java(texts), strict=True)
    return [(text, actual, expected) for text, actual, expected in pairs if actual != expected]


def read_json_lines(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize("kind", RECORDED)
def test_tokenize_recorded_cases_equal_java(kind):
    assert tokenize(list(RECORDED[kind])) == list(RECORDED[kind].values())


@needs_java
def test_recorded_cases_equal_java_output():
    cases = {text: tokens for kind in RECORDED.values() for text, tokens in kind.items()}
    assert tokenize_with_java(list(cases)) == list(cases.values())


@needs_java
@pytest.mark.slow
def test_tokenize_coco_captions_equal_java():
    texts = [text for captions in load_coco_sentences().values() for text in captions]
    assert len(texts) == 202_654
    assert find_differences(texts) == []


@needs_java
def test_tokenize_paragraphs_and_markdown_equal_java(mirror):
    descriptions = [
        row[source]
        for path in sorted((mirror / "imageinwords").glob("*.jsonl"))
        for row in read_json_lines(path)
        for source in ("IIW", "DOCCI", "IIW-P5B")
        if row.get(source)
    ]
    answers = [row["result"] or "" for row in read_json_lines(mirror / "llmfao" / "results.jsonl")]
    assert (len(descriptions), len(answers)) == (700, 1133)
    assert find_differences(descriptions + answers) == []


@needs_java
@pytest.mark.slow
def test_tokenize_every_character_equals_java():
    points = [*range(0xD800), *range(0xE000, 0x10000), *range(0x10000, 0x30000, 97)]
    assert find_differences([f"{c} a{c}b 1{c}1x" for c in map(chr, points)]) == []


@needs_java
def test_tokenize_listed_words_in_every_case_equal_java():
    word_lists = [ptb.TITLES, ptb.ABBREVIATIONS, ptb.NUMBERED, ptb.SENTENCE_OPENERS]
    word_lists += [ptb.FILE_SUFFIXES, ptb.WITH_APOSTROPHE]
    forms = [
        case(word)
        for word in " ".join(word_lists).split()
        for case in (str.lower, str.title, str.upper)
    ]
    assert find_differences([f"{w}. x {w}.x {w}. 5 q. {w} 1.{w} x" for w in forms]) == []


@needs_java
@pytest.mark.slow
def test_tokenize_random_symbols_rarely_differ_from_java():
    generator = random.Random(0)
    texts = ["".join(generator.choices(PIECES, k=generator.randint(1, 8))) for _ in range(30_000)]
    # docs/coco.md lists the kinds that remain.
    assert len(find_differences(texts)) <= len(texts) * 0.0005


@pytest.mark.parametrize("line_break", ["\n", "\r", "\r\n", "\v", "\f", "\x85", "\u2028", "\u2029"])
def test_tokenize_line_break_equals_space(line_break):
    texts = [f"red{line_break}car", "blue sky", "green tree"]
    assert tokenize(texts) == ["red car", "blue sky", "green tree"]


def test_tokenize_adjacent_texts_are_independent():
    assert tokenize(["gate A.", "The dog", "gate no.", "5 dogs"])[::2] == ["gate a.", "gate no"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_tokenize_chunked_equals_unchunked(text):
    assert tokenize([text]) == [ptb._tokenize_chunk(text).rstrip()]


@given(st.text())
def test_tokenize_any_text_returns_one_line(text):
    [tokens] = tokenize([text])
    assert len(tokens.splitlines()) <= 1
    assert "  " not in tokens


@pytest.mark.parametrize(
    ("unit", "tokens"), [("a,", "a"), ("<a,", "< a"), ("a@.", "a @"), ("%", "%"), ("中，", "中 ，")]
)
def test_tokenize_long_text_without_spaces_keeps_all_tokens(unit, tokens):
    assert tokenize([unit * 5_000]) == [" ".join([tokens] * 5_000)]


def test_token_cache_size_is_bounded(monkeypatch):
    monkeypatch.setattr(ptb, "_MAX_CACHE_ENTRIES", 10)
    cache = ptb._TokenCache(keep_marks=False)
    assert [cache[f"W{n}"] for n in range(100)] == [f"w{n}" for n in range(100)]
    assert cache["x" * 1000] == "x" * 1000
    assert len(cache) <= 10
    assert "x" * 1000 not in cache
