"""Carries out store operations on the connections of one event loop."""

import asyncio
import contextlib
from typing import Any, TypeVar

from redis import RedisError
from redis.asyncio.connection import ConnectionPool, parse_url

from drayman.store.address import Address
from drayman.store.protocol import Conversation, Fault, Send, pack

T = TypeVar("T")

# The server runs one script at a time, so more connections than this would only wait there.
_MOST_AT_ONCE = 16


async def _greet(connection: Any) -> None:
    await connection.on_connect()
    await connection.send_packed_command(pack("PING"), check_health=False)
    await connection.read_response()


class AsyncDriver:
    def __init__(self, address: Address) -> None:
        self._try_timeout = address.try_timeout
        # One deadline around each try stands in for the library's, which knows nothing of blocking.
        settings = address.connection_settings(parse_url(address.url), _greet)
        settings["socket_timeout"] = None
        self.pool: Any = ConnectionPool(**settings)
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        self._last_fault: Fault | None = None

    async def run(self, conversation: Conversation[T]) -> T:
        reply = None
        with contextlib.closing(conversation):
            while True:
                try:
                    request = conversation.send(reply)
                except StopIteration as done:
                    return done.value  # type: ignore[no-any-return]
                if not isinstance(request, Send):
                    await asyncio.sleep(request.seconds)
                    reply = None
                elif request.blocks:
                    reply = await self._send(request)
                else:
                    reply = await self._send_in_turn(request)

    async def _send_in_turn(self, request: Send) -> Any:
        fault_before = self._last_fault
        async with self._turns:
            # Those who queued behind a try that failed share its fate, and so keep their deadlines.
            if self._last_fault and self._last_fault is not fault_before:
                return Fault(self._last_fault.error, sent=False)
            reply = await self._send(request)
            if type(reply) is Fault and not reply.code:
                self._last_fault = reply
            return reply

    async def _send(self, request: Send) -> Any:
        connection, reusable = None, False
        try:
            async with Deadline(self._try_timeout + request.blocks):
                connection = await self.pool.get_connection()
                await connection.send_packed_command(request.packet, check_health=False)
                reply = await connection.read_response()
            reusable = True
        except (RedisError, OSError) as error:
            reply = Fault(error, sent=connection is not None)
            reusable = not reply.spoils_connection
        finally:
            if connection:
                try:
                    # An interrupted connection would give its reply to the next request.
                    if not reusable:
                        await connection.disconnect(nowait=True)
                finally:
                    await self.pool.release(connection)
        return reply

    async def close(self) -> None:
        with contextlib.suppress(RedisError, OSError):
            await self.pool.disconnect()


class Deadline:
    """`asyncio.timeout`, except that time in which the event loop was blocked is given back.

    Otherwise a handler that blocks the loop would look like a server that does not answer.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._timeout = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        self._arm(asyncio.get_running_loop())

    def _arm(self, loop: asyncio.AbstractEventLoop) -> None:
        self._timer = loop.call_later(
            self._seconds, self._expire, loop, loop.time() + self._seconds
        )

    def _expire(self, loop: asyncio.AbstractEventLoop, due: float) -> None:
        if loop.time() - due > 0.25:
            self._seconds = min(self._seconds, 0.5)
            self._arm(loop)
        else:
            self._timeout.reschedule(loop.time())

    async def __aexit__(self, *raised: Any) -> None:
        self._timer.cancel()
        await self._timeout.__aexit__(*raised)
