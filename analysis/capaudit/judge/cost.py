"""The cost of calls: estimates, totals, and a budget that holds under concurrency."""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from capaudit.judge.replies import Reply

BYTES_PER_TOKEN = 4
TYPICAL_OUTPUT_TOKENS = 200


@dataclass(frozen=True)
class Prices:
    """The prices of a million tokens, in any currency."""

    input: float
    output: float

    def compute_cost(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class CallSize:
    """What is known of a call's size before it is made."""

    text_bytes: int
    image_tokens: int
    max_tokens: int

    @property
    def input_tokens(self) -> int:
        """The estimated number of input tokens."""
        return math.ceil(self.text_bytes / BYTES_PER_TOKEN) + self.image_tokens


def estimate_image_tokens(width: int, height: int) -> int:
    """Count tokens as GPT-4o does: 85, plus 170 per 512-pixel tile. Other models differ."""
    return 85 + 170 * math.ceil(width / 512) * math.ceil(height / 512)


def estimate_cost(sizes: Sequence[CallSize], prices: Prices | None) -> dict[str, float | None]:
    """Estimate the typical tokens and cost, and the cost if every reply reaches its limit."""
    input_tokens = sum(size.input_tokens for size in sizes)
    output_tokens = sum(min(size.max_tokens, TYPICAL_OUTPUT_TOKENS) for size in sizes)
    max_output_tokens = sum(size.max_tokens for size in sizes)
    return {
        "calls": len(sizes),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cost": prices.compute_cost(input_tokens, output_tokens) if prices else None,
        "cost_if_replies_run_to_limit": (
            prices.compute_cost(input_tokens, max_output_tokens) if prices else None
        ),
    }


def sum_usage(replies: Iterable[Reply], prices: Prices | None) -> dict[str, float | None]:
    """Total the tokens and cost of `replies`. One reply without usage makes them unknown."""
    # A partial reply is billed too.
    billed = [reply for reply in replies if not reply.error or reply.input_tokens or reply.text]
    unknown_count = sum(reply.input_tokens is None for reply in billed)
    input_tokens = sum(reply.input_tokens or 0 for reply in billed)
    output_tokens = sum(reply.output_tokens or 0 for reply in billed)
    cost = prices.compute_cost(input_tokens, output_tokens) if prices else None
    return {
        "calls": len(billed),
        "calls_without_usage": unknown_count,
        "calls_with_estimated_usage": sum(bool(reply.is_usage_estimated) for reply in billed),
        "input_tokens": None if unknown_count else input_tokens,
        "output_tokens": None if unknown_count else output_tokens,
        "cost": None if unknown_count else cost,
    }


class OverBudgetError(Exception):
    """The next call might exceed the budget."""


class Budget:
    """Reserves each call's maximum cost before it starts, and records the actual cost after.

    A text has no more tokens than bytes, and a reply no more than its limit. An image's token
    count depends on the server, so calls are serial until it has reported one. Some servers let
    thinking exceed the limit: then twice the longest reply so far is reserved.
    """

    def __init__(self, limit: float, prices: Prices) -> None:
        self._limit = limit
        self._prices = prices
        self._spent = 0.0
        self._reservations: list[float] = []
        self._image_token_scale: float | None = None
        self._max_output_tokens = 0
        self._is_usage_unreported = False
        self._condition = threading.Condition()

    def reserve_cost(self, size: CallSize) -> float:
        """Wait until the call is affordable, and return the reservation for `record_cost`."""
        with self._condition:
            while self._reservations and not (self._image_token_scale and self._can_afford(size)):
                self._condition.wait()
            if self._is_usage_unreported:
                raise OverBudgetError(
                    "The server reports no usage, so the cost is unknown and --budget cannot be"
                    " enforced. Run without --budget to continue."
                )
            max_cost = self._compute_max_cost(size)
            if not self._can_afford(size):
                raise OverBudgetError(
                    f"The budget of {self._limit:g} is reached: {self._spent:.4g} is spent, and"
                    f" the next call may cost {max_cost:.4g} at {size.max_tokens:,} output tokens"
                    " (--max-tokens)."
                )
            self._reservations.append(max_cost)
            return max_cost

    def record_cost(
        self, size: CallSize, reservation: float, reply: Reply | None, is_free: bool
    ) -> None:
        """Charge the usage that the server reported or, without one, the whole `reservation`."""
        with self._condition:
            self._reservations.remove(reservation)
            if reply and reply.input_tokens is not None and not reply.is_usage_estimated:
                output_tokens = reply.output_tokens or 0
                self._spent += self._prices.compute_cost(reply.input_tokens, output_tokens)
                self._max_output_tokens = max(self._max_output_tokens, output_tokens)
                if scale := reply.input_tokens / size.image_tokens:
                    self._image_token_scale = max(self._image_token_scale or 1, scale)
            elif not is_free:
                self._spent += reservation
                if reply and not reply.failure_status and self._image_token_scale is None:
                    self._is_usage_unreported = True
            self._condition.notify_all()

    def _can_afford(self, size: CallSize) -> bool:
        return self._spent + sum(self._reservations) + self._compute_max_cost(size) <= self._limit

    def _compute_max_cost(self, size: CallSize) -> float:
        input_tokens = size.text_bytes + size.image_tokens * (self._image_token_scale or 1)
        is_limit_enforced = self._max_output_tokens <= size.max_tokens
        output_tokens = size.max_tokens if is_limit_enforced else 2 * self._max_output_tokens
        return self._prices.compute_cost(input_tokens, output_tokens)
