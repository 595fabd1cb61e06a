"""The judge log: append-only JSON Lines, keyed by content.

After a header with the format's version, a line is either a `reply` or a `run`. A run describes a
judge and maps image ids to digests, so that reading needs no images. `Judge.to_record` and
`Reply.to_record` define the stored keys.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from capaudit.errors import InputError
from capaudit.filesystem import write_atomically
from capaudit.judge.replies import Reply
from capaudit.judge.requests import Judge

FORMAT = "capaudit judge log"
VERSION = 1
# A format 1 log may store a judge that was run without --max-tokens under this limit.
STORED_DEFAULT_MAX_TOKENS = 1024


@dataclass
class JudgeLog:
    """A log's contents. Of two lines with one key, the later counts.

    Attributes:
        image_digests: For each rater, the digest of each image's bytes.
        damaged_line_count: The number of unreadable lines, such as one truncated by a kill.
    """

    path: Path
    judges: dict[str, Judge] = field(default_factory=dict)
    image_digests: dict[str, dict[str, str]] = field(default_factory=dict)
    replies: dict[str, Reply] = field(default_factory=dict)
    damaged_line_count: int = 0
    _write_lock: threading.Lock = field(default_factory=threading.Lock, repr=False)

    def resolve_judge(self, judge: Judge) -> Judge:
        """Return the identity under which this log stores the replies of `judge`."""
        if judge.max_tokens is not None:
            return judge
        logged_digests = {logged.request_digest for logged in self.judges.values()}
        for candidate in (judge, replace(judge, max_tokens=STORED_DEFAULT_MAX_TOKENS)):
            if candidate.request_digest in logged_digests:
                return candidate
        return judge

    def add_run(self, judge: Judge, image_digests: Mapping[str, str]) -> None:
        """Record `judge` with those of `image_digests` that are new or changed."""
        logged_digests = self.image_digests.get(judge.rater, {})
        new_digests = {
            image: digest
            for image, digest in image_digests.items()
            if logged_digests.get(image) != digest
        }
        if new_digests:
            self._append_record({"run": {"judge": judge.to_record(), "images": new_digests}})

    def add_reply(self, reply: Reply) -> None:
        """Record `reply`, and sync it to disk."""
        self._append_record({"reply": reply.to_record()})

    def _append_record(self, record: dict[str, Any]) -> None:
        with self._write_lock:
            if _is_empty(self.path):
                with write_atomically(self.path.resolve()) as temporary_path:
                    temporary_path.write_bytes(_encode_line({"format": FORMAT, "version": VERSION}))
            with self.path.open("a+b") as file:
                file.seek(-1, os.SEEK_END)
                is_last_line_truncated = file.read(1) != b"\n"
                separator = b"\n" if is_last_line_truncated else b""
                file.write(separator + _encode_line(record))
                file.flush()
                os.fsync(file.fileno())
            self._apply_record(record)

    def _apply_record(self, record: dict[str, Any]) -> None:
        if "reply" in record:
            reply = Reply.from_record(record["reply"])
            self.replies[reply.key] = reply
        else:
            judge = Judge.from_record(record["run"]["judge"])
            self.image_digests.setdefault(judge.rater, {}).update(record["run"]["images"])
            self.judges[judge.rater] = judge


def read_log(path: Path) -> JudgeLog:
    """Read the log at `path` without modifying it. A missing file is an empty log."""
    log = JudgeLog(path)
    if _is_empty(path):
        return log
    _validate_header(path)
    with path.open("rb") as file:
        next(file)
        for line in filter(bytes.strip, file):
            try:
                log._apply_record(json.loads(line))
            except ValueError, TypeError, KeyError, AttributeError:
                log.damaged_line_count += 1
    return log


@contextmanager
def lock_log(path: Path) -> Iterator[JudgeLog]:
    """Lock and read the log for one run. A second run waits, then reuses this one's replies."""
    _validate_header(path)
    lock = FileLock(f"{path.resolve()}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for the other run that is writing {path}.", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield read_log(path)
    finally:
        lock.release()


def validate_not_log(target: Path, log_path: Path | None = None) -> None:
    """Raise if `target` is `log_path` or any other judge log, since replies cost money."""
    is_current_log = log_path is not None and target.resolve() == log_path.resolve()
    if is_current_log or (target.is_file() and _read_version(target) is not None):
        raise InputError(f"{target} is a judge log; choose another name for the output.")


def _is_empty(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def _encode_line(record: dict[str, Any]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _read_version(path: Path) -> object:
    """Return the format version in the header of `path`, or None if it is not a judge log."""
    with path.open("rb") as file:
        try:
            header = json.loads(file.readline(1000))
            return header["version"] if header["format"] == FORMAT else None
        except ValueError, TypeError, KeyError:
            return None


def _validate_header(path: Path) -> None:
    if _is_empty(path) or (version := _read_version(path)) == VERSION:
        return
    if version is None:
        raise InputError(f"{path} is not a judge log, and was not modified. Name another file.")
    raise InputError(
        f"{path} is a judge log of version {version}, and this capaudit reads version {VERSION}."
        " Upgrade capaudit; the log was not modified."
    )
