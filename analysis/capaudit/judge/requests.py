"""A judge's identity, and its requests: which caption is first, and which battles run twice."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from capaudit.judge.prompt import fill_prompt, has_reference_placeholder
from capaudit.judge.replies import Reply

BATTLE_COLUMNS = ["image", "model_a", "model_b", "caption_a", "caption_b"]
DEFAULT_SAMPLING = {"temperature": 0, "top_p": 1}

# Without --max-tokens, the limit is the first of these that the server accepts.
AUTOMATIC_TOKEN_LIMITS = (8192, 4096, 2048, 1024)

# Format 1 of the log, as {stored key: field}. The keys enter every digest and must not change.
_STORED_KEYS = {
    "model": "model",
    "prompt": "prompt",
    "settings": "settings",
    "max_tokens": "max_tokens",
    "image_size": "image_size",
    "seed": "seed",
    "both_orders": "both_orders",
    "system": "system_message",
    "detail": "image_detail",
}


def compute_digest(*parts: object) -> str:
    """Hash JSON-serializable `parts`. Logs are keyed by the result, so it must not change."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Judge:
    """A vision model with its prompt and settings. Judges that differ in a field are distinct.

    Attributes:
        settings: Fields added to each request. Explicit, since servers' defaults differ.
        max_tokens: The output token limit, or None for `AUTOMATIC_TOKEN_LIMITS`.
        image_size: The maximum length of an image's shorter side, in pixels.
        seed: Determines which caption is shown first.
        both_orders: Whether every verdict combines the replies to both caption orders.
        image_detail: The image's `detail` parameter, which not every server accepts.
    """

    model: str
    prompt: str
    settings: Mapping[str, Any] = field(default_factory=DEFAULT_SAMPLING.copy)
    max_tokens: int | None = None
    image_size: int = 768
    seed: int = 0
    both_orders: bool = False
    system_message: str | None = None
    image_detail: str | None = None

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Build a judge from its `record` in a log."""
        return cls(**{_STORED_KEYS[key]: value for key, value in record.items()})

    def to_record(self) -> dict[str, Any]:
        """Return the stored form. It omits unset fields, so a new field changes no digest."""
        record = {key: getattr(self, name) for key, name in _STORED_KEYS.items()}
        return {key: value for key, value in record.items() if value is not None}

    @cached_property
    def rater(self) -> str:
        """The judge's name in every table."""
        return f"{self.model}@{compute_digest(self.to_record())[:8]}"

    @cached_property
    def request_digest(self) -> str:
        """The digest of what determines one reply, which excludes `both_orders`."""
        return compute_digest(self.to_record() | {"both_orders": None})


@dataclass(frozen=True)
class JudgeRequest:
    """The content of one call: an image and two captions, in the order shown to the judge."""

    judge: Judge
    image: str
    image_digest: str
    captions: tuple[str, str]
    references: tuple[str, ...]
    is_swapped: bool = False

    @cached_property
    def key(self) -> str:
        """The key of this request's reply in a log."""
        judge_digest = self.judge.request_digest
        return compute_digest(judge_digest, self.image_digest, *self.captions, self.references)

    @property
    def text(self) -> str:
        """The prompt with the captions and references filled in."""
        return fill_prompt(self.judge.prompt, *self.captions, self.references)

    @property
    def has_identical_captions(self) -> bool:
        return self.captions[0] == self.captions[1]

    @cached_property
    def other_order(self) -> JudgeRequest:
        """The same request with its captions swapped."""
        return replace(self, captions=self.captions[::-1], is_swapped=not self.is_swapped)


def build_requests(
    judge: Judge,
    battles: pd.DataFrame,
    references: pd.DataFrame | None,
    image_digests: Mapping[str, str],
    replies: Mapping[str, Reply],
) -> list[JudgeRequest]:
    """Build a request for each battle. Battles with equal content share one, whichever side is A.

    Within each pair of models, each is shown first in half of the battles. The order depends on
    the seed and the content, not on the row order. A battle in `replies` keeps its logged order.
    """
    references_by_image = {}
    if references is not None and has_reference_placeholder(judge.prompt):
        references_by_image = _group_references(references)

    content_digests = []
    model_pairs: dict[str, tuple[str, str]] = {}
    requests: dict[str, JudgeRequest] = {}
    for image, model_a, model_b, caption_a, caption_b in battles[BATTLE_COLUMNS].to_numpy():
        sides = sorted([(model_a, caption_a), (model_b, caption_b)])
        model_pair, captions = zip(*sides, strict=True)
        image_digest = image_digests.get(image, "")
        image_references = references_by_image.get(image, ())
        digest = compute_digest(judge.seed, image_digest, sorted(captions), image_references)
        content_digests.append(digest)
        if digest not in requests or model_pair < model_pairs[digest]:
            model_pairs[digest] = model_pair
            requests[digest] = JudgeRequest(judge, image, image_digest, captions, image_references)

    sorted_digests = sorted(requests, key=lambda digest: (model_pairs[digest], digest))
    for index, digest in enumerate(sorted_digests):
        request = requests[digest]
        if _should_reverse(request, replies, default=(index + judge.seed) % 2 == 1):
            requests[digest] = replace(request, captions=request.captions[::-1])
    return [requests[digest] for digest in content_digests]


def list_required_calls(requests: Sequence[JudgeRequest], swap_share: float) -> list[JudgeRequest]:
    """List the distinct `requests`, and a seeded `swap_share` of them in the other order too.

    Identical captions need no call.
    """
    requests_by_key = {
        request.key: request for request in requests if not request.has_identical_captions
    }
    swap_count = math.ceil(swap_share * len(requests_by_key))
    swapped_keys = set(sorted(requests_by_key)[:swap_count])
    calls = []
    for key, request in requests_by_key.items():
        calls.append(request)
        if key in swapped_keys or request.judge.both_orders:
            calls.append(request.other_order)
    return calls


def _should_reverse(request: JudgeRequest, replies: Mapping[str, Reply], default: bool) -> bool:
    if reply := replies.get(request.key):
        return reply.is_swapped
    if reply := replies.get(request.other_order.key):
        return not reply.is_swapped
    return default


def _group_references(references: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    texts_by_image: dict[str, set[str]] = {}
    for image, text in references[["image", "reference"]].to_numpy():
        texts_by_image.setdefault(image, set()).add(text)
    return {image: tuple(sorted(texts)) for image, texts in texts_by_image.items()}
