"""The commands, and how their errors reach the user."""

import typer

from drayman.cli.worker import worker

cli = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
cli.command()(worker)


@cli.callback()
def _root() -> None:
    """Background jobs on Redis and Valkey."""
