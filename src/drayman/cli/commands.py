"""The commands. Each imports what is slow to load only when it runs."""

import io
import itertools
import re
import sys
from typing import Annotated

import typer

from drayman.cli.add import add
from drayman.cli.demo import demo
from drayman.cli.dev import dev
from drayman.cli.failures import errors_as_one_line
from drayman.cli.status import status
from drayman.cli.worker import worker
from drayman.errors import InvalidOption

cli = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, dev, worker, status, add):
    cli.command()(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"drayman {version('drayman')}")
        raise typer.Exit


@cli.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Background jobs on Redis and Valkey."""


def _refuse_stray_url(arguments: list[str]) -> None:
    # A usage error would repeat the argument, password and all.
    for before, argument in itertools.pairwise(["", *arguments]):
        if before != "--url" and re.match(r"(rediss?|unix|valkeys?)(\+\w+)?://", argument):
            raise InvalidOption("a server's URL goes after --url, or in REDIS_URL.")


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A job is not to look lost because the terminal's encoding lacks a letter of its name.
        sys.stdout.reconfigure(errors="backslashreplace")
    with errors_as_one_line():
        _refuse_stray_url(sys.argv[1:])
        cli(prog_name="drayman")
