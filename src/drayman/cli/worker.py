"""`drayman worker`."""

from typing import Annotated

import typer

from drayman.cli import flags
from drayman.cli.failures import import_app
from drayman.errors import InvalidOption
from drayman.model.checks import check_choice, check_integer
from drayman.settings import Settings
from drayman.worker.config import DEFAULT_DRAIN_TIMEOUT, make_config
from drayman.worker.supervisor import supervise

_LOG_LEVELS = ("debug", "info", "warning", "error", "critical")
_LOG_FORMATS = ("auto", "text", "json")
_MOST_PROCESSES = 1024


def worker(
    target: flags.Target,
    queue: flags.Queues = None,
    concurrency: flags.Concurrency = None,
    processes: Annotated[int, typer.Option(metavar="N", help="Worker processes.")] = 1,
    drain_timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            help="How long running jobs get after SIGTERM or Ctrl-C, before they are handed back.",
        ),
    ] = DEFAULT_DRAIN_TIMEOUT,
    burst: Annotated[
        bool, typer.Option("--burst", help="Exit once nothing is waiting or active.")
    ] = False,
    rate_limit: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="The most starts in each process, such as 10/s."),
    ] = None,
    max_jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Replace a process after this many jobs.")
    ] = None,
    max_memory: Annotated[
        int | None, typer.Option(metavar="MIB", help="Replace a process that holds more than this.")
    ] = None,
    log_level: Annotated[
        str,
        typer.Option(metavar="LEVEL", help="debug (shows every job), info, warning or error."),
    ] = "info",
    log_format: Annotated[
        str,
        typer.Option(metavar="FORMAT", help="text, json, or auto: text on a terminal, else json."),
    ] = "auto",
    url: flags.Url = None,
    namespace: flags.Namespace = None,
) -> None:
    """Run an app's jobs, until SIGTERM or Ctrl-C."""
    check_integer("--processes", processes, 1, _MOST_PROCESSES)
    for flag, limit in (("--max-jobs", max_jobs), ("--max-memory", max_memory)):
        if limit is not None:
            check_integer(flag, limit, 1)
    log_level = check_choice("--log-level", log_level.lower(), _LOG_LEVELS)
    log_format = check_choice("--log-format", log_format.lower(), _LOG_FORMATS)
    if Settings().workers_disabled:
        raise InvalidOption("DISABLE_WORKERS is set, so this process may run no job. Unset it.")
    flags.export_connection(url, namespace)
    app = import_app(target)
    if url or namespace:
        app._connect_to(url, namespace)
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
