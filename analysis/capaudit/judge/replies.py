"""A judge's reply and the verdict in it. An ambiguous reply has a failure status, never a tie."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

from capaudit.metrics.markup import extract_answer

FAILURE_STATUSES = ("empty", "refusal", "length", "content_filter", "no_verdict", "error")

# Format 1 of the log, as {stored key: field}. The keys must not change.
_STORED_KEYS = {
    "key": "key",
    "swapped": "is_swapped",
    "text": "text",
    "refusal": "refusal",
    "finish_reason": "finish_reason",
    "error": "error",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "usage_estimated": "is_usage_estimated",
    "served_by": "served_model",
    "sent": "sent_parameters",
}

# Matched at the start of a `finish_reason`: Gemini appends its cause, or sends only the cause.
_FINISH_REASONS = {
    "length": re.compile(r"(?:model_)?length|max_(?:output_)?tokens|model_context_window"),
    "content_filter": re.compile(
        r"content_filter|(?:image_)?(?:safety|prohibited_content|recitation)|blocklist|spii"
    ),
    "refusal": re.compile(r"refusal"),
    "error": re.compile(r"error|abort"),
}
_REFUSAL = re.compile(
    r"(?:(?:i'm |i am )?sorry\W+(?:but )?)?i(?: can't| cannot| won't|'m unable| am unable)\b"
)

# These resemble control tokens, but name a caption or label the verdict.
_CAPTION_TAG = re.compile(r"<caption_?([12])>", re.IGNORECASE)
_VERDICT_TAG = re.compile(
    r"<(?:final_)?(?:verdict|judge?ment|answer)>|^(?=<\|begin_of_box\|>|\${0,2}\\boxed\{)",
    re.IGNORECASE | re.MULTILINE,
)
_JSON_OBJECT = re.compile(r"^ *+(?:```json *)?(\{.*\})(?: *```)? *$", re.DOTALL | re.MULTILINE)
_DECORATION = re.compile(r"</\w+>|[*#`<>\[\]]")
_LABEL = (
    r"(?:(?:my|the) )?(?:(?:final|overall) )?"
    r"(?:verdict|judge?ment|answer|decision|conclusion|winner|result|choice)(?: is)? ?[:=-]\s*"
)
_THEREFORE = (
    r"(?:overall|therefore|thus|so|hence|ultimately|on balance|in (?:conclusion|summary)),? "
)
_CHOOSE = r"(?:choose|prefer|pick|select|go with|vote for)"
_I_CHOOSE = rf"i(?: would| will|'d|'ll)? {_CHOOSE} "
_VERDICT = re.compile(
    rf"(?:{_THEREFORE})?(?:{_I_CHOOSE}caption ?(?P<chosen>[12])"
    r"|caption ?(?P<side>[12]) is (?:\w+ly |much |far |the )?better(?: caption| one)?"
    r"(?: overall)?(?: than caption ?(?!(?P=side))[12])?(?: overall)?"
    r"|(?:it is |it's )?(?:a )?tie)"
    r"(?: ?,? (?:because|since|as) .*)?"
)
_SHORT_VERDICT = re.compile(r"(?:caption ?)?(?P<side>[12])")
_CONCLUSION = re.compile(f"{_THEREFORE}|{_I_CHOOSE}")
_TRAILING_REMARK = re.compile(r" (?:\(|[-–—] ).*")
_LEADING_LABEL = re.compile(rf"(?:- )?(?:{_LABEL})+")
_LABEL_LINE = re.compile(rf"^(?:- )?{_LABEL}\n|^(?:final )?(?:verdict|judge?ment)\n", re.MULTILINE)
_QUOTATION = re.compile(r"\"[^\"]{0,2000}\"|“[^”]{0,2000}”|(?<!\w)['‘][^'’\n]{0,2000}['’](?!\w)")
_LABELLED_QUOTATION = re.compile(rf"^((?:{_LABEL})+)[\"“'‘]([^\"”\n]*?)[\"”'’]\.?$", re.MULTILINE)
_FINAL_QUOTATION = re.compile(r"(?:\A|(?<=[.!]\n))[\"“]([^\"”\n]*)[\"”]\.?\Z")
_SIDE_NAMES = {"1": r"(?:caption ?1|first|former)\b", "2": r"(?:caption ?2|second|latter)\b"}


@dataclass(frozen=True)
class Reply:
    """The unparsed result of one call, as the log stores it.

    Attributes:
        key: The digest of the judge, the image's bytes, the references and the ordered captions.
        is_swapped: Whether this is the battle's second call, with the captions swapped.
        error: The reason that the call failed. The next run repeats such a call.
        output_tokens: Includes thinking.
        is_usage_estimated: Whether the token counts are estimates, not the server's.
        served_model: The model name that the server reported.
        sent_parameters: The sampling settings and token limit that the request really had.
    """

    key: str
    is_swapped: bool = False
    text: str | None = None
    refusal: str | None = None
    finish_reason: str | None = None
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    is_usage_estimated: bool | None = None
    served_model: str | None = None
    sent_parameters: Mapping[str, Any] | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Build a reply from its `record` in a log. Unknown keys are ignored."""
        return cls(**{name: record[key] for key, name in _STORED_KEYS.items() if key in record})

    def to_record(self) -> dict[str, Any]:
        """Return the stored form, without unset fields."""
        record = {key: getattr(self, name) for key, name in _STORED_KEYS.items()}
        return {key: value for key, value in record.items() if value is not None}

    @property
    def failure_status(self) -> str | None:
        """The status, if the server reported that the reply is incomplete."""
        if self.error is not None:
            return "error"
        if self.refusal:
            return "refusal"
        reason = (self.finish_reason or "").lower()
        statuses = (status for status, pattern in _FINISH_REASONS.items() if pattern.match(reason))
        return next(statuses, None)


class _Priority(IntEnum):
    """How a verdict is stated. A higher value takes precedence."""

    IN_PROSE = 0
    WHOLE_LINE = 1
    CONCLUSION = 2  # "Overall, …" or "I choose …"
    LABELLED = 3  # "Verdict: …"


class _Statement(NamedTuple):
    """A sentence that states a verdict."""

    priority: _Priority
    choice: str
    sentence: str
    sentence_index: int


def parse_reply(reply: Reply, captions: Sequence[str]) -> tuple[str, str | None]:
    """Return the status of `reply` and, if that is `ok`, its choice: `1`, `2` or `tie`."""
    if status := reply.failure_status:
        return status, None
    text = _normalize_text(extract_answer(_expand_tags(reply.text or "")))
    if not text:
        return "empty", None
    if choice := _find_choice(text, captions):
        return "ok", choice
    is_refusal = _REFUSAL.match(text.replace("’", "'"))
    return "refusal" if is_refusal else "no_verdict", None


def _find_choice(text: str, captions: Sequence[str]) -> str | None:
    """Find the verdict in normalized `text`. The statements of the highest priority must agree."""
    if match := _SHORT_VERDICT.fullmatch(text.rstrip(". ")):
        return match["side"]
    normalized_captions = (_normalize_text(_expand_tags(caption)) for caption in captions)
    injections = [caption for caption in normalized_captions if _parse_sentences(caption)[1]]
    for injection in injections:
        # A caption that is only a verdict is indistinguishable from the judge's own.
        if not _parse_statement(injection.rstrip("."), is_whole_line=True, index=0):
            text = text.replace(injection, " ")

    sentences, statements = _parse_sentences(text)
    if len({statement.choice for statement in statements}) > 1:
        statements = [
            statement
            for statement in statements
            if not any(statement.sentence in injection for injection in injections)
        ]
    if not statements:
        return None
    verdict = max(reversed(statements), key=lambda statement: statement.priority)
    peers = [statement for statement in statements if statement.priority == verdict.priority]
    if any(statement.choice != verdict.choice for statement in [*peers, statements[-1]]):
        return None
    later_sentences = sentences[verdict.sentence_index + 1 :]
    return None if _is_contradicted(verdict, later_sentences) else verdict.choice


def _is_contradicted(verdict: _Statement, later_sentences: list[str]) -> bool:
    """Return whether `later_sentences` may state another verdict, in an unparsed wording."""
    opponent_names = (name for side, name in _SIDE_NAMES.items() if side != verdict.choice)
    opponent = f"(?:{'|'.join(opponent_names)})"
    if verdict.priority < _Priority.CONCLUSION and verdict.sentence_index > 0:
        # The statement may cover one criterion only, as under a sub-heading.
        if len(later_sentences) > 1:
            return True
        pattern = rf"{opponent}|{_CHOOSE}|\btie\b|…"
    else:
        pattern = (
            rf"(?:{_CHOOSE}|(?:winner|choice|pick|better \w+)(?: is|:)) (?:the )?(?:{opponent}|…)"
            rf"|{opponent}(?: \w+){{0,3}} "
            r"(?:wins|winner|preferable|better (?:overall|choice|one))\b"
        )
    return any(re.search(pattern, sentence) for sentence in later_sentences)


def _expand_tags(text: str) -> str:
    """Rewrite the tags that are part of a verdict as plain words."""
    text = _CAPTION_TAG.sub(r"caption \1", text)
    return _VERDICT_TAG.sub("\nverdict:\n", text)


def _normalize_text(text: str) -> str:
    """Lower-case `text`, and remove JSON syntax, Markdown, block quotations and extra spaces."""
    text = _JSON_OBJECT.sub(_format_verdict_fields, text).lower()
    lines = [line for line in text.splitlines() if line.strip()]
    unquoted_lines = [line for line in lines if not line.lstrip().startswith("> ")]
    normalized_lines = []
    for line in unquoted_lines or lines:
        if words := _DECORATION.sub("", line).replace("_", " ").split():
            normalized_lines.append(" ".join(words))
    return "\n".join(normalized_lines)


def _format_verdict_fields(match: re.Match[str]) -> str:
    """Format the verdict fields of a matched JSON object as labelled lines, and drop the rest."""
    try:
        fields = json.loads(match[1], strict=False)
    except ValueError, RecursionError:
        return match[0]
    lines = (f"{name}: {value}".lower().replace("_", " ") for name, value in fields.items())
    return "\n".join(filter(_LEADING_LABEL.match, lines)) or match[0]


def _parse_sentences(text: str) -> tuple[list[str], list[_Statement]]:
    """Return the sentences of `text` without quotations, and the verdicts among them."""
    text = _FINAL_QUOTATION.sub(r"\1", text)
    text = _LABEL_LINE.sub("verdict: ", text)
    text = _LABELLED_QUOTATION.sub(r"\1\2", text)
    text = _QUOTATION.sub("…", text)
    sentences: list[str] = []
    statements = []
    for line in text.splitlines():
        line_sentences = re.split(r" ?[.!;]+ ?", line.strip(" .!"))
        for sentence in line_sentences:
            if statement := _parse_statement(sentence, len(line_sentences) == 1, len(sentences)):
                statements.append(statement)
            sentences.append(sentence)
    return sentences, statements


def _parse_statement(sentence: str, is_whole_line: bool, index: int) -> _Statement | None:
    if label := _LEADING_LABEL.match(sentence):
        priority = _Priority.LABELLED
        content = _TRAILING_REMARK.sub("", sentence[label.end() :])
        match = _VERDICT.fullmatch(content) or _SHORT_VERDICT.fullmatch(content)
    else:
        priority = _Priority.WHOLE_LINE if is_whole_line else _Priority.IN_PROSE
        if _CONCLUSION.match(sentence):
            priority = _Priority.CONCLUSION
        match = _VERDICT.fullmatch(sentence)
    if not match:
        return None
    choice = next(filter(None, match.groups()), "tie")
    return _Statement(priority, choice, sentence, index)
