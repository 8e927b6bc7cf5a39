"""Keeps worker processes' leases and registrations alive, and does their queues' chores.

It runs where no handler can hold it up: in the supervisor, or else in a thread of its own.
"""

import asyncio
import contextlib
import itertools
import random
import socket
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from drayman.app import App
from drayman.errors import DraymanError, Unavailable
from drayman.model.claim import Outcome, Recovered
from drayman.store.ops import claims, outbox, queues, registry
from drayman.store.protocol import Refused, try_once
from drayman.worker.background import Background, wait_or_pass
from drayman.worker.config import WorkerConfig
from drayman.worker.logs import OutageLog
from drayman.worker.scheduler import Scheduler
from drayman.worker.source import Relay

# Queues with no worker of their own get a visit from some keeper, one per this many heartbeats.
_VISIT_EVERY = 12


class Member(NamedTuple):
    """A worker process whose leases are to be renewed."""

    id: str
    pid: int
    running: int
    # On the monotonic clock.
    started: float


async def check_server(app: App, config: WorkerConfig) -> None:
    """Fail at the start on what waiting cannot mend. A server that is away is waited for."""
    try:
        for queue in config.queues:
            await app._store.arun(queues.read_meta(queue), None if config.burst else try_once)
    except Unavailable as error:
        if config.burst or isinstance(error, Refused):
            raise
    if config.burst and config.runs_scheduler:
        await Scheduler(app, config, OutageLog()).fire_due_once()


class Keeper:
    def __init__(
        self,
        app: App,
        config: WorkerConfig,
        members: Callable[[], Sequence[Member]],
        on_released: Callable[[str, list[Recovered], Outcome], object],
    ) -> None:
        self._app = app
        self._store = app._store
        self._config = config
        self._members = members
        self._on_released = on_released
        self._outage = OutageLog()
        self._background = Background()
        self._registering = asyncio.Lock()
        self.members_changed = asyncio.Event()

    def start(self) -> None:
        for queue in self._config.queues:
            relay = Relay(self._store, queue, self._outage)
            self._background.keep_running("relays results", relay.run)
            self._background.keep_running("renews leases", partial(self._keep, queue, relay))
        self._background.keep_running("registers workers", self._register)
        self._background.keep_running("tidies other queues", self._visit_others)
        if self._config.runs_scheduler and not self._config.burst:
            Scheduler(self._app, self._config, self._outage).start(self._background)

    async def stop(self) -> None:
        await self._background.finish()

    async def release(
        self, worker_id: str, rest: Outcome, known: Sequence[tuple[str, Outcome]] = ()
    ) -> None:
        """Free the jobs of a process that has ended, and take it off the list of workers."""
        for queue in self._config.queues:
            own = [outcome for source, outcome in known if source == queue]
            steps = claims.release(queue, worker_id, own, rest)
            self._on_released(queue, await self._store.arun(steps, self._outage), rest)
        # In turn with the reports, or one that is under way could list the process again.
        async with self._registering:
            await self._store.arun(registry.report((), 0, [worker_id]), self._outage)
        # It may have been the last worker, with news of its last jobs still to be passed on.
        await self._store.arun(outbox.relay_if_possible(self._config.queues))

    async def _keep(self, queue: str, relay: Relay) -> None:
        heartbeat, lease = self._config.heartbeat, self._config.lease
        was_cut_off = False
        while True:
            workers = [member.id for member in self._members()]
            # One that has seen the outage knows that the others were cut off too.
            steps = claims.keep(
                queue, workers, lease, heartbeat, lease if was_cut_off else heartbeat
            )
            began = time.monotonic()
            try:
                upkeep = await self._store.arun(steps, try_once)
            except DraymanError as error:
                self._outage(error)
                was_cut_off = True
                await asyncio.sleep(min(0.25, heartbeat / 2))
                continue
            if was_cut_off:
                self._outage(None)
            was_cut_off = False
            if upkeep.recovered:
                self._on_released(queue, upkeep.recovered, claims.LEASE_LOST)
            if upkeep.has_news:
                relay.needed.set()
            next_beat = began + heartbeat - time.monotonic()
            await asyncio.sleep(next_beat if upkeep.wait is None else min(next_beat, upkeep.wait))

    async def _register(self) -> None:
        config, host, tasks = self._config, socket.gethostname(), tuple(self._app._tasks)
        while True:
            async with self._registering:
                present = [
                    registry.Presence(
                        member.id,
                        host,
                        member.pid,
                        config.queues,
                        tasks,
                        config.concurrency,
                        member.running,
                        time.monotonic() - member.started,
                    )
                    for member in self._members()
                ]
                # The renewals report an outage, and the next heartbeat tries again.
                with contextlib.suppress(DraymanError):
                    await self._store.arun(registry.report(present, config.lease), try_once)
            await wait_or_pass(self.members_changed, config.heartbeat)

    async def _visit_others(self) -> None:
        for turn in itertools.count(random.randrange(2**16)):
            await asyncio.sleep(_VISIT_EVERY * self._config.heartbeat)
            with contextlib.suppress(DraymanError):
                names = await self._store.arun(registry.list_queues())
                if others := [name for name in names if name not in self._config.queues]:
                    queue = others[turn % len(others)]
                    if await self._store.arun(claims.tidy(queue)):
                        await self._store.arun(outbox.relay([queue]))
