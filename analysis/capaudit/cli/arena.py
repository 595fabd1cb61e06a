"""`capaudit arena`: collect human votes."""

from collections.abc import Mapping
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from capaudit.cli import options
from capaudit.cli.terminal import print_note
from capaudit.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from capaudit.arena.importer import ImportSummary

database_option = click.option(
    "--database",
    type=options.OUTPUT_FILE,
    default="arena.db",
    show_default=True,
    help="The file that holds the study, its votes and its links.",
)


class ArenaGroup(click.Group):
    """Reports a full disk, or a locked or damaged database, as an input error."""

    def invoke(self, ctx: click.Context) -> Any:
        import sqlite3

        try:
            return super().invoke(ctx)
        except sqlite3.DatabaseError as error:
            raise InputError(f"The arena's database cannot be used: {error}.") from error


@click.group(cls=ArenaGroup)
def arena() -> None:
    """Collect human votes on a small site of your own."""


@arena.command()
@click.argument("captions", type=options.FILE)
@options.columns
@options.encoding
@options.where
@click.option("--images", required=True, type=options.DIRECTORY, help="The directory of images.")
@database_option
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8421, show_default=True)
@click.option(
    "--sampler",
    type=click.Choice(["doubt", "paper", "uniform"]),
    default="doubt",
    show_default=True,
    help="How pairs of models are drawn.",
)
@click.option(
    "--second-share",
    type=click.FloatRange(0, 1),
    default=0.1,
    show_default=True,
    help="The share of battles that also go to a second voter.",
)
def serve(
    captions: Path,
    images: Path,
    database: Path,
    host: str,
    port: int,
    sampler: str,
    second_share: float,
    **read_options: Any,
) -> None:
    """Start a study on CAPTIONS (image, model, caption), or resume it."""
    if not (find_spec("flask") and find_spec("waitress")):
        raise UnavailableError(
            'The site needs the `arena` extra: in the project directory, run pip install ".[arena]"'
        )
    from capaudit.arena import server
    from capaudit.arena.database import open_database
    from capaudit.arena.importer import import_captions, read_arena_captions
    from capaudit.arena.matchmaking import Matchmaker
    from capaudit.stats.sampling import SAMPLERS

    def print_links(links: Mapping[str, str]) -> None:
        click.echo(f"Voters:    {links['voter']}\nOrganiser: {links['organiser']}")
        print_note("Keep the organiser's link to yourself. Ctrl+C stops; the links stay valid.")

    table = read_arena_captions(captions, **read_options)
    with server.bind_socket(host, port) as listener:
        with closing(open_database(database, create=True)) as db:
            _print_summary(import_captions(db, table, captions, images, resume=True), database)
        if not server.is_loopback(listener):
            print_note("This is plain HTTP: outside a trusted network, use an HTTPS reverse proxy.")
        matchmaker = Matchmaker(SAMPLERS[sampler], second_share)
        server.run_server(database, matchmaker, listener, print_links)


@arena.command()
@click.argument("captions", type=options.FILE)
@options.columns
@options.encoding
@options.where
@database_option
def add(captions: Path, database: Path, **read_options: Any) -> None:
    """Add or correct the captions in CAPTIONS, even while the study runs.

    New images go in the directory that `serve` was given.
    """
    from capaudit.arena.database import get_setting, open_database
    from capaudit.arena.importer import import_captions, read_arena_captions

    with closing(open_database(database)) as db:
        image_directory = Path(get_setting(db, "images"))
        table = read_arena_captions(captions, **read_options)
        _print_summary(import_captions(db, table, captions, image_directory), database)


@arena.command()
@click.option("--model", "models", multiple=True, metavar="NAME", help="Repeatable.")
@click.option("--image", "images", multiple=True, metavar="ID", help="Repeatable.")
@database_option
def withdraw(models: tuple[str, ...], images: tuple[str, ...], database: Path) -> None:
    """Remove models or images from new battles; with both, only those captions.

    Their votes are kept, and `add` restores them.
    """
    from capaudit.arena import pool
    from capaudit.arena.database import open_database

    if not (models or images):
        raise click.UsageError("Give --model, --image, or both.")
    with closing(open_database(database)) as db:
        count = pool.withdraw_captions(db, models, images)
    print_note(f"Captions withdrawn: {count:,}. Their votes are kept.")


@arena.command()
@database_option
@click.option(
    "--out",
    required=True,
    type=options.OUTPUT_FILE,
    help="The battles file: .csv, .tsv, .json, .jsonl or .parquet.",
)
@click.option("--without", multiple=True, metavar="VOTER", help="Leave out a voter, as voter-3.")
@options.force
def export(database: Path, out: Path, without: tuple[str, ...], force: bool) -> None:
    """Write the votes as a battles file, for `rank`, `audit` and the pipeline."""
    from capaudit.arena.export import export_votes

    vote_count, excluded_counts = export_votes(database, out, without, force=force)
    voters = ", ".join(f"{count:,} by {voter}" for voter, count in excluded_counts.items())
    print_note(f"Votes written to {out}: {vote_count:,}. Excluded: {voters or 'none'}.")


def _print_summary(summary: ImportSummary, database: Path) -> None:
    for note in summary.notes:
        print_note(note)
    print_note(
        f"New in {database}: models {summary.model_count:,}, images {summary.image_count:,}, "
        f"captions {summary.caption_count:,}. Captions replaced: {summary.replaced_count:,}, "
        f"restored: {summary.restored_count:,}."
    )
