import json
import os
from pathlib import Path

import pandas as pd
import pytest

from capaudit.arena.export import read_votes
from capaudit.arena.overview import build_overview
from capaudit.arena.voting import CHOICES
from capaudit.tables.read import read_battles
from support.arena_study import (
    MODELS,
    add_captions,
    cast_votes,
    make_caption_rows,
    open_study,
    run_arena,
    run_cli,
    run_serve,
    write_study,
)


def test_read_votes_uniform_weights_equal_after_adding_models(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows(images=range(30)), "uniform")
    voter, _ = voting.add_voter()
    cast_votes(voting, voter, 10)
    add_captions(db, tmp_path, make_caption_rows([*MODELS, "fourth", "fifth"], range(30)))
    cast_votes(voting, voter, 10)
    battles = read_votes(db)
    assert battles["drawn_probability"].unique() == pytest.approx([1 / 3, 1 / 10])
    assert battles["probability"].to_numpy() == pytest.approx(1 / 10)


@pytest.mark.parametrize("name", ["votes.csv", "votes.jsonl", "votes.parquet"])
def test_export_round_trips(tmp_path, name):
    texts = ["=1+1", "NA", 'Two\nlines, "quoted"']
    rows = [(f"00{n}", model, t) for n in range(3) for model, t in zip(MODELS, texts, strict=True)]
    _, voting = open_study(tmp_path, rows)
    voter, _ = voting.add_voter()
    displayed = [cast_votes(voting, voter, 1, lambda battle, c=choice: c)[0] for choice in CHOICES]
    assert run_cli("arena", "export", "--out", name).exit_code == 0

    battles = read_battles(name).frame
    assert battles["winner"].tolist() == ["a", "b", "tie", "both_bad", "skip"]
    assert battles["caption_a"].tolist() == [battle.left for battle in displayed]
    assert battles["model_b"].tolist() == [
        MODELS[texts.index(battle.right)] for battle in displayed
    ]
    assert set(battles["image"]) <= {"000", "001", "002"}
    assert set(battles["annotator"]) == {"voter-1"}
    assert battles["probability"].between(0, 1, inclusive="right").all()


def test_export_readable_by_rank_and_audit(tmp_path):
    _, voting = open_study(tmp_path, make_caption_rows(images=range(12)), second_share=0.3)
    cast_votes(voting, voting.add_voter()[0], 30)
    cast_votes(voting, voting.add_voter()[0], 9, lambda battle: "left")
    exported = run_cli("arena", "export", "--out", "votes.csv", "--without", "voter-2")
    assert "votes.csv: 30. Excluded: 9 by voter-2." in exported.stderr
    ranked = json.loads(run_cli("rank", "votes.csv", "--json").stdout)
    assert [row["model"] for row in ranked["models"]] == list(MODELS)
    audited = json.loads(run_cli("audit", "votes.csv", "--metrics", "length", "--json").stdout)
    assert audited["rows"]["used"] == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "captions.csv"], "is an input"),
        (["--out", "same.csv"], "is an input"),
        (["--out", "arena.db-wal"], "must end in"),
        (["--out", "votes.csv", "--without", "voter-7"], "no votes by 'voter-7'"),
        (["--out", "votes.csv", "--without", "voter-1"], "no votes to export"),
        (["--out", "votes.csv", "--database", "typo.db"], "there is no arena here"),
    ],
)
def test_export_invalid_options_write_nothing(tmp_path, arguments, message):
    db, voting = open_study(tmp_path, make_caption_rows())
    cast_votes(voting, voting.add_voter()[0], 2)
    db.close()
    os.link("arena.db", "same.csv")

    def read_contents():
        files = (path for path in tmp_path.glob("*.*") if not path.match("*.db-*"))
        return {path: path.read_bytes() for path in files}

    before = read_contents()
    result = run_cli("arena", "export", *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert read_contents() == before


def test_export_foreign_or_edited_file_requires_force(tmp_path):
    _, voting = open_study(tmp_path, make_caption_rows())
    cast_votes(voting, voting.add_voter()[0], 2)
    Path("references.csv").write_text("image,reference\nscene0,A cat.\n")
    export = ("arena", "export", "--out", "references.csv")
    assert "--force" in run_cli(*export).stderr
    assert "A cat." in Path("references.csv").read_text()
    assert run_cli(*export, "--force").exit_code == run_cli(*export).exit_code == 0
    pd.read_csv("references.csv").assign(winner="tie").to_csv("references.csv", index=False)
    assert "--force" in run_cli(*export).stderr


def assert_ranking(db, expected_models, name="votes.csv"):
    """Check that the overview and `rank` on the export both give `expected_models`."""
    assert list(build_overview(db).ranking) == list(expected_models)
    run_arena("export", "--out", name)
    ranking = json.loads(run_cli("rank", name, "--json").stdout)
    assert [row["model"] for row in ranking["models"]] == list(expected_models)


@pytest.mark.parametrize("name", ["votes.csv", "votes.jsonl"])
@pytest.mark.parametrize(
    "models",
    [
        ("a", "b"),
        ("B", "A"),
        ("tie", "b", "skip"),
        ("right", "left"),
        ("b", "right", "left", "draw", "tie", "both_bad", "neither"),
        ("NA", "1", "1.0", "=x"),
    ],
)
def test_export_models_named_like_labels_rank_correctly(tmp_path, models, name):
    db, voting = open_study(tmp_path, make_caption_rows(models, range(6)), "uniform")
    cast_votes(voting, voting.add_voter()[0], 999)
    voter, _ = voting.add_voter()
    for choice in ("tie", "both_bad", "skip"):
        cast_votes(voting, voter, 1, lambda battle, choice=choice: choice)
    assert_ranking(db, models, name)
    assert read_battles(name).frame["winner"].tolist() == read_votes(db)["winner"].tolist()


def test_export_stored_names_differing_in_case_rank_separately(tmp_path):
    db, voting = open_study(tmp_path, make_caption_rows())
    cast_votes(voting, voting.add_voter()[0], 12)
    db.execute("UPDATE models SET name = 'zephyr-9' WHERE id = 2")
    assert_ranking(db, ["Zephyr-9", "Quokka-XL", "zephyr-9 (2)"])
    write_study(tmp_path, make_caption_rows(MODELS[:2]))
    assert "models 0," in run_serve()
    run_arena("withdraw", "--model", "zephyr-9 (2)")
    assert build_overview(db).withdrawn_models == {"zephyr-9 (2)"}


@pytest.mark.parametrize("name", ["votes.csv", "votes.jsonl", "votes.parquet"])
def test_export_other_study_requires_force(tmp_path, name):
    for study, vote_count, choice in [("first", 3, "tie"), ("second", 5, "left")]:
        _, voting = open_study(tmp_path / study, make_caption_rows())
        cast_votes(voting, voting.add_voter()[0], vote_count, lambda battle, choice=choice: choice)
    run_arena("export", "--database", "first/arena.db", "--out", name)
    first_export = Path(name).read_bytes()
    arguments = ("export", "--database", "second/arena.db", "--out", name)
    assert "--force" in run_arena(*arguments, code=2)
    assert Path(name).read_bytes() == first_export
    run_arena(*arguments, "--force")
    assert len(read_battles(name).frame) == 5


@pytest.mark.parametrize("name", ["votes.csv", "votes.parquet"])
def test_export_same_study_replaces_without_force(tmp_path, name):
    _, voting = open_study(tmp_path, make_caption_rows())
    first_voter, second_voter = voting.add_voter()[0], voting.add_voter()[0]

    def count_exported_votes(*options):
        run_arena("export", "--out", name, *options)
        return len(read_battles(name).frame)

    cast_votes(voting, first_voter, 3)
    assert count_exported_votes() == 3
    cast_votes(voting, second_voter, 4)
    assert count_exported_votes() == 7
    voting.undo_vote(first_voter, voting.get_state(first_voter).undoable)
    assert count_exported_votes() == 6
    assert count_exported_votes("--without", "voter-1") == 4
    assert count_exported_votes() == 6
