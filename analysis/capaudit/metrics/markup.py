"""Markup in a language model's output: thinking blocks, control tokens and Markdown."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MARKDOWN, THINKING, CONTROL = "Markdown", "<think> blocks", "control tokens"

# The patterns that `find_texts_with_markup` passes to Arrow must have no lookarounds.
# Every text with markup matches the prefilter, and few others do.
_PREFILTER = re.compile(
    r"(?m)[<◁\[*_`#|~\\]|^[ \t]*(?:[-+•>=:]|\d{1,2}[.)])"
    r"|(?:start|end)seq|^analysis[A-Z]|assistantfinal"
)
# Every thinking delimiter and control token contains one of these.
_NON_ANSWER_SUBSTRINGS = ("<", "◁", "[", "\\boxed", "seq", "analysis", "assistantfinal")

_THINKING_NAME = r"(?:[a-z]{1,12}[:_])?(?:think|thinking|thoughts?|reasoning)"
_HARMONY_CHANNEL = r"(?:<\|start\|>assistant\s?)?<\|channel\|>"
_THINKING_STARTS = (
    rf"(?i:[<◁]{_THINKING_NAME}[>▷])",  # DeepSeek, Qwen, GLM, Kimi, Seed
    r"(?i:\[think\])|\[(?:THINKING|THOUGHT)\]",  # Mistral
    r"(?i:<\|(?:begin_of_|start_)?(?:think|thinking|thought)\|>)|<\|inner_prefix\|>",
    r"<\|channel>|<unused94>",  # Gemma
    rf"{_HARMONY_CHANNEL}(?:analysis|commentary)",
    r"\Aanalysis[A-Z]",  # Harmony, decoded without its special tokens
)
_THINKING_ENDS = (
    rf"(?i:[<◁\[]/{_THINKING_NAME}[>▷\]])",
    r"(?i:<\|(?:end_of_|end_|/)(?:think|thinking|thought)\|>)|<\|inner_suffix\|>",
    r"<channel\|>|<unused95>",
    rf"{_HARMONY_CHANNEL}final(?:\s?<\|constrain\|>\w{{1,20}})?",
    r"assistantfinal|\[BEGIN FINAL RESPONSE\]",
)
_THINKING_START = "|".join(_THINKING_STARTS)
_THINKING_END = "|".join(_THINKING_ENDS)
# The lookaheads reject most offsets before the alternatives are tried.
_THINKING_DELIMITER = re.compile(rf"(?=[<◁\[a])(?:(?P<start>{_THINKING_START})|{_THINKING_END})")
# A block may also end with its message, or be truncated by the token limit.
_BLOCK_END = re.compile(rf"(?=[<◁\[a])(?:{_THINKING_END}|<\|end\|>)|\Z")
_BLANK_REST = re.compile(r"\s*\Z")
_CONTROL_TOKEN = re.compile(
    # The role's name is part of a turn's header.
    r"<(?:\|(?:im_start|start|begin|start_header_id)\||\|turn|start_of_turn)>(?:assistant|model)\b"
    r"|<[|｜][^<>\s]{1,40}>|<\w{1,40}[|｜]>"
    r"|(?i:</?(?:s|pad|unk|[bes]os|eo[ptu]|start|end|sep|cls|mask|image|img|answer|response)>)"
    r"|</?[A-Za-z]{1,20}(?:_\w{1,20}|\d{1,6})>|</?seed:\w{1,30}>"
    r"|\[(?:CLS|SEP|PAD|UNK|MASK|[BES]OS|START|END|END FINAL RESPONSE|/?INST)\]"
    r"|\b(?:start|end)seq\b"
)
_BOXED = re.compile(r"(\$?\$?\\boxed\{(?:\\text(?:bf)?\{)?)[^{}]{1,1000}(\}\}?\$*)")

# Each pattern's groups are the markup, and the string is their replacement.
_MARKDOWN_RULES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"(\*\*\*?+)(?=\S)[^\n]{1,1000}?(\*\*\*?+)", ""),
        (r"^([ \t]*+(?:```[\w+-]*|[-*_=|:][-*_=|: \t]{2,}))\r?$", "\n\n"),
        (r"^([ \t]*+#{1,6}[ \t]+).*(\n?)", "\n\n"),
        (r"^([ \t]*+(?:>[ \t]+)*+(?:[-*+•>]|\d{1,2}[.)])[ \t]+)", "\n\n"),
        (r"(!?\[)[^\[\]\n]{1,300}(\]\([^()\s]{1,500}\))", ""),
        (r"(?<![\w*])(\*)(?=[^\s*])[^*\n]{1,1000}(?<=\S)(\*)(?![\w*])", ""),
        (r"(?<!\w)(__?+)(?=[^\s_])[^_\n]{1,1000}(?<=\S)(__?+)(?!\w)", ""),
        (r"(~~)[^~\n]{1,1000}(~~)", ""),
        (r"(?<!`)(`)[^`\n]{1,1000}(`)(?!`)", ""),
    )
]
_TABLE_ROW = re.compile(r"^[ \t]*+\|.*\|[ \t]*\r?$", re.MULTILINE)


class MarkupSpan(NamedTuple):
    """`text[start:end]` is markup of `kind`, equivalent to the white space `replacement`."""

    start: int
    end: int
    kind: str
    replacement: str = " "


def extract_answer(text: str) -> str:
    """Return a model's output without its thinking and control tokens. Markdown is kept."""
    return _replace_spans(text, _find_non_answer_spans(text)).strip()


def find_markup(text: str) -> list[MarkupSpan]:
    """Return the spans that `extract_answer` removes, and the Markdown: sorted and disjoint."""
    if not _PREFILTER.search(text):
        return []
    spans = _find_non_answer_spans(text)
    markdown_spans = _find_markdown_spans(_blank_spans(text, spans))
    return _remove_overlaps([*spans, *markdown_spans])


def strip_markup(text: str) -> str:
    """Return `text` without markup. A blank line separates each heading and list item."""
    spans = find_markup(text)
    return _replace_spans(text, spans).strip() if spans else text


def blank_markup(text: str) -> str:
    """Replace the markup in `text` with spaces, so that words and line breaks keep offsets."""
    return _blank_spans(text, find_markup(text))


def find_texts_with_markup(texts: pa.Array) -> dict[str, NDArray[np.intp]]:
    """Map each kind of markup that occurs to the indices of the `texts` that contain it."""
    candidate_indices = _find_matching_indices(texts, _PREFILTER.pattern)
    if not len(candidate_indices):
        return {}
    candidates = texts.take(candidate_indices)
    markdown_patterns = [*(pattern for pattern, _ in _MARKDOWN_RULES), _TABLE_ROW]
    has_markdown = [
        any(pattern.search(text) for pattern in markdown_patterns)
        for text in candidates.to_pylist()
    ]
    indices_by_kind = {
        CONTROL: _find_matching_indices(candidates, f"{_CONTROL_TOKEN.pattern}|{_BOXED.pattern}"),
        THINKING: _find_matching_indices(candidates, f"{_THINKING_START}|{_THINKING_END}"),
        MARKDOWN: np.flatnonzero(has_markdown),
    }
    return {
        kind: candidate_indices[indices]
        for kind, indices in indices_by_kind.items()
        if len(indices)
    }


def find_control_tokens(text: str) -> list[str]:
    """Return the control tokens in `text`, with repeats."""
    return _CONTROL_TOKEN.findall(text) + [opening for opening, _ in _BOXED.findall(text)]


def _find_non_answer_spans(text: str) -> list[MarkupSpan]:
    """Find the thinking and control tokens. This is the one definition of a model's answer."""
    if not any(substring in text for substring in _NON_ANSWER_SUBSTRINGS):
        return []
    spans = _find_thinking_spans(text)
    spans += (MarkupSpan(*match.span(), CONTROL) for match in _CONTROL_TOKEN.finditer(text))
    if "\\boxed" in text:
        for match in _BOXED.finditer(text):
            spans += (MarkupSpan(*match.span(group), CONTROL) for group in (1, 2))
    return _remove_overlaps(spans)


def _find_thinking_spans(text: str) -> list[MarkupSpan]:
    spans: list[MarkupSpan] = []
    offset = 0
    while delimiter := _THINKING_DELIMITER.search(text, offset):
        if delimiter["start"]:
            offset = next(_BLOCK_END.finditer(text, delimiter.end())).end()
            spans.append(MarkupSpan(delimiter.start(), offset, THINKING))
            continue
        offset = delimiter.end()
        if spans and _BLANK_REST.match(text, offset):
            # A repeated end delimiter after the answer.
            spans.append(MarkupSpan(delimiter.start(), offset, THINKING))
        else:
            # The chat template opened the block, so the output starts inside it.
            spans = [MarkupSpan(0, offset, THINKING)]
    return spans


def _find_markdown_spans(text: str) -> Iterator[MarkupSpan]:
    for pattern, replacement in _MARKDOWN_RULES:
        for match in pattern.finditer(text):
            for group in range(1, pattern.groups + 1):
                start, end = match.span(group)
                # Leading spaces may be a blanked span of another kind.
                indent = len(match[group]) - len(match[group].lstrip(" \t"))
                yield MarkupSpan(start + indent, end, MARKDOWN, replacement)
    for row in _TABLE_ROW.finditer(text):
        for bar in re.finditer(r"\|", row[0]):
            yield MarkupSpan(row.start() + bar.start(), row.start() + bar.end(), MARKDOWN, "\n\n")


def _find_matching_indices(texts: pa.Array, pattern: str) -> NDArray[np.intp]:
    return np.flatnonzero(np.asarray(pc.match_substring_regex(texts, pattern), dtype=bool))


def _remove_overlaps(spans: Iterable[MarkupSpan]) -> list[MarkupSpan]:
    disjoint_spans: list[MarkupSpan] = []
    previous_end = 0
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        start = max(span.start, previous_end)
        if start < span.end:
            disjoint_spans.append(span._replace(start=start))
            previous_end = span.end
    return disjoint_spans


def _blank_spans(text: str, spans: Iterable[MarkupSpan]) -> str:
    blanked_spans = []
    for span in spans:
        spaces = re.sub(r"[\S ]+", lambda match: " " * len(match[0]), text[span.start : span.end])
        blanked_spans.append(span._replace(replacement=spaces))
    return _replace_spans(text, blanked_spans)


def _replace_spans(text: str, spans: Iterable[MarkupSpan]) -> str:
    pieces: list[str] = []
    offset = 0
    for span in spans:
        pieces += text[offset : span.start], span.replacement
        offset = span.end
    return "".join([*pieces, text[offset:]])
