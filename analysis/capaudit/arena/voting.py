"""Register voters, and cast and undo their votes. Nothing here returns a model's name."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from capaudit.arena.database import generate_token, get_setting, open_transaction, store_setting
from capaudit.arena.matchmaking import Matchmaker
from capaudit.arena.pool import IS_BATTLE_ACTIVE

# The left caption's share of the win. A skip says nothing about the models.
LEFT_SHARE = {"left": 1.0, "right": 0.0, "tie": 0.5, "both_bad": 0.5}
CHOICES = (*LEFT_SHARE, "skip")


@dataclass(frozen=True)
class Battle:
    """Two anonymous captions. `turn` increments with each undo."""

    id: str
    turn: int
    left: str
    right: str


@dataclass(frozen=True)
class Vote:
    battle: str
    turn: int
    choice: str


@dataclass(frozen=True)
class VoterState:
    """The response to a voter's browser. `battle` is None once none is left to vote on."""

    voter: str
    vote_count: int
    battle_count: int
    battle: Battle | None
    undoable: Vote | None


def format_voter_name(voter: int) -> str:
    return f"voter-{voter}"


def get_excluded_voters(db: sqlite3.Connection) -> set[str]:
    """Return the names of the voters whom the organiser has excluded."""
    return set(get_setting(db, "left_out").split())


def _to_vote(row: sqlite3.Row) -> Vote:
    return Vote(row["token"], row["turn"], row["choice"])


class VotingService:
    """Each method is one transaction, and may be called from any thread."""

    def __init__(self, db: sqlite3.Connection, matchmaker: Matchmaker) -> None:
        self._db = db
        self._matchmaker = matchmaker
        self._lock = threading.Lock()

    def add_voter(self) -> tuple[int, str]:
        """Return a new voter's id, and the token that identifies their browser."""
        token = generate_token()
        with self._lock_transaction():
            cursor = self._db.execute("INSERT INTO voters (token) VALUES (?)", (token,))
        return cursor.lastrowid or 0, token

    def find_voter(self, token: str) -> int | None:
        with self._lock:
            row = self._fetch_row("SELECT id FROM voters WHERE token = ?", token)
        return row["id"] if row else None

    def get_image_file(self, battle: str) -> str | None:
        """Return the image file of `battle`, relative to the image directory."""
        with self._lock:
            row = self._fetch_row(
                "SELECT file FROM battles JOIN images ON images.id = image WHERE token = ?", battle
            )
        return row["file"] if row else None

    def get_state(self, voter: int) -> VoterState:
        """Return the state of `voter`, assigning a battle if none is open."""
        with self._lock_transaction():
            return self._get_state(voter)

    def cast_vote(self, voter: int, vote: Vote) -> tuple[bool, VoterState]:
        """Store `vote` idempotently. Return whether it is stored and not undone, and the state."""
        with self._lock_transaction():
            battle = self._find_battle(voter, vote)
            if battle and battle["is_open"] and battle["turn"] == vote.turn:
                self._store_vote(battle, vote.choice)
            is_stored = battle and self._fetch_row(
                """SELECT 1 FROM votes
                WHERE battle = ? AND turn = ? AND choice = ? AND undone_at IS NULL""",
                battle["id"],
                vote.turn,
                vote.choice,
            )
            return bool(is_stored), self._get_state(voter)

    def undo_vote(self, voter: int, vote: Vote) -> tuple[bool, VoterState]:
        """Mark `vote` as undone, if it is the undoable vote of `voter`.

        Return whether it is undone with no vote cast since, so that a request can be retried.
        """
        with self._lock_transaction():
            battle = self._find_battle(voter, vote)
            if battle and vote == self._find_undoable_vote(voter):
                self._db.execute(
                    "UPDATE votes SET undone_at = ? WHERE battle = ? AND turn = ?",
                    (time.time(), battle["id"], vote.turn),
                )
                self._db.execute(
                    "UPDATE battles SET is_open = 1, turn = turn + 1 WHERE id = ?", (battle["id"],)
                )
                self._update_totals(battle, vote.choice, -1)
            last_vote = self._find_last_vote(voter)
            is_undone = (
                last_vote and last_vote["undone_at"] is not None and _to_vote(last_vote) == vote
            )
            return bool(is_undone), self._get_state(voter)

    def set_excluded(self, voter: str, is_excluded: bool) -> None:
        """Set whether the votes of `voter` are excluded from the overview and the export."""
        with self._lock_transaction():
            names = get_excluded_voters(self._db) - {voter}
            if is_excluded:
                names.add(voter)
            store_setting(self._db, "left_out", " ".join(sorted(names)))

    @contextmanager
    def _lock_transaction(self) -> Iterator[None]:
        with self._lock, open_transaction(self._db):
            yield

    def _fetch_row(self, query: str, *parameters: object) -> sqlite3.Row | None:
        row: sqlite3.Row | None = self._db.execute(query, parameters).fetchone()
        return row

    def _find_battle(self, voter: int, vote: Vote) -> sqlite3.Row | None:
        return self._fetch_row(
            "SELECT * FROM battles WHERE token = ? AND voter = ?", vote.battle, voter
        )

    def _find_last_vote(self, voter: int) -> sqlite3.Row | None:
        return self._fetch_row(
            f"""SELECT votes.*, token, {IS_BATTLE_ACTIVE} AS is_active
            FROM votes JOIN battles ON battles.id = battle
            WHERE votes.voter = ? ORDER BY votes.id DESC LIMIT 1""",
            voter,
        )

    def _find_undoable_vote(self, voter: int) -> Vote | None:
        """Return the last vote, unless its battle was withdrawn and so cannot be shown again."""
        last_vote = self._find_last_vote(voter)
        if last_vote and last_vote["undone_at"] is None and last_vote["is_active"]:
            return _to_vote(last_vote)
        return None

    def _store_vote(self, battle: sqlite3.Row, choice: str) -> None:
        now, start_time = time.time(), battle["dealt_at"]
        if last_vote := self._find_last_vote(battle["voter"]):
            # A corrected vote keeps the time that went into the first attempt.
            earlier_seconds = last_vote["seconds"] if last_vote["battle"] == battle["id"] else 0
            start_time = max(
                start_time, (last_vote["undone_at"] or last_vote["cast_at"]) - earlier_seconds
            )
        self._db.execute(
            """INSERT INTO votes (battle, turn, voter, choice, seconds, cast_at)
            VALUES (?, ?, ?, ?, ?, ?)""",
            (battle["id"], battle["turn"], battle["voter"], choice, max(now - start_time, 0), now),
        )
        self._db.execute("UPDATE battles SET is_open = 0 WHERE id = ?", (battle["id"],))
        self._update_totals(battle, choice, +1)

    def _update_totals(self, battle: sqlite3.Row, choice: str, sign: int) -> None:
        """Add a vote to the running totals, or subtract it if `sign` is -1."""
        self._db.execute(
            "UPDATE voters SET votes = votes + ? WHERE id = ?", (sign, battle["voter"])
        )
        if choice in LEFT_SHARE:
            low_share = LEFT_SHARE[choice] if battle["low_is_left"] else 1 - LEFT_SHARE[choice]
            self._db.execute(
                """INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT (low, high) DO UPDATE SET
                low_wins = low_wins + excluded.low_wins,
                high_wins = high_wins + excluded.high_wins""",
                (battle["low"], battle["high"], sign * low_share, sign * (1 - low_share)),
            )

    def _find_open_battle(self, voter: int) -> Battle | None:
        """Return the oldest open battle, so that an undone one precedes its successor."""
        row = self._fetch_row(
            f"""SELECT token, turn, low_is_left, low.text AS low_text, high.text AS high_text
            FROM battles JOIN captions AS low ON low.id = low_caption
            JOIN captions AS high ON high.id = high_caption
            WHERE voter = ? AND is_open AND {IS_BATTLE_ACTIVE} ORDER BY battles.id LIMIT 1""",
            voter,
        )
        if row is None:
            return None
        texts = (row["low_text"], row["high_text"])
        left, right = texts if row["low_is_left"] else reversed(texts)
        return Battle(row["token"], row["turn"], left, right)

    def _get_state(self, voter: int) -> VoterState:
        battle = self._find_open_battle(voter)
        if battle is None:
            self._matchmaker.assign_battle(self._db, voter)
            battle = self._find_open_battle(voter)
        cursor = self._db.execute("SELECT votes FROM voters WHERE id = ?", (voter,))
        return VoterState(
            voter=format_voter_name(voter),
            vote_count=cursor.fetchone()[0],
            battle_count=self._matchmaker.count_battles(self._db),
            battle=battle,
            undoable=self._find_undoable_vote(voter),
        )
