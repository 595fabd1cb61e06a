"""Run calls concurrently: retry them, enforce the budget, and log each reply on arrival."""

import random
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import takewhile
from pathlib import Path

from capaudit.judge.client import CallError, Client
from capaudit.judge.cost import Budget, CallSize, OverBudgetError
from capaudit.judge.images import encode_data_url
from capaudit.judge.log import JudgeLog
from capaudit.judge.replies import Reply
from capaudit.judge.requests import JudgeRequest
from capaudit.overwrite import compute_checksum
from capaudit.progress import progress

INITIAL_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_EXPONENT = 6
MAX_RETRY_AFTER_SECONDS = 600
MAX_CONSECUTIVE_FAILURES = 10
MAX_INITIAL_TRUNCATIONS = 5
# These retries' delays total more than a minute, which outlasts a per-minute limit.
RATE_LIMIT_RETRIES = 10


class RequestScheduler:
    """Makes the calls of one run.

    Attributes:
        replies: The replies received in this run.
        stop_reason: Why the run ended before its last call, or None.
    """

    def __init__(
        self,
        client: Client,
        log: JudgeLog,
        worker_count: int,
        max_retries: int,
        budget: Budget | None,
    ) -> None:
        self.replies: list[Reply] = []
        self.stop_reason: str | None = None
        self._client = client
        self._log = log
        self._worker_count = worker_count
        self._max_retries = max_retries
        self._budget = budget
        self._stop_event = threading.Event()

    def send_requests(
        self,
        requests: Sequence[JudgeRequest],
        image_paths: Mapping[str, Path],
        call_sizes: Mapping[str, CallSize],
    ) -> None:
        """Send `requests`. On any exit, calls in flight are awaited and logged."""

        def send_request(request: JudgeRequest) -> None:
            self._send_with_retries(request, image_paths[request.image], call_sizes[request.key])

        with ThreadPoolExecutor(self._worker_count) as pool:
            try:
                # Calls are serial until one completes, so that a misconfiguration costs little.
                index = 0
                while index < len(requests) and self._should_send_serially():
                    pool.submit(send_request, requests[index]).result()
                    index += 1
                futures = [pool.submit(send_request, request) for request in requests[index:]]
                for future in progress(as_completed(futures), "Judging", len(futures)):
                    future.result()
            except KeyboardInterrupt:
                self._stop_run("Interrupted.")
                print("Interrupted. Waiting for the calls in flight.", file=sys.stderr, flush=True)
            except BaseException:
                self._stop_event.set()
                raise

    def _send_with_retries(self, request: JudgeRequest, image_path: Path, size: CallSize) -> None:
        if self._stop_event.is_set():
            return
        image_url = encode_data_url(image_path, request.judge.image_size)
        if compute_checksum(image_path) != request.image_digest:
            self._stop_run(f"{image_path} changed during the run.")
        delay = 0.0
        attempt_count = failure_count = 0
        reply_count = len(self.replies)
        while not self._stop_event.wait(delay):
            try:
                self._send_once(request, image_url, size)
                return
            except OverBudgetError as error:
                self._stop_run(str(error))
            except CallError as error:
                new_replies = self.replies[reply_count:]
                reply_count += len(new_replies)
                attempt_count += 1
                failure_count += 1
                max_retries = self._max_retries
                if error.is_rate_limit:
                    max_retries = max(max_retries, RATE_LIMIT_RETRIES)
                    # A rate limit does not count as a failure while other calls succeed.
                    if any(not reply.error for reply in new_replies):
                        failure_count = 0
                if error.is_fatal or not error.is_retryable or failure_count > max_retries:
                    self._handle_final_failure(request, error)
                    return
                if error.retry_after > MAX_RETRY_AFTER_SECONDS:
                    self._stop_run(f"{error}\nRetry-After is {error.retry_after / 60:.0f} minutes.")
                delay = max(error.retry_after, _compute_backoff(attempt_count))

    def _send_once(self, request: JudgeRequest, image_url: str, size: CallSize) -> None:
        reservation = self._budget.reserve_cost(size) if self._budget else 0
        reply = None
        is_free = False
        try:
            # The run may have stopped while this call waited for the budget.
            if not self._stop_event.is_set():
                reply = self._client.send_request(request, image_url, size.input_tokens)
        except CallError as error:
            reply = error.partial_reply
            is_free = error.status is not None and reply is None
            raise
        finally:
            if self._budget:
                self._budget.record_cost(size, reservation, reply, is_free)
            if reply:
                self._record_reply(reply)

    def _handle_final_failure(self, request: JudgeRequest, error: CallError) -> None:
        should_stop = error.is_fatal or error.is_rate_limit
        # A 403 may be specific to this battle. Once it is logged, the next run sends it last.
        if not error.partial_reply and (not should_stop or error.status == 403):
            self._record_reply(Reply(request.key, request.is_swapped, error=str(error)))
        trailing_errors = takewhile(lambda reply: reply.error, reversed(self.replies))
        failed_keys = {reply.key for reply in trailing_errors}
        is_unreachable = error.is_retryable and error.status is None and len(self.replies) == 1
        if should_stop or is_unreachable:
            self._stop_run(str(error))
        elif len(failed_keys) >= MAX_CONSECUTIVE_FAILURES:
            self._stop_run(f"{MAX_CONSECUTIVE_FAILURES} consecutive calls failed. {error}")

    def _should_send_serially(self) -> bool:
        """Return whether no call has completed yet. Stop the run if all are truncated."""
        statuses = [reply.failure_status for reply in self.replies]
        if self._stop_event.is_set() or not set(statuses) <= {"length", "error"}:
            return False
        if statuses.count("length") >= MAX_INITIAL_TRUNCATIONS:
            self._stop_run(
                f"The first {MAX_INITIAL_TRUNCATIONS} replies were all truncated at the token"
                " limit. Raise --max-tokens, or reduce thinking, as with"
                " --set reasoning_effort=low. Under Ollama, raise its context length too."
            )
        return True

    def _record_reply(self, reply: Reply) -> None:
        self._log.add_reply(reply)
        self.replies.append(reply)

    def _stop_run(self, reason: str) -> None:
        self.stop_reason = self.stop_reason or reason
        self._stop_event.set()


def _compute_backoff(attempt_count: int) -> float:
    """Return an exponential delay in seconds, with jitter."""
    exponent = min(attempt_count - 1, MAX_BACKOFF_EXPONENT)
    return INITIAL_BACKOFF_SECONDS * 2.0**exponent * random.uniform(0.5, 1)
