"""Choose a voter's next battle, in time that does not depend on the number of votes."""

import sqlite3
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capaudit.arena.database import generate_token, get_setting
from capaudit.arena.pool import count_shared_images, get_caption_mask
from capaudit.stats.sampling import Sampler

MAX_IMAGE_CANDIDATES = 8

# Two ranges rather than `!=`, so that the index skips the voter's own battles.
AWAITING_SECOND_QUERY = " UNION ALL ".join(
    f"""SELECT * FROM battles AS first WHERE awaits_second AND voter {operator} :voter
        AND NOT EXISTS (SELECT 1 FROM battles WHERE low = first.low AND high = first.high
                        AND image = first.image AND voter = :voter)"""
    for operator in "><"
)


class Matchmaker:
    """Assigns battles inside the caller's transaction.

    No voter is assigned the same two models twice on one image.
    """

    def __init__(self, sampler: Sampler, second_share: float, seed: int | None = None) -> None:
        self._sampler = sampler
        self._second_share = second_share
        self._random = np.random.default_rng(seed)
        self._revision: str | None = None

    def count_battles(self, db: sqlite3.Connection) -> int:
        """Count the battles that can be assigned to one voter."""
        self._refresh_pool(db)
        return int(np.triu(self._shared_image_counts, 1).sum())

    def assign_battle(self, db: sqlite3.Connection, voter_id: int) -> None:
        """Open a battle for `voter_id`, unless all have been assigned to that voter."""
        battle = self._repeat_battle(db, voter_id) or self._draw_battle(db, voter_id)
        if battle is None:
            return
        battle |= {
            "token": generate_token(),
            "voter": voter_id,
            "low_is_left": int(self._random.integers(2)),
            "dealt_at": time.time(),
        }
        db.execute(
            """INSERT INTO battles (token, voter, image, low, high, low_caption, high_caption,
                low_is_left, probability, open_pairs, repeats, awaits_second, dealt_at)
            VALUES (:token, :voter, :image, :low, :high, :low_caption, :high_caption,
                :low_is_left, :probability, :open_pairs, :repeats, :awaits_second, :dealt_at)""",
            battle,
        )
        db.execute(
            """INSERT INTO dealt VALUES (:voter, :low, :high, 1)
            ON CONFLICT (voter, low, high) DO UPDATE SET battles = battles + 1""",
            battle,
        )

    def _repeat_battle(self, db: sqlite3.Connection, voter_id: int) -> dict[str, Any] | None:
        """Repeat another voter's battle. Repeats are random, so it keeps its probability."""
        original = db.execute(f"{AWAITING_SECOND_QUERY} LIMIT 1", {"voter": voter_id}).fetchone()
        if original is None:
            return None
        db.execute("UPDATE battles SET awaits_second = 0 WHERE id = ?", (original["id"],))
        return dict(original) | {"repeats": original["id"], "awaits_second": False}

    def _draw_battle(self, db: sqlite3.Connection, voter_id: int) -> dict[str, Any] | None:
        self._refresh_pool(db)
        assigned_counts = self._query_matrix(
            db, "SELECT low, high, battles, 0 FROM dealt WHERE voter = ?", voter_id
        )
        is_open = np.triu(assigned_counts < self._shared_image_counts, 1)
        if not is_open.any():
            return None
        wins = self._query_matrix(db, "SELECT low, high, low_wins, high_wins FROM tallies")
        probabilities = self._sampler.probabilities(wins, is_open)
        pair_index = int(self._random.choice(probabilities.size, p=probabilities.ravel()))
        low, high = divmod(pair_index, len(wins))
        image = self._choose_image(db, voter_id, low, high)
        return {
            "image": image,
            "low": low,
            "high": high,
            "low_caption": self._choose_caption(db, image, low),
            "high_caption": self._choose_caption(db, image, high),
            "probability": float(probabilities[low, high]),
            "open_pairs": int(is_open.sum()),
            "repeats": None,
            "awaits_second": self._random.random() < self._second_share,
        }

    def _refresh_pool(self, db: sqlite3.Connection) -> None:
        """Reload the caption mask if the pool's revision has changed."""
        if (revision := get_setting(db, "revision")) != self._revision:
            self._caption_mask = get_caption_mask(db)
            self._shared_image_counts = count_shared_images(self._caption_mask)
            self._revision = revision

    def _query_matrix(
        self, db: sqlite3.Connection, query: str, *parameters: int
    ) -> NDArray[np.float64]:
        """Build a (models, models) array from rows of: low, high, upper value, lower value."""
        rows = np.array([tuple(row) for row in db.execute(query, parameters)]).reshape(-1, 4)
        low, high = rows[:, :2].T.astype(int)
        matrix = np.zeros(self._shared_image_counts.shape)
        matrix[low, high], matrix[high, low] = rows[:, 2:].T
        return matrix

    def _choose_image(self, db: sqlite3.Connection, voter_id: int, low: int, high: int) -> int:
        """Sample images that are new to the voter, and return the least used for this pair."""
        shared_image_ids = np.flatnonzero(self._caption_mask[low] & self._caption_mask[high])
        battle_counts: dict[int, int] = {}
        for image in map(int, self._random.permutation(shared_image_ids)):
            battle_count, is_seen = db.execute(
                """SELECT count(*), max(voter = ?) FROM battles
                WHERE low = ? AND high = ? AND image = ?""",
                (voter_id, low, high, image),
            ).fetchone()
            if not is_seen:
                battle_counts[image] = battle_count
            if battle_count == 0 or len(battle_counts) == MAX_IMAGE_CANDIDATES:
                break
        return min(battle_counts, key=battle_counts.__getitem__)

    def _choose_caption(self, db: sqlite3.Connection, image: int, model: int) -> int:
        captions = db.execute(
            "SELECT id FROM captions WHERE image = ? AND model = ? AND NOT replaced", (image, model)
        ).fetchall()
        return int(captions[self._random.integers(len(captions))]["id"])
