"""A disk cache of what models compute for each text."""

import logging
import pickle
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from itertools import batched
from pathlib import Path
from typing import Any

from capaudit.filesystem import get_cache_directory
from capaudit.progress import progress

CHUNK_SIZE = 512
# The approximate size of one kind's entries, beyond which the oldest are evicted.
MAX_BYTES = 1 << 30
_LOCK_TIMEOUT_SECONDS = 60
_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, payload BLOB, checksum INTEGER)"
_EVICTION = "DELETE FROM entries WHERE rowid <= (SELECT max(rowid) FROM entries) - ?"
# SQLite reports these for an intact file, which must not be deleted.
_TRANSIENT_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL")


def get_or_compute[Value](
    kind: str, model: str, texts: Iterable[str], compute: Callable[[list[str]], Iterable[Value]]
) -> dict[str, Value]:
    """Return the value of each distinct text, from the cache or else from `compute`.

    An entry that fails its checksum is recomputed, and a corrupt database is rebuilt.

    Args:
        kind: The type of value, such as "embeddings". It names the directory and the progress bar.
        model: Everything besides the text that a value depends on.
        compute: Returns one value for each text. It is called on chunks of uncached texts, so an
            interrupted run keeps its finished chunks.
    """
    path = get_cache_directory(kind) / "cache.db"
    keys = {text: sha256(ascii((model, text)).encode()).digest() for text in texts}
    values = _read_entries(path, keys.values())
    uncached_texts = [text for text, key in keys.items() if key not in values]
    for start in progress(range(0, len(uncached_texts), CHUNK_SIZE), kind):
        chunk = uncached_texts[start : start + CHUNK_SIZE]
        entries = {keys[text]: value for text, value in zip(chunk, compute(chunk), strict=True)}
        values |= entries
        if not _write_entries(path, entries):
            # A corrupt file has been deleted, together with the entries that were read from it.
            _write_entries(path, values)
    return {text: values[key] for text, key in keys.items()}


def _read_entries(path: Path, keys: Iterable[bytes]) -> dict[bytes, Any]:
    """Read the intact entries among `keys`, or none if the database is corrupt."""
    entries = {}
    with _open_database(path) as database:
        database.execute(_SCHEMA)
        for chunk in batched(keys, CHUNK_SIZE, strict=False):
            placeholders = ",".join("?" * len(chunk))
            query = f"SELECT key, payload, checksum FROM entries WHERE key IN ({placeholders})"
            for key, payload, checksum in database.execute(query, chunk):
                is_binary = isinstance(key, bytes) and isinstance(payload, bytes)
                if is_binary and checksum == _compute_checksum(key, payload):
                    entries[key] = pickle.loads(payload)
        return entries
    return {}


def _write_entries(path: Path, entries: Mapping[bytes, Any]) -> bool:
    """Write `entries`, evict the oldest rows beyond `MAX_BYTES`, and return whether it worked."""
    payloads = {key: pickle.dumps(value) for key, value in entries.items()}
    rows = [(key, payload, _compute_checksum(key, payload)) for key, payload in payloads.items()]
    byte_count = sum(len(key) + len(payload) for key, payload in payloads.items())
    max_row_count = MAX_BYTES * len(rows) // byte_count
    with _open_database(path) as database:
        # The checksums detect a write that a power failure interrupted.
        database.execute("PRAGMA synchronous = OFF")
        database.execute(_SCHEMA)
        database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)
        database.execute(_EVICTION, (max_row_count,))
        database.commit()
        return True
    return False


def _compute_checksum(key: bytes, payload: bytes) -> int:
    return zlib.crc32(payload, zlib.crc32(key))


@contextmanager
def _open_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection. A database error ends the block, and deletes a corrupt file."""
    try:
        database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS)
    except sqlite3.OperationalError as error:
        raise OSError(
            f"Cannot open the cache {path} ({error}). Set CAPAUDIT_CACHE to a writable directory."
        ) from error
    try:
        with closing(database):
            yield database
    # SQLite's message quotes a corrupt schema, which may not be valid UTF-8.
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        logger = logging.getLogger(__name__)
        if getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT_ERRORS):
            logger.warning("Skipping the cache %s: %s.", path, error)
            return
        logger.warning("Rebuilding the cache %s: %s.", path, error)
        for suffix in ("", "-journal", "-wal", "-shm"):
            with suppress(OSError):
                path.with_name(path.name + suffix).unlink()
