"""Listens on channels, through outages and silent connections.

Messages sent while a connection is down are gone. So a listener is given `SUBSCRIBED` each time
that it starts to hear a channel, and reads then whatever it may have missed.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Collection, Iterator
from typing import Any, NamedTuple

import msgspec
from redis import RedisError

from drayman.store.async_driver import AsyncDriver, Deadline
from drayman.store.protocol import pack
from drayman.store.sync_driver import SyncDriver

# After this much silence the server is pinged, to find a connection that is half open.
_QUIET = 15.0
_RECONNECT_PAUSE = 0.25
_PING = pack("PING", "still there")
SUBSCRIBED = object()


class Message(NamedTuple):
    channel: str
    content: Any


def _subscribe(channels: Collection[str]) -> bytes:
    return b"".join(pack("SSUBSCRIBE", channel) for channel in channels)


def _parse(reply: Any) -> Message | None:
    if isinstance(reply, list) and reply[0] == b"ssubscribe":
        return Message(reply[1].decode(), SUBSCRIBED)
    if isinstance(reply, list) and reply[0] == b"smessage":
        # A corrupt record may put any bytes in a message, and must not end the listener.
        with contextlib.suppress(ValueError):
            return Message(reply[1].decode(), msgspec.msgpack.decode(reply[2]))
    return None


class SyncSubscription:
    def __init__(self, driver: SyncDriver, channel: str) -> None:
        self._connection: Any = driver.pool.connection_class(**driver.pool.connection_kwargs)
        self._channel = channel
        self._heard_at: float | None = None

    def receive(self, timeout: float) -> Message | None:
        """None means that there is nothing yet. It may come before the time is up."""
        connection = self._connection
        try:
            if self._heard_at is None:
                connection.send_packed_command([_subscribe([self._channel])], check_health=False)
            elif time.monotonic() - self._heard_at > _QUIET:
                connection.send_packed_command([_PING], check_health=False)
            elif not connection.can_read(timeout=min(timeout, _QUIET)):
                return None
            reply = connection.read_response(push_request=True)
        except (RedisError, OSError):
            self.close()
            time.sleep(min(timeout, _RECONNECT_PAUSE))
            return None
        self._heard_at = time.monotonic()
        return _parse(reply)

    def messages(self) -> Iterator[Message]:
        while True:
            if message := self.receive(_QUIET):
                yield message

    def close(self) -> None:
        self._heard_at = None
        self._connection.disconnect()


async def listen(driver: AsyncDriver, channels: Collection[str]) -> AsyncGenerator[Message, None]:
    pool = driver.pool
    patience = pool.connection_kwargs["socket_connect_timeout"]
    while True:
        connection: Any = pool.connection_class(**pool.connection_kwargs)
        try:
            packet: bytes | None = _subscribe(channels)
            while True:
                if packet:
                    async with Deadline(patience):
                        await connection.send_packed_command(packet, check_health=False)
                        reply = await connection.read_response(push_request=True)
                else:
                    reply = await connection.read_response(timeout=_QUIET, push_request=True)
                packet = _PING if reply is None else None
                if message := _parse(reply):
                    yield message
        except (RedisError, OSError):
            pass
        finally:
            await connection.disconnect(nowait=True)
        await asyncio.sleep(_RECONNECT_PAUSE)
