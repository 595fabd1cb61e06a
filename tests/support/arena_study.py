"""Build small arena studies on disk. A caption's last word is its model's index."""

from unittest.mock import patch

import pandas as pd
from click.testing import CliRunner
from PIL import Image

from capaudit.arena.database import open_database
from capaudit.arena.importer import import_captions, read_arena_captions
from capaudit.arena.matchmaking import Matchmaker
from capaudit.arena.voting import Vote, VotingService
from capaudit.cli import main
from capaudit.stats.sampling import SAMPLERS

MODELS = ("Zephyr-9", "Quokka-XL", "Nimbus-2")
CORRECTION = ("scene0", MODELS[0], "Corrected by number 0")


def make_caption_rows(models=MODELS, images=range(4)):
    return [
        (f"scene{image}", model, f"Scene {image} as told by number {index}")
        for image in images
        for index, model in enumerate(models)
    ]


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (64, 48), "teal").save(path)


def write_study(directory, rows, name="captions.csv"):
    frame = pd.DataFrame(rows, columns=["image", "model", "caption"])
    for image in frame["image"].unique():
        write_image(directory / "images" / f"{image}.png")
    frame.to_csv(directory / name, index=False)
    return directory / name


def add_captions(db, directory, rows, name="captions.csv"):
    path, images = write_study(directory, rows, name), directory / "images"
    return import_captions(db, read_arena_captions(path), path, images)


def open_study(directory, rows, sampler="doubt", second_share=0.0):
    db = open_database(directory / "arena.db", create=True)
    db.execute("PRAGMA synchronous = OFF")
    add_captions(db, directory, rows)
    return db, VotingService(db, Matchmaker(SAMPLERS[sampler], second_share, seed=0))


def choose_lower_number(battle):
    return "left" if int(battle.left.split()[-1]) < int(battle.right.split()[-1]) else "right"


def cast_votes(voting, voter, count, choose=choose_lower_number):
    """Cast up to `count` votes, and return the battles that they were cast on."""
    battles, state = [], voting.get_state(voter)
    while len(battles) < count and (battle := state.battle):
        is_stored, state = voting.cast_vote(voter, Vote(battle.id, battle.turn, choose(battle)))
        assert is_stored
        battles.append(battle)
    return battles


def get_active_texts(db):
    return {text for (text,) in db.execute("SELECT text FROM captions WHERE NOT replaced")}


def dump_database(db):
    return list(db.iterdump())


def run_cli(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def run_arena(*arguments, code=0):
    """Run `capaudit arena`, check its exit code, and return its standard error on one line."""
    result = run_cli("arena", *arguments)
    assert result.exit_code == code, result.output
    return " ".join(result.stderr.split())


def run_serve(captions="captions.csv", *options, code=0):
    """Run `capaudit arena serve` up to the point where it would wait for requests."""
    with patch("capaudit.arena.server.run_server"):
        return run_arena(
            "serve", captions, "--images", "images", "--port", "0", *options, code=code
        )
