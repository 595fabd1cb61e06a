"""METEOR's five million paraphrases, built once into a file that is then memory-mapped."""

import io
import logging
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from capaudit.filesystem import get_cache_directory
from capaudit.metrics.classic.encoding import (
    EMPTY_KEY,
    NEWLINE,
    Hashes,
    extend_hash,
    find_slot,
    hash_word,
)
from capaudit.metrics.classic.meteor.resources import get_data_path
from capaudit.metrics.compiled import Kernel

# The name changes with the layout or the hash function, so that no version reads another's file.
_FILENAME = "paraphrases-1.bin"
_SLOT_COUNT = 1 << 22
_ENTRY_COUNT = 5_274_084
_LAYOUT = np.dtype(
    [
        ("keys", "<u8", _SLOT_COUNT),
        ("spans", "<i4", (_SLOT_COUNT, 2)),
        ("targets", "<i4", _ENTRY_COUNT),
    ]
)
# `_compute_checksum` of the file that pycocoevalcap 1.2's paraphrases give.
_CHECKSUM = 0x561A2A3C
_CHECKSUM_BLOCK_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 23
_LOAD_LOCK = Lock()


class ParaphraseTable(NamedTuple):
    """A hash table of phrases and all their prefixes. A phrase's id is its slot.

    Attributes:
        keys: The hash in each slot.
        spans: For each slot, the start and end of its paraphrases in `targets`.
        targets: Slots, in the order of METEOR's file.
    """

    keys: Hashes
    spans: NDArray[np.int32]
    targets: NDArray[np.int32]


def load_table() -> ParaphraseTable:
    """Load the table from the user's cache, building it first if it is missing or corrupt."""
    with _LOAD_LOCK:
        return _load_table()


@cache
def _load_table() -> ParaphraseTable:
    try:
        path = get_cache_directory("meteor") / _FILENAME
        if not _is_intact(path):
            _write_table(path)
        record = np.memmap(path, dtype=_LAYOUT, mode="r").view(np.ndarray)
    except OSError as error:
        logging.getLogger(__name__).warning(
            "METEOR's paraphrases are rebuilt on each run (%s). Set CAPAUDIT_CACHE to a "
            "writable directory.",
            error,
        )
        record = _build_table()
        record.flags.writeable = False
    return ParaphraseTable(*(record[field][0] for field in ParaphraseTable._fields))


def _is_intact(path: Path) -> bool:
    has_size = path.is_file() and path.stat().st_size == _LAYOUT.itemsize
    return has_size and _compute_checksum(path) == _CHECKSUM


def _compute_checksum(path: Path) -> int:
    """Compute the CRC of the sums of the file's blocks, which is faster than that of its bytes."""
    block = np.empty(_CHECKSUM_BLOCK_BYTES // 8, dtype="<u8")
    checksum = 0
    with path.open("rb", buffering=0) as stream:
        while byte_count := stream.readinto(block.data):
            total = int(block[: byte_count // 8].sum())
            checksum = zlib.crc32(total.to_bytes(8), checksum)
    return checksum


def _write_table(path: Path) -> None:
    """Build the table at `path` under a file lock, overwriting a killed process's partial file."""
    from filelock import FileLock

    with FileLock(path.with_suffix(".lock")):
        if _is_intact(path):
            return
        temporary_path = path.with_suffix(".partial")
        with temporary_path.open("wb") as stream:
            stream.write(_build_table().view(np.uint8).data)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)


def _build_table() -> NDArray[np.void]:
    record = np.zeros(1, dtype=_LAYOUT)
    table = ParaphraseTable(*(record[field][0] for field in ParaphraseTable._fields))
    line_count = 0
    # Arrow decompresses a block without the GIL, which Numba's compiler holds.
    decompressed = pa.input_stream(get_data_path("data/paraphrase-en.gz"), compression="gzip")
    with io.BufferedReader(decompressed) as stream, ThreadPoolExecutor(1) as reader:

        def read_block() -> bytes:
            return stream.read(_BLOCK_BYTES) + stream.readline()

        next_block = reader.submit(read_block)
        while block := next_block.result():
            next_block = reader.submit(read_block)
            line_count = _add_lines.call_compiled(
                np.frombuffer(block, dtype=np.uint8), line_count, table
            )
    return record


@Kernel
def _add_lines(data: NDArray[np.uint8], line: int, table: ParaphraseTable) -> int:
    """Add the lines of `data` to `table`, and return the next `line` number.

    An entry has three lines: probability, source and target. A source's entries are adjacent.
    """
    offset = 0
    while offset < len(data):
        entry, field = line // 3, line % 3
        line += 1
        if field == 0:
            while data[offset] != NEWLINE:
                offset += 1
            offset += 1
            continue
        phrase, slot, has_next_word = EMPTY_KEY, EMPTY_KEY, True
        while has_next_word:
            word, end = hash_word(data, offset)
            phrase = extend_hash(phrase, word)
            slot = find_slot(table.keys, _SLOT_COUNT, phrase)
            table.keys[slot] = phrase
            offset, has_next_word = end + 1, data[end] != NEWLINE
        if field == 1:
            if table.spans[slot, 1] == 0:
                table.spans[slot, 0] = entry
            table.spans[slot, 1] = entry + 1
        else:
            table.targets[entry] = slot
    return line
