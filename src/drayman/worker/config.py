from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from drayman.app import App
from drayman.errors import InvalidOption
from drayman.model.checks import check_integer, check_name, show
from drayman.model.clock import Duration, seconds
from drayman.model.options import DEFAULT_QUEUE
from drayman.model.rate import Rate
from drayman.settings import Settings

DEFAULT_DRAIN_TIMEOUT = 25.0
LogFormat = Literal["auto", "text", "json"]


class WorkerConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a worker process is told. Durations are seconds."""

    queues: tuple[str, ...]
    concurrency: int
    rate: Rate | None
    drain_timeout: float
    heartbeat: float
    lease: float
    runs_scheduler: bool
    scheduler_poll: float | None
    burst: bool = False
    # A process that has passed one of these is replaced. The memory is in bytes.
    max_jobs: int | None = None
    max_memory: int | None = None
    log_level: str = "info"
    log_format: LogFormat = "auto"


def make_config(
    app: App,
    queues: Iterable[str] | None = None,
    concurrency: int | None = None,
    rate_limit: str | None = None,
    drain_timeout: Duration = DEFAULT_DRAIN_TIMEOUT,
    **rest: Any,
) -> WorkerConfig:
    settings = Settings()
    if queues is None:
        queues = sorted({task.queue for task in app._tasks.values()} | app._schedules.keys())
        queues = queues or [DEFAULT_QUEUE]
    names = [queues] if isinstance(queues, str) else queues
    if not isinstance(names, Iterable) or not (names := list(names)):
        raise InvalidOption(f"queues must be a list of at least one name, not {show(queues)}.")
    if concurrency is None:
        concurrency = settings.concurrency
    return WorkerConfig(
        queues=tuple(dict.fromkeys(check_name("queue name", name) for name in names)),
        concurrency=check_integer("concurrency", concurrency, 1, 100_000),
        rate=None if rate_limit is None else Rate.parse("rate_limit", rate_limit),
        drain_timeout=seconds("drain_timeout", drain_timeout),
        heartbeat=settings.heartbeat,
        lease=settings.lease,
        runs_scheduler=not settings.scheduler_disabled,
        scheduler_poll=settings.scheduler_poll,
        **rest,
    )
