"""Run one judge on a list of battles: reuse the logged replies, and request the rest."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from capaudit.errors import InputError
from capaudit.judge.cost import Budget, CallSize, Prices, estimate_image_tokens
from capaudit.judge.credentials import Server
from capaudit.judge.images import measure_scaled_size
from capaudit.judge.log import JudgeLog, lock_log, read_log
from capaudit.judge.replies import Reply, parse_reply
from capaudit.judge.requests import (
    AUTOMATIC_TOKEN_LIMITS,
    Judge,
    JudgeRequest,
    build_requests,
    list_required_calls,
)
from capaudit.judge.verdicts import build_verdict_table
from capaudit.overwrite import compute_checksum
from capaudit.progress import progress
from capaudit.tables.columns import has_column
from capaudit.tables.images import find_images
from capaudit.tables.read import read_pairs, read_references, read_verdicts
from capaudit.tables.references import get_file_names, join_references
from capaudit.tables.sources import load_tables
from capaudit.tables.table import ReadOptions, Source, format_values, reject_rows

MAX_BATTLES = 1_000_000


@dataclass(frozen=True)
class JudgeBattles:
    """Battles in the canonical columns, with the human `winner` where there is one.

    Attributes:
        image_files: The file names of images whose ids differ from them.
        notes: How the files were read.
    """

    frame: pd.DataFrame
    references: pd.DataFrame | None = None
    image_files: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class CallOptions:
    """Options that do not change the judge's identity. Without a `server`, no call is made."""

    server: Server | None = None
    workers: int = 64
    retries: int = 5
    timeout: float = 600
    swap_share: float = 0.1
    retry_failed: bool = False
    prices: Prices | None = None
    budget: float | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and self.prices is None:
            raise InputError("--budget needs prices: give --price-in and --price-out.")


def load_battles(source: Source, references: Source | None, options: ReadOptions) -> JudgeBattles:
    """Read every row of `source`, and validate that it has all that a judge is shown."""
    reference_sources = [] if references is None else [("references", references)]
    table, *reference_tables = load_tables([("battles", source), *reference_sources], options)
    pairs = read_pairs(table)
    frame = pairs.frame.set_index("row")
    if len(frame) > MAX_BATTLES:
        raise InputError(f"{table.name} has more than {MAX_BATTLES:,} battles, which is the limit.")
    for column in ("image", "caption_a", "caption_b"):
        cause = f"a judge needs {column}, which is missing."
        reject_rows(table.name, frame[column].isna(), cause)
    frame["winner"] = None
    if has_column(table, "winner"):
        # An explicit mapping selects the human vote in CapArena's layout too.
        winner_mapping = {"winner": "winner"} if "winner" in table.frame else {}
        columns = {**winner_mapping, **(table.options.columns or {})}
        votes = read_verdicts(replace(table, options=replace(table.options, columns=columns)))
        frame["winner"] = votes.frame["winner"].array
    if references is None:
        return JudgeBattles(frame, notes=pairs.all_notes)
    reference_table = read_references(reference_tables[0])
    joined, _ = join_references(reference_table, frame["image"])
    cause = f"{reference_table.name} has no reference for the image {{}}."
    reject_rows(table.name, ~frame["image"].isin(joined["image"]), cause, frame["image"])
    notes = pairs.all_notes + reference_table.all_notes
    return JudgeBattles(frame, joined, get_file_names(joined), notes)


class JudgeRun:
    """One judge's run on `battles`. Create it with `open_run`.

    Attributes:
        requests: One for each battle.
        new_replies: The replies received in this run.
        stop_reason: Why the run ended before its last call, or None.
    """

    def __init__(
        self,
        judge: Judge,
        battles: JudgeBattles,
        image_directory: Path | None,
        log: JudgeLog,
        options: CallOptions,
    ) -> None:
        self.judge = log.resolve_judge(judge)
        self.battles = battles
        self.log = log
        self.options = options
        self.new_replies: list[Reply] = []
        self.stop_reason: str | None = None
        # New calls use the requested limit, even if the log stores the judge under another.
        self._max_tokens = judge.max_tokens
        self._image_paths: Mapping[str, Path] = {}
        if image_directory:
            images = battles.frame["image"].unique()
            self._image_paths = find_images(image_directory, images, battles.image_files)
            paths = progress(self._image_paths.items(), "Reading images")
            digests = {image: compute_checksum(path) for image, path in paths}
        elif options.server is None and self.judge.rater in log.image_digests:
            digests = log.image_digests[self.judge.rater]
        else:
            raise InputError(
                f"{log.path} has no judge with this model, prompt and settings"
                f" ({self.judge.rater}). It has: {format_values(log.judges) or 'none'}."
            )
        self.requests = build_requests(
            self.judge, battles.frame, battles.references, digests, log.replies
        )
        calls = list_required_calls(self.requests, options.swap_share)
        self._pending_calls = {call.key: call for call in calls if self._is_pending(call)}
        self._call_sizes = self._measure_calls() if image_directory else {}
        if options.server:
            log.add_run(self.judge, digests)

    def get_call_sizes(self, battle_count: int | None = None) -> list[CallSize]:
        """Return the sizes of the calls that `send_requests(battle_count)` would make."""
        return [self._call_sizes[call.key] for call in self._list_pending_calls(battle_count)]

    def send_requests(self, battle_count: int | None = None) -> None:
        """Make the missing calls of the first `battle_count` battles; by default, of all."""
        calls = self._list_pending_calls(battle_count)
        options = self.options
        if not calls or options.server is None:
            return
        from capaudit.judge.client import Client
        from capaudit.judge.scheduler import RequestScheduler

        budget = None
        if options.budget is not None and options.prices:
            budget = Budget(options.budget, options.prices)
        # Calls that failed in an earlier run go last, so that they cannot block the others.
        calls.sort(key=lambda call: call.key in self.log.replies)
        client = Client(options.server, options.timeout, self.judge.settings, self._max_tokens)
        with closing(client):
            scheduler = RequestScheduler(client, self.log, options.workers, options.retries, budget)
            scheduler.send_requests(calls, self._image_paths, self._call_sizes)
        self.new_replies = scheduler.replies
        self.stop_reason = scheduler.stop_reason

    def build_verdicts(self) -> pd.DataFrame:
        """Build the verdict table from the log, with a row for each battle."""
        return build_verdict_table(self.battles.frame, self.requests, self.log.replies)

    def _list_pending_calls(self, battle_count: int | None) -> list[JudgeRequest]:
        keys = dict.fromkeys(
            key
            for request in self.requests[:battle_count]
            for key in (request.key, request.other_order.key)
        )
        return [self._pending_calls[key] for key in keys if key in self._pending_calls]

    def _is_pending(self, request: JudgeRequest) -> bool:
        reply = self.log.replies.get(request.key)
        if reply is None or reply.failure_status == "error":
            return True
        return self.options.retry_failed and parse_reply(reply, request.captions)[0] != "ok"

    def _measure_calls(self) -> dict[str, CallSize]:
        images = list(dict.fromkeys(call.image for call in self._pending_calls.values()))
        measure_size = partial(measure_scaled_size, image_size=self.judge.image_size)
        with ThreadPoolExecutor() as pool:
            sizes = pool.map(measure_size, (self._image_paths[image] for image in images))
            token_counts = [
                estimate_image_tokens(*size)
                for size in progress(sizes, "Checking images", len(images))
            ]
        image_tokens = dict(zip(images, token_counts, strict=True))
        system_message = self.judge.system_message or ""
        max_tokens = self._max_tokens or AUTOMATIC_TOKEN_LIMITS[0]
        call_sizes = {}
        for key, call in self._pending_calls.items():
            text_bytes = len((system_message + call.text).encode())
            call_sizes[key] = CallSize(text_bytes, image_tokens[call.image], max_tokens)
        return call_sizes


@contextmanager
def open_run(
    judge: Judge,
    battles: JudgeBattles,
    image_directory: Path | None,
    log_path: Path,
    options: CallOptions,
) -> Iterator[JudgeRun]:
    """Validate every image and lock the log. Without a server, the log is only read."""
    with ExitStack() as stack:
        log = stack.enter_context(lock_log(log_path)) if options.server else read_log(log_path)
        yield JudgeRun(judge, battles, image_directory, log, options)
