from typing import Annotated

import typer

from drayman.worker.config import DEFAULT_DRAIN_TIMEOUT, make_config
from drayman.worker.loader import load_app
from drayman.worker.supervisor import supervise


def worker(
    target: Annotated[str, typer.Argument(metavar="MODULE:APP")],
    queue: Annotated[list[str] | None, typer.Option("--queue", "-q")] = None,
    concurrency: Annotated[int | None, typer.Option("--concurrency", "-c")] = None,
    processes: Annotated[int, typer.Option(min=1)] = 1,
    drain_timeout: float = DEFAULT_DRAIN_TIMEOUT,
    burst: Annotated[bool, typer.Option("--burst")] = False,
    rate_limit: str | None = None,
    max_jobs: Annotated[int | None, typer.Option(min=1)] = None,
    max_memory: Annotated[int | None, typer.Option(min=1, metavar="MIB")] = None,
    log_level: str = "info",
    log_format: str = "auto",
) -> None:
    """Run an app's jobs."""
    app = load_app(target)
    config = make_config(
        app,
        queue or None,
        concurrency,
        rate_limit,
        drain_timeout,
        burst=burst,
        max_jobs=max_jobs,
        max_memory=max_memory and max_memory << 20,
        log_level=log_level,
        log_format=log_format,
    )
    raise typer.Exit(supervise(app, target, config, processes))
