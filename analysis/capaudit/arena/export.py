"""Export the votes as a battles table."""

import hashlib
import sqlite3
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

import pandas as pd

from capaudit.arena.database import get_setting, open_database
from capaudit.arena.pool import get_model_names
from capaudit.arena.voting import format_voter_name, get_excluded_voters
from capaudit.errors import InputError
from capaudit.tables.rows import normalize_model_name
from capaudit.tables.table import format_values
from capaudit.tables.write import write_output

WINNER_BY_CHOICE = {"left": "a", "right": "b"}
WINNER_SYNONYMS = {
    "a": "left",
    "b": "right",
    "tie": "draw",
    "both_bad": "neither",
    "skip": "skipped",
}

VOTES_QUERY = """
SELECT images.name AS image, a.model AS model_a, b.model AS model_b,
    a.{caption_column} AS caption_a, b.{caption_column} AS caption_b, choice AS winner,
    votes.voter AS annotator, probability, seconds, cast_at, repeats IS NOT NULL AS second_voter,
    probability AS drawn_probability, open_pairs
FROM votes
JOIN battles ON battles.id = battle
JOIN images ON images.id = battles.image
JOIN captions AS a ON a.id = CASE WHEN low_is_left THEN low_caption ELSE high_caption END
JOIN captions AS b ON b.id = CASE WHEN low_is_left THEN high_caption ELSE low_caption END
WHERE undone_at IS NULL ORDER BY votes.id
"""


def read_votes(db: sqlite3.Connection, *, include_texts: bool = True) -> pd.DataFrame:
    """Return one row for each vote that is not undone, in order. Side `a` was shown first.

    Without `include_texts`, the caption columns hold ids, which take far less memory.
    """
    cursor = db.execute(VOTES_QUERY.format(caption_column="text" if include_texts else "id"))
    votes = pd.DataFrame(map(tuple, cursor), columns=[name for name, *_ in cursor.description])
    votes = votes.astype({"caption_a": "str", "caption_b": "str"})
    model_names = dict(enumerate(get_model_names(db)))
    # One of 3 pairs is likelier than one of 105, though neither was favoured. A common scale
    # keeps the weight of earlier votes when a model is added.
    scale = votes["open_pairs"] / votes["open_pairs"].max()
    return votes.assign(
        model_a=votes["model_a"].map(model_names),
        model_b=votes["model_b"].map(model_names),
        winner=votes["winner"].replace(WINNER_BY_CHOICE),
        annotator=votes["annotator"].map(format_voter_name),
        probability=votes["probability"] * scale,
        seconds=votes["seconds"].astype(float).round(2),
        cast_at=pd.to_datetime(votes["cast_at"], unit="s").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        second_voter=votes["second_voter"].astype(bool),
    )


def escape_winners(votes: pd.DataFrame) -> pd.DataFrame:
    """Return `votes` with `winner` labels that a reader cannot mistake for a model's name."""
    model_keys = {
        normalize_model_name(name) for side in "ab" for name in votes[f"model_{side}"].unique()
    }
    if model_keys.isdisjoint(WINNER_SYNONYMS):
        return votes
    labels = dict(WINNER_SYNONYMS)
    for winner in labels:
        # Readers ignore punctuation in a label, but not in a model's name.
        while labels[winner] in model_keys:
            labels[winner] += "_"
    return votes.assign(winner=votes["winner"].map(labels))


def export_votes(
    database: Path, output_path: Path, excluded_voters: Collection[str] = (), *, force: bool = False
) -> tuple[int, dict[str, int]]:
    """Write the votes, except those of `excluded_voters` and of voters the organiser excluded.

    Returns:
        The number of votes written, and the number excluded for each voter.
    """
    with closing(open_database(database)) as db:
        input_paths = [database, *(path for (path,) in db.execute("SELECT path FROM inputs"))]
        votes = read_votes(db)
        is_excluded = votes["annotator"].isin({*excluded_voters, *get_excluded_voters(db)})
        owner = f"arena {_compute_study_id(db)}"
    if unknown_voters := sorted(set(excluded_voters) - set(votes["annotator"])):
        raise InputError(f"{database} has no votes by {format_values(unknown_voters)}.")
    if is_excluded.all():
        raise InputError(f"{database} has no votes to export.")
    included_votes = escape_winners(votes[~is_excluded])
    write_output(
        included_votes, output_path, input_paths, force=force, owner=owner, allow_new_rows=True
    )
    return len(included_votes), votes.loc[is_excluded, "annotator"].value_counts().to_dict()


def _compute_study_id(db: sqlite3.Connection) -> str:
    """Hash the organiser's secret, which is unique to the study and never changes."""
    return hashlib.sha256(get_setting(db, "organiser").encode()).hexdigest()
