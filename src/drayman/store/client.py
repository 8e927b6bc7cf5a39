"""One app's way to its server."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from typing import Any, TypeVar

from drayman.store.address import parse_address
from drayman.store.async_driver import AsyncDriver
from drayman.store.keys import Keys
from drayman.store.protocol import Protocol, Witness
from drayman.store.steps import Steps
from drayman.store.sync_driver import SyncDriver

T = TypeVar("T")


class _LoopState:
    def __init__(self, driver: AsyncDriver) -> None:
        self.driver = driver
        self.shared: dict[object, Any] = {}
        self.closer: AsyncGenerator[None, None] | None = None


class Store:
    def __init__(self, url: str, namespace: str, timeout: float) -> None:
        self.address = parse_address(url, timeout)
        self.keys = Keys(namespace, self.address.db)
        self.timeout = timeout
        self.sync_driver = SyncDriver(self.address)
        self._protocol = Protocol(self.address, self.keys, timeout)
        # By process too: a forked child must neither use nor close its parent's connections.
        self._loops: dict[tuple[int, asyncio.AbstractEventLoop], _LoopState] = {}

    def run(self, steps: Steps[T], witness: Witness | None = None) -> T:
        return self.sync_driver.run(self._protocol.converse(steps, witness))

    async def arun(self, steps: Steps[T], witness: Witness | None = None) -> T:
        return await self._loop_state().driver.run(self._protocol.converse(steps, witness))

    def async_driver(self) -> AsyncDriver:
        return self._loop_state().driver

    def shared_on_loop(self, name: object, make: Callable[[], T]) -> T:
        """The one object of this name for the running event loop. It may have an `aclose`."""
        shared = self._loop_state().shared
        if name not in shared:
            shared[name] = make()
        return shared[name]  # type: ignore[no-any-return]

    def _loop_state(self) -> _LoopState:
        place = os.getpid(), asyncio.get_running_loop()
        state = self._loops.get(place)
        if state is None:
            for old in [old for old in list(self._loops) if old[1].is_closed()]:
                self._loops.pop(old, None)
            state = self._loops[place] = _LoopState(AsyncDriver(self.address))
            # asyncio.run finishes every started async generator before it closes its loop.
            # That is the only hook there is for closing the loop's connections in time.
            state.closer = self._close_with_loop(place)
            next(state.closer.asend(None).__await__(), None)
        return state

    async def _close_with_loop(
        self, place: tuple[int, asyncio.AbstractEventLoop]
    ) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            if place[0] == os.getpid() and (state := self._loops.pop(place, None)):
                for shared in state.shared.values():
                    if hasattr(shared, "aclose"):
                        await shared.aclose()
                await state.driver.close()

    def close(self) -> None:
        self.sync_driver.close()

    async def aclose(self) -> None:
        state = self._loops.get((os.getpid(), asyncio.get_running_loop()))
        if state and state.closer:
            await state.closer.aclose()
