"""Flags that several commands share."""

import os
from typing import Annotated

import typer

from drayman.app import App

Target = Annotated[
    str,
    typer.Argument(
        metavar="MODULE:APP", help="The app, imported from this folder. For example jobs:app."
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="The server. Default: REDIS_URL."),
]
Namespace = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The prefix of every key. Default: DRAYMAN_NAMESPACE."),
]
Queues = Annotated[
    list[str] | None,
    typer.Option(
        "--queue",
        "-q",
        metavar="NAME",
        help="A queue to serve. Repeat it for more. Default: every queue of the app's tasks.",
    ),
]
Concurrency = Annotated[
    int | None,
    typer.Option(
        "--concurrency",
        "-c",
        metavar="N",
        help="Jobs at once in each process. Default: QUEUE_DEFAULT_CONCURRENCY, or 1.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def export_connection(url: str | None, namespace: str | None) -> None:
    """Check the flags, and let them reach any App that the user's code makes for itself."""
    App(url, namespace=namespace)
    given = {"REDIS_URL": url, "DRAYMAN_NAMESPACE": namespace}
    os.environ.update({name: value for name, value in given.items() if value is not None})
