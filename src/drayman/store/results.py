"""Waiting for jobs to end. A notice says when to read; a slow re-read makes good a lost notice."""

import asyncio
import contextlib
import math
import time

from drayman.errors import DraymanError, Unavailable
from drayman.store.client import Store
from drayman.store.ops.jobs import Ending, watch
from drayman.store.protocol import Refused
from drayman.store.subscription import SUBSCRIBED, SyncSubscription, listen

REREAD_EVERY = 5.0


def _is_passing(error: Exception) -> bool:
    return isinstance(error, Unavailable) and not isinstance(error, Refused)


def wait_for_ending(store: Store, queue: str, job_id: str, timeout: float | None) -> Ending | None:
    """None means that time ran out. Once the wait has begun, an outage does not end it."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    ending = store.run(watch(queue, [job_id]))[job_id]
    if ending.is_final:
        return ending
    subscription = SyncSubscription(store.sync_driver, store.keys.channel(queue, "results"))
    with contextlib.closing(subscription):
        reread_at = time.monotonic() + REREAD_EVERY
        while (now := time.monotonic()) < deadline:
            message = subscription.receive(max(0.0, min(deadline, reread_at) - now))
            # Read again once subscribed, or a job that ended just before is never noticed.
            is_news = message and (message.content is SUBSCRIBED or job_id in message.content)
            if is_news or time.monotonic() >= reread_at:
                try:
                    ending = store.run(watch(queue, [job_id]))[job_id]
                except Unavailable as error:
                    if not _is_passing(error):
                        raise
                if ending.is_final:
                    return ending
                reread_at = time.monotonic() + REREAD_EVERY
    return None


async def await_ending(
    store: Store, queue: str, job_id: str, timeout: float | None
) -> Ending | None:
    waiters = store.shared_on_loop((_Waiters, queue), lambda: _Waiters(store, queue))
    return await waiters.wait(job_id, timeout)


class _Waiter:
    def __init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.first_read: asyncio.Future[None] = loop.create_future()
        self.ending: Ending | None = None
        self.error: Exception | None = None
        self.ended: asyncio.Future[None] = loop.create_future()

    def tell(self, ending: Ending | None, error: Exception | None) -> None:
        is_first = not self.first_read.done()
        if is_first:
            self.first_read.set_result(None)
        is_over = ending.is_final if ending else error and (is_first or not _is_passing(error))
        if is_over and not self.ended.done():
            self.ending, self.error = ending, error
            self.ended.set_result(None)


class _Waiters:
    """All of one event loop's waits on one queue share a subscription, and their reads."""

    def __init__(self, store: Store, queue: str) -> None:
        self._store = store
        self._queue = queue
        self._by_id: dict[str, list[_Waiter]] = {}
        self._to_read: set[str] = set()
        self._wake = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def wait(self, job_id: str, timeout: float | None) -> Ending | None:
        waiter, began = _Waiter(), time.monotonic()
        self._by_id.setdefault(job_id, []).append(waiter)
        self._read_soon([job_id])
        if not self._tasks or self._tasks[0].done():
            self._tasks = [asyncio.create_task(self._read()), asyncio.create_task(self._listen())]
        try:
            # Even with no time to wait, the job is looked at once.
            await waiter.first_read
            left = None if timeout is None else timeout - (time.monotonic() - began)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await waiter.ended
        finally:
            self._by_id[job_id].remove(waiter)
            if not self._by_id[job_id]:
                del self._by_id[job_id]
        if waiter.error:
            raise waiter.error
        return waiter.ending

    async def aclose(self) -> None:
        """Stop lingering. Waits that are under way go on."""
        if self._tasks and not self._by_id:
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    def _read_soon(self, ids: list[str]) -> None:
        if ids:
            self._to_read.update(ids)
            self._wake.set()

    async def _listen(self) -> None:
        channels = [self._store.keys.channel(self._queue, "results")]
        async with contextlib.aclosing(listen(self._store.async_driver(), channels)) as messages:
            async for _, content in messages:
                ids = self._by_id if content is SUBSCRIBED else content
                self._read_soon([job_id for job_id in ids if job_id in self._by_id])

    async def _read(self) -> None:
        """Lingers until a re-read finds no one waiting, so that waits in a row share the set-up."""
        tasks = self._tasks
        try:
            reread_at = time.monotonic() + REREAD_EVERY
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(reread_at - time.monotonic()):
                        await self._wake.wait()
                is_time = time.monotonic() >= reread_at
                if is_time and not self._by_id:
                    return
                if is_time:
                    self._to_read.update(self._by_id)
                await self._read_once()
                if is_time:
                    reread_at = time.monotonic() + REREAD_EVERY
        finally:
            for task in tasks:
                task.cancel()

    async def _read_once(self) -> None:
        self._wake.clear()
        # Taken now: one who starts to wait during the read must not be given its older answer.
        told = {job_id: list(self._by_id.get(job_id, ())) for job_id in self._to_read}
        self._to_read.clear()
        endings, failure = {}, None
        try:
            endings = await self._store.arun(watch(self._queue, list(told)))
        except DraymanError as error:
            failure = error
            # Those who came meanwhile share the failure: another read would double their deadline.
            told |= {job_id: list(self._by_id.get(job_id, ())) for job_id in self._to_read}
        for job_id, waiters in told.items():
            for waiter in waiters:
                waiter.tell(endings.get(job_id), failure)
