"""`drayman status`."""

from dataclasses import asdict
from typing import Annotated

import typer

from drayman.app import App
from drayman.cli import flags
from drayman.cli.terminal import duration, plain, print_json, print_table
from drayman.errors import InvalidOption
from drayman.model.checks import suggest
from drayman.model.info import Metrics, WorkerInfo

_COUNTS = ("waiting", "delayed", "blocked", "active", "completed", "failed", "cancelled")


def status(
    queues: Annotated[
        list[str] | None, typer.Argument(metavar="QUEUE", help="Default: every queue.")
    ] = None,
    as_json: flags.AsJson = False,
    url: flags.Url = None,
    namespace: flags.Namespace = None,
) -> None:
    """Show the queues' counts and run times, and the workers that serve them."""
    app = App(url, namespace=namespace)
    workers = app.workers()
    # A queue that has a worker, and no job yet, is worth a row too.
    known = {queue.name for queue in app.queues()}.union(*(worker.queues for worker in workers))
    for name in queues or ():
        if app.queue(name).name not in known:
            hint = suggest(name, known) if known else "The namespace has none yet."
            raise InvalidOption(f"there is no queue {name!r}. {hint}")
    metrics = {name: app.queue(name).metrics() for name in queues or sorted(known)}
    workers = [worker for worker in workers if metrics.keys() & worker.queues]
    server, namespace = app._store.address.shown, app._store.keys.namespace
    if as_json:
        print_json(
            {
                "server": server,
                "namespace": namespace,
                "queues": [{"name": name, **asdict(each)} for name, each in metrics.items()],
                "workers": [asdict(worker) for worker in workers],
            }
        )
        return
    print(plain(f"Namespace {namespace} on {server}"))
    if not metrics:
        print("There are no queues yet.")
        return
    print_counts(metrics)
    _print_times(metrics)
    _print_workers(workers)


def print_counts(metrics: dict[str, Metrics]) -> None:
    rows = (
        [f"{name} (paused)" if each.paused else name, *(getattr(each, state) for state in _COUNTS)]
        for name, each in metrics.items()
    )
    print_table("Jobs", ["queue", *_COUNTS], rows)


def _print_times(metrics: dict[str, Metrics]) -> None:
    rows = (
        [name, *map(duration, (each.p50, each.p95, each.p99, each.oldest_waiting))]
        for name, each in metrics.items()
    )
    title = "Run times in the last hour"
    print_table(title, ["queue", "p50", "p95", "p99", "oldest waiting"], rows)


def _print_workers(workers: list[WorkerInfo]) -> None:
    if not workers:
        print("\nNo worker is running. Start one with `drayman worker MODULE:APP`.")
        return
    rows: list[list[str | int]] = [
        [
            worker.host,
            worker.pid,
            ", ".join(worker.queues),
            f"{worker.running} of {worker.concurrency}",
            f"{worker.started_at.astimezone():%Y-%m-%d %H:%M:%S}",
        ]
        for worker in workers
    ]
    print_table("Workers", ["host", "pid", "queues", "running", "started"], rows)
