"""Feeding the demo's worker, and waiting for it."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from drayman.cli.demo import shop
from drayman.cli.demo.report import print_report
from drayman.cli.worker_process import WorkerOrders, WorkerProcess
from drayman.errors import DraymanError
from drayman.managed_server import ManagedServer
from drayman.settings import Settings

_ROUND_EVERY = 5.0
_ROUND_PATIENCE = 90.0
_KEPT = 1000


class _Interrupted(Exception):
    pass


class _Show:
    def __init__(self, server: ManagedServer, worker: WorkerProcess) -> None:
        self._server = server
        self._worker = worker
        self._stopping = worker.stop_on_signal()

    async def _wait(
        self, seconds: float, done: Callable[[], Awaitable[bool]] | None = None
    ) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._stopping.is_set():
                raise _Interrupted
            self._server.check()
            if self._worker.has_ended:
                raise DraymanError("the demo's worker has stopped. Its log above says why.")
            if done and await done():
                return True
            await asyncio.sleep(0.1)
        return False

    async def once(self) -> None:
        await shop.app.aenqueue_many(shop.one_round(0))
        await self._worker.start()
        if not await self._wait(_ROUND_PATIENCE, _is_round_over):
            raise DraymanError(f"the demo's jobs did not end within {_ROUND_PATIENCE:g} s.")

    async def for_ever(self) -> None:
        await self._worker.start()
        for number in itertools.count():
            await shop.app.aenqueue_many(shop.one_round(number))
            await self._wait(_ROUND_EVERY)
            for queue in await shop.app.aqueues():
                await queue.acleanup(max_count=_KEPT)


async def _is_round_over() -> bool:
    metrics = {queue.name: await queue.ametrics() for queue in await shop.app.aqueues()}
    scheduled = metrics.pop(shop.check_stock.queue, None)
    unended = sum(m.waiting + m.delayed + m.blocked + m.active for m in metrics.values())
    return bool(scheduled and scheduled.completed) and not unended


async def run_show(server: ManagedServer, once: bool) -> None:
    shop.app._connect_to(server.url)
    orders = WorkerOrders(
        target=f"{shop.__name__}:app",
        url=server.url,
        concurrency=4,
        log_level="info" if once else "debug",
        log_format="text",
        environment={"DISABLE_SCHEDULER": "false"},
    )
    worker = WorkerProcess(orders)
    show = _Show(server, worker)
    print(f"Running a sample shop's jobs on {shop.app._store.address.shown}.")
    if not once:
        unset = ", with REDIS_URL unset" if Settings().given_url else ""
        print(f"Try `drayman status` in this folder from another terminal{unset}.")
        print("Ctrl-C ends the demo.")
    print("The bank is flaky and the webhook is down, on purpose.\n", flush=True)
    is_cut_short = False
    try:
        await (show.once() if once else show.for_ever())
    except _Interrupted:
        is_cut_short = once
    finally:
        await worker.stop()
    print_report(shop.app)
    if is_cut_short:
        raise DraymanError("the demo was stopped before its jobs had ended.")
