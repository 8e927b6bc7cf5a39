"""Runs blocking handlers. The threads are daemons, so a stuck one cannot keep a process alive."""

import asyncio
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any

# What a handler returned and what it raised. A future cannot carry every exception.
Ended = tuple[Any, BaseException | None]
_Work = tuple[contextvars.Context, Callable[[], Any], "asyncio.Future[Ended]"]


class Threads:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._work: queue.SimpleQueue[_Work | None] = queue.SimpleQueue()
        self._count = self._busy = 0
        self._abandoned = False

    async def run(self, function: Callable[[], Any], on_cancel: Callable[[], None]) -> Ended:
        """A thread cannot be stopped. When cancelled, this waits for it, and raises only then."""
        if self._busy == self._count:
            name = f"drayman-{self._count + 1}"
            threading.Thread(target=self._serve, name=name, daemon=True).start()
            self._count += 1
        future: asyncio.Future[Ended] = _Unstoppable(on_cancel, self)
        self._busy += 1
        self._work.put((contextvars.copy_context(), function, future))
        return await future

    def _serve(self) -> None:
        while work := self._work.get():
            context, function, future = work
            try:
                ended: Ended = context.run(function), None
            except BaseException as error:
                ended = None, error
            # The loop is closed if the worker has stopped without waiting for this thread.
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._deliver, future, ended)
            del work, context, function, future, ended

    def _deliver(self, future: "asyncio.Future[Ended]", ended: Ended) -> None:
        self._busy -= 1
        if not future.done():
            future.set_result(ended)

    def close(self) -> None:
        self._abandoned = True
        for _ in range(self._count):
            self._work.put(None)


class _Unstoppable(asyncio.Future[Ended]):
    """When this refuses, asyncio keeps the task's cancellation until the future is done."""

    def __init__(self, on_cancel: Callable[[], None], threads: Threads) -> None:
        super().__init__()
        self._on_cancel = on_cancel
        self._threads = threads

    def cancel(self, msg: Any = None) -> bool:
        if self._threads._abandoned:
            return super().cancel(msg)
        self._on_cancel()
        return False
