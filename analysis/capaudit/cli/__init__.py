"""The command line. Commands import what they need when they run, so that help is instant."""

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from capaudit.errors import InputError

MODULE_BY_COMMAND = {
    **dict.fromkeys(("score", "compare", "explain"), "captions"),
    **dict.fromkeys(("rank", "audit", "benchmark"), "judgments"),
    **{name: name for name in ("judge", "auto", "arena")},
    **dict.fromkeys(("fetch", "claims", "verify", "simulate", "init", "stage"), "project"),
}


class BadInputError(click.ClickException):
    exit_code = 2


class LazyCommandGroup(click.Group):
    """Loads only the command that runs, and prints its errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULE_BY_COMMAND)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULE_BY_COMMAND:
            return None
        module = import_module(f"capaudit.cli.{MODULE_BY_COMMAND[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise BadInputError(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            prefix = f"{error.filename}: " if error.filename else ""
            raise BadInputError(f"{prefix}{error.strerror or error}") from error


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="capaudit")
def main() -> None:
    """Which image-caption metric can be trusted, and whom does it favour?"""
    # Collecting garbage while pandas loads, and again at exit, is a fifth of a short run.
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        # A name that the terminal cannot show must not raise an encoding error.
        sys.stdout.reconfigure(errors="backslashreplace")
