"""Send one request to an OpenAI-compatible server, and classify its response."""

import json
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl

import openai

from capaudit.judge.credentials import Server
from capaudit.judge.replies import Reply
from capaudit.judge.requests import AUTOMATIC_TOKEN_LIMITS, DEFAULT_SAMPLING, JudgeRequest

MAX_EXCERPT_LENGTH = 300

# Ollama reads only the first name. OpenAI's newer models reject it, and some servers the second.
_TOKEN_LIMIT_NAMES = (
    ("max_tokens", "max_completion_tokens"),
    ("max_completion_tokens",),
    ("max_tokens",),
)
_INVALID_REQUEST_STATUSES = (400, 413, 422)
_FATAL_STATUS_HINTS = {
    401: "The key was rejected: set CAPAUDIT_API_KEY, or see --key-variable.",
    402: "The account has insufficient credit.",
    403: "The key may not use this model.",
    404: "Check --model, and the path of --base-url, which usually ends in /v1.",
}
# OpenRouter, Azure, OpenAI and Gemini reject a single input with these.
_FLAGGED_INPUT = re.compile(
    r"flagged_input|(?:input|prompt) was flagged|\"content_(?:filter|policy_violation)\b"
    r"|PROHIBITED_CONTENT"
)
# OpenAI reports a reply that reached the token limit as a 400.
_TRUNCATED_OUTPUT = re.compile(r"could not finish the message", re.IGNORECASE)
_LIMIT_TOO_LARGE = re.compile(
    r"too (?:large|high|long)|maximum|at most|exceed|(?:less|greater) than|<=|range|between",
    re.IGNORECASE,
)


@dataclass(eq=False)
class CallError(Exception):
    """A failed call. `message` contains no secret.

    Attributes:
        is_fatal: Every other request would fail too.
        is_retryable: The same request may succeed later, after `retry_after` seconds.
        status: The HTTP status, or the code of an error inside a 200 response.
        partial_reply: The part of a reply that arrived before the error. It may be billed.
    """

    message: str
    is_fatal: bool = False
    is_retryable: bool = False
    retry_after: float = 0
    status: int | None = None
    partial_reply: Reply | None = None

    def __str__(self) -> str:
        return self.message

    @property
    def is_rate_limit(self) -> bool:
        return self.is_retryable and self.status in (402, 429)


@dataclass(frozen=True)
class _Parameters:
    """A request's settings and token limit. Each tuple has the current value, then fallbacks."""

    settings: Mapping[str, Any]
    token_limits: tuple[int, ...]
    limit_names: tuple[tuple[str, ...], ...] = _TOKEN_LIMIT_NAMES

    def to_fields(self) -> dict[str, Any]:
        """Return the fields to add to the request body."""
        return {**self.settings, **dict.fromkeys(self.limit_names[0], self.token_limits[0])}

    def get_fallback(self, error_message: str) -> _Parameters | None:
        """Return parameters without what `error_message` rejects. The user's own values stay."""
        is_too_large = "token" in error_message.lower() and _LIMIT_TOO_LARGE.search(error_message)
        if is_too_large and len(self.token_limits) > 1:
            return replace(self, token_limits=self.token_limits[1:])
        is_name_rejected = any(name in error_message for name in self.limit_names[0])
        if is_name_rejected and len(self.limit_names) > 1:
            return replace(self, limit_names=self.limit_names[1:])
        # If a model accepts only one of the two, `temperature` is the one to keep.
        for name in ("top_p", "temperature"):
            is_default = self.settings.get(name) == DEFAULT_SAMPLING[name]
            if is_default and _contains_parameter(error_message, name):
                settings = {key: value for key, value in self.settings.items() if key != name}
                return replace(self, settings=settings)
        return None


@dataclass(frozen=True)
class _Response:
    """An HTTP response. `reply` is set if the body is a chat completion, even a failed one."""

    status: int
    body: str
    headers: Mapping[str, str]
    reply: Reply | None = None

    @property
    def error_message(self) -> str:
        partial_text = self.reply.text if self.reply else None
        return _parse_error_message(self.body) or partial_text or self.body


class Client:
    """Sends one judge's requests, from any number of threads."""

    def __init__(
        self, server: Server, timeout: float, settings: Mapping[str, Any], max_tokens: int | None
    ) -> None:
        address, _, query = server.base_url.partition("?")
        key = server.get_key() or "none"
        self._server = server
        token_limits = (max_tokens,) if max_tokens else AUTOMATIC_TOKEN_LIMITS
        self._parameters = _Parameters(settings, token_limits)
        self._has_accepted_call = False
        # The library's retries would repeat an `insufficient_quota`, and bypass the budget.
        self._openai = openai.OpenAI(
            base_url=address,
            default_query=dict(parse_qsl(query)),
            default_headers=None if server.is_openai else _build_third_party_headers(key),
            api_key=key,
            timeout=openai.Timeout(timeout, connect=10),
            max_retries=0,
        )

    def close(self) -> None:
        self._openai.close()

    def send_request(self, request: JudgeRequest, image_url: str, input_estimate: int) -> Reply:
        """Make one billable attempt, or raise `CallError`. Rejected defaults are dropped.

        `input_estimate` is the token count to charge for a truncated reply without usage.
        """
        parameters = self._parameters
        while True:
            response = self._post_request(request, image_url, parameters)
            reply = self._get_reply(request, response, parameters, input_estimate)
            if reply:
                break
            is_invalid = response.status in _INVALID_REQUEST_STATUSES
            fallback = parameters.get_fallback(response.error_message) if is_invalid else None
            if fallback is None:
                raise self._build_error(response, parameters)
            parameters = fallback
        # A filter can reject an input before the parameters are validated.
        if reply.failure_status != "content_filter":
            self._parameters = parameters
            self._has_accepted_call = True
        return replace(reply, sent_parameters=parameters.to_fields())

    def _post_request(
        self, request: JudgeRequest, image_url: str, parameters: _Parameters
    ) -> _Response:
        # Exceptions are not chained, since the library's may quote the key.
        try:
            response = self._openai.chat.completions.with_raw_response.create(
                model=request.judge.model,
                messages=_build_messages(request, image_url),
                extra_body=parameters.to_fields(),
            )
        except openai.APIStatusError as error:
            return _Response(error.status_code, error.response.text, error.response.headers)
        except openai.APIConnectionError as error:
            cause = self._format_excerpt(str(error.__cause__ or error))
            message = f"No response from {self._server.host}: {cause}"
            raise CallError(message, is_retryable=True) from None
        try:
            completion = json.loads(response.text)
            reply = self._parse_completion(request, completion)
        except ValueError, LookupError, TypeError, AttributeError:
            excerpt = self._format_excerpt(response.text)
            raise CallError(f"{self._server.host} sent no chat completion: {excerpt}") from None
        status = 200
        # OpenRouter has already sent its 200 when the model fails.
        if (error_fields := _get_error_fields(completion)) or reply.failure_status == "error":
            code = str(error_fields.get("code"))
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        return _Response(status, response.text, response.headers, reply)

    def _parse_completion(self, request: JudgeRequest, completion: dict[str, Any]) -> Reply:
        choices = completion.get("choices") if completion.get("error") else completion["choices"]
        choice = (choices or [{}])[0]
        message = choice.get("message") or {}
        content = message.get("content")
        if isinstance(content, list):
            parts = (part for part in content if part.get("type") not in ("thinking", "reasoning"))
            content = "".join(part.get("text") or "" for part in parts)
        input_tokens, output_tokens = _parse_usage(completion.get("usage") or {})
        return Reply(
            key=request.key,
            is_swapped=request.is_swapped,
            text=self._redact_field(content),
            refusal=self._redact_field(message.get("refusal")),
            finish_reason=self._redact_field(choice.get("finish_reason")),
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            served_model=self._redact_field(completion.get("model")),
        )

    def _get_reply(
        self,
        request: JudgeRequest,
        response: _Response,
        parameters: _Parameters,
        input_estimate: int,
    ) -> Reply | None:
        """Return the final result of `request`, which some servers report as an error."""
        if response.status == 200:
            return response.reply
        reply = response.reply or Reply(request.key, request.is_swapped)
        reply = replace(reply, text=self._format_error(response))
        if response.status in (400, 403) and _FLAGGED_INPUT.search(response.body):
            if response.reply is None:
                reply = replace(reply, input_tokens=0, output_tokens=0)
            return replace(reply, finish_reason="content_filter")
        if response.status == 400 and _TRUNCATED_OUTPUT.search(response.body):
            if reply.input_tokens is None:
                reply = replace(
                    reply,
                    input_tokens=input_estimate,
                    output_tokens=parameters.token_limits[0],
                    is_usage_estimated=True,
                )
            return replace(reply, finish_reason="length")
        return None

    def _build_error(self, response: _Response, parameters: _Parameters) -> CallError:
        status = response.status
        message = self._format_error(response)
        is_retryable = status in (408, 409, 429) or status >= 500
        is_retryable |= status == 402 and "retry-after" in response.headers
        hint: str | None = None
        if "insufficient_quota" in response.body:
            hint = "The account is out of credit (insufficient_quota)."
        elif not is_retryable:
            hint = self._get_fatal_hint(response, parameters)
        return CallError(
            f"{message}\n{hint}" if hint else message,
            is_fatal=bool(hint),
            is_retryable=is_retryable,
            retry_after=_parse_retry_after(response.headers.get("retry-after", "")),
            status=status,
            partial_reply=response.reply and replace(response.reply, error=message),
        )

    def _get_fatal_hint(self, response: _Response, parameters: _Parameters) -> str | None:
        """Return what the user must change, if no call can succeed until then."""
        is_invalid = response.status in _INVALID_REQUEST_STATUSES
        if self._has_accepted_call and (is_invalid or response.status == 403):
            # The configuration works, so the error is specific to this battle.
            return None
        options = [
            f"--set {name}=null"
            for name in parameters.settings
            if _contains_parameter(response.error_message, name)
        ]
        if is_invalid and options:
            return f"The model rejects a value of --set. Run again with {' '.join(options)}"
        return _FATAL_STATUS_HINTS.get(response.status)

    def _format_error(self, response: _Response) -> str:
        excerpt = self._format_excerpt(response.error_message)
        return f"{self._server.host} returned {response.status}: {excerpt}"

    def _format_excerpt(self, text: str) -> str:
        redacted = self._server.redact_error(text)
        printable = "".join(character if character.isprintable() else " " for character in redacted)
        return printable.strip()[:MAX_EXCERPT_LENGTH]

    def _redact_field(self, value: object) -> str | None:
        return None if value is None else self._server.redact_reply(str(value))


def _build_third_party_headers(key: str) -> dict[str, Any]:
    """Cancel the OpenAI headers that the library reads from the environment for any server."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    custom_names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    names = ["OpenAI-Organization", "OpenAI-Project", *custom_names]
    omitted = {name: openai.Omit() for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}"}


def _build_messages(request: JudgeRequest, image_url: str) -> list[Any]:
    judge = request.judge
    image = {"url": image_url}
    if judge.image_detail:
        image["detail"] = judge.image_detail
    parts = [{"type": "image_url", "image_url": image}, {"type": "text", "text": request.text}]
    messages: list[Any] = [{"role": "user", "content": parts}]
    if judge.system_message:
        messages.insert(0, {"role": "system", "content": judge.system_message})
    return messages


def _contains_parameter(message: str, name: str) -> bool:
    """Return whether `message` names the parameter, as in `top_p`, `topP` or `Top P`."""
    pattern = "[-_ ]?".join(map(re.escape, name.split("_")))
    return bool(re.search(rf"\b{pattern}\b", message, re.IGNORECASE))


def _parse_usage(usage: dict[str, Any]) -> tuple[int, int] | tuple[None, None]:
    """Return the input and output token counts, or None for both if either is unknown."""
    input_tokens = usage.get("prompt_tokens")
    # A server that does not count tokens may report 0.
    if not (isinstance(input_tokens, int) and input_tokens > 0):
        return None, None
    counts = [usage.get("completion_tokens")]
    # Gemini and xAI bill thinking, but count it only in `total_tokens`.
    if isinstance(total_tokens := usage.get("total_tokens"), int):
        counts.append(total_tokens - input_tokens)
    valid_counts = [count for count in counts if isinstance(count, int) and count >= 0]
    return (input_tokens, max(valid_counts)) if valid_counts else (None, None)


def _get_error_fields(document: dict[str, Any]) -> dict[str, Any]:
    """Return the `error` of a response or of its first choice; empty if there is none."""
    first_choice = (document.get("choices") or [{}])[0]
    error = document.get("error") or first_choice.get("error") or {}
    return error if isinstance(error, dict) else {"message": error}


def _parse_error_message(body: str) -> str:
    """Return the error message in a JSON `body`, or an empty string."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        document = json.loads(body)
        # Gemini wraps its error in a list.
        document = document[0] if isinstance(document, list) else document
        error = _get_error_fields(document) or document
        # OpenRouter forwards the provider's message as `metadata.raw`.
        provider_message = (error.get("metadata") or {}).get("raw", "")
        return f"{error['message']} {provider_message} {error.get('param') or ''}"
    return ""


def _parse_retry_after(header: str) -> float:
    """Convert a `Retry-After` header, a duration or a date, to seconds from now."""
    with suppress(ValueError):
        seconds = float(header)
        return seconds if math.isfinite(seconds) else 0
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return 0
