"""Create, validate and open the arena's SQLite database."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from capaudit.errors import InputError

APPLICATION_ID = int.from_bytes(b"CapA")
FORMAT_VERSION = 1
ROLES = ("voter", "organiser")
BUSY_TIMEOUT_SECONDS = 60


def generate_token() -> str:
    """Return 128 random bits in hexadecimal, which mail and chat programs do not alter."""
    return secrets.token_hex(16)


def open_database(path: Path, *, create: bool = False) -> sqlite3.Connection:
    """Connect to the arena at `path`. Raise for any other file, without writing to it."""
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)  # It holds the secret links.
    is_empty = path.is_file() and _is_empty_database(path)
    if not path.is_file() or (is_empty and not create):
        raise _make_missing_error(path)
    db = sqlite3.connect(
        path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    db.row_factory = sqlite3.Row
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = FULL")  # A vote is on disk before it is acknowledged.
    db.execute("PRAGMA foreign_keys = ON")
    if is_empty:
        _create_tables(db)
    if not create and not db.execute("SELECT 1 FROM inputs").fetchone():
        db.close()  # The first import failed, so there is no study.
        raise _make_missing_error(path)
    return db


@contextmanager
def open_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Run the block in a write transaction, which is rolled back on an exception."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def get_setting(db: sqlite3.Connection, name: str) -> str:
    """Return the setting `name`, or an empty string if it is not set.

    The names are `images` (the directory), each of `ROLES` (its secret), `left_out` (voters) and
    `revision` (which changes with the active captions).
    """
    row = db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return str(row[0]) if row else ""


def store_setting(db: sqlite3.Connection, name: str, value: str) -> None:
    db.execute("REPLACE INTO settings VALUES (?, ?)", (name, value))


def _make_missing_error(path: Path) -> InputError:
    return InputError(
        f"{path}: there is no arena here. Name its file with --database, "
        "or start one with `capaudit arena serve`."
    )


def _is_empty_database(path: Path) -> bool:
    """Return True for an empty database and False for a supported arena; otherwise raise."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            application_id, version, table_count = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} cannot be read as an arena database: {error}.") from error
    if (application_id, version, table_count) == (0, 0, 0):
        return True
    if application_id != APPLICATION_ID:
        raise InputError(f"{path} is another program's database, not an arena.")
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this capaudit reads version "
            f"{FORMAT_VERSION}. Upgrade capaudit to open it."
        )
    return False


def _create_tables(db: sqlite3.Connection) -> None:
    schema = files("capaudit.arena").joinpath("schema.sql").read_text(encoding="utf-8")
    with db:
        # executescript commits an open transaction, so this one begins inside the script.
        db.executescript(f"BEGIN IMMEDIATE; {schema}")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        db.executemany(
            "INSERT INTO settings VALUES (?, ?)", [(role, generate_token()) for role in ROLES]
        )
