import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from capaudit.arena.database import get_setting, open_database
from capaudit.arena.export import read_votes
from capaudit.arena.matchmaking import Matchmaker
from capaudit.arena.voting import VotingService
from capaudit.errors import InputError
from capaudit.stats.sampling import SAMPLERS
from support.arena_study import (
    CORRECTION,
    cast_votes,
    get_active_texts,
    make_caption_rows,
    open_study,
    run_arena,
    run_cli,
    run_serve,
    write_study,
)

FORMAT_1_SCRIPT = Path(__file__).with_name("format_1_corrected.sql")


def test_format_1_moved_study_resumes_and_exports_unchanged(tmp_path):
    with closing(sqlite3.connect("arena.db")) as db:
        db.executescript(FORMAT_1_SCRIPT.read_text(encoding="utf-8"))
    write_study(tmp_path, make_caption_rows())
    shutil.copy(FORMAT_1_SCRIPT.with_suffix(".csv"), "votes.csv")
    db = open_database(Path("arena.db"))

    def read_contents():
        tables = ("captions", "voters", "votes", "tallies", "dealt")
        return [list(map(tuple, db.execute(f"SELECT * FROM {table}"))) for table in tables]

    before = read_contents()
    run_serve()
    assert (read_contents(), get_setting(db, "voter")) == (before, "voter-secret")
    assert CORRECTION[2] in get_active_texts(db)
    assert "votes.csv: 11." in run_arena("export", "--out", "votes.csv")
    assert Path("votes.csv").read_bytes() == FORMAT_1_SCRIPT.with_suffix(".csv").read_bytes()


def test_format_1_database_opens_and_accepts_votes():
    with closing(sqlite3.connect("old.db")) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text(encoding="utf-8"))
    db = open_database(Path("old.db"))
    assert read_votes(db)["winner"].tolist() == ["a", "b", "tie", "both_bad", "skip"]
    voting = VotingService(db, Matchmaker(SAMPLERS["doubt"], 0.1))
    assert voting.get_state(1).vote_count == 5
    cast_votes(voting, 1, 1)
    assert len(read_votes(db)) == 6


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE notes (text)", "another program's database"),
        (f"PRAGMA application_id = {0x43617041}; PRAGMA user_version = 2", "format version 2"),
        (None, "cannot be read as an arena"),
    ],
)
def test_open_database_newer_or_foreign_file_rejected_unchanged(script, message):
    path = Path("other #1?.db" if os.name == "posix" else "other #1.db")
    if script:
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)
    else:
        path.write_text("image,caption\n" * 50)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        open_database(path, create=True)
    assert path.read_bytes() == before
    assert list(Path().iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs Unix permissions")
def test_database_readable_only_by_owner(tmp_path):
    db, _ = open_study(tmp_path, make_caption_rows())
    assert get_setting(db, "voter") != get_setting(db, "organiser")
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("arena.db*")} == {0}


def test_damaged_database_exits_2(tmp_path):
    open_study(tmp_path, make_caption_rows())[0].execute("DROP TABLE votes")
    result = run_cli("arena", "export", "--out", "votes.csv")
    assert (result.exit_code, "database cannot be used" in result.stderr) == (2, True)
