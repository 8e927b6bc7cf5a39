"""Carries out store operations on blocking connections. Safe across threads and forks."""

import contextlib
import os
import time
from typing import Any, TypeVar

from redis import ConnectionPool, RedisError
from redis.connection import parse_url

from drayman.store.address import Address
from drayman.store.protocol import Conversation, Fault, Send, pack

T = TypeVar("T")


def _greet(connection: Any) -> None:
    connection.on_connect()
    connection.send_packed_command([pack("PING")], check_health=False)
    connection.read_response()


class SyncDriver:
    def __init__(self, address: Address) -> None:
        parsed = parse_url(address.url)  # type: ignore[no-untyped-call]
        self._settings = address.connection_settings(parsed, _greet)
        self._pools: dict[int, ConnectionPool] = {}

    @property
    def pool(self) -> ConnectionPool:
        # One per process: a fork may copy a pool while another thread holds its lock.
        pid = os.getpid()
        return self._pools.get(pid) or self._pools.setdefault(pid, ConnectionPool(**self._settings))

    def run(self, conversation: Conversation[T]) -> T:
        reply = None
        with contextlib.closing(conversation):
            while True:
                try:
                    request = conversation.send(reply)
                except StopIteration as done:
                    return done.value  # type: ignore[no-any-return]
                if isinstance(request, Send):
                    reply = self._send(request)
                else:
                    time.sleep(request.seconds)
                    reply = None

    def _send(self, request: Send) -> Any:
        pool = self.pool
        try:
            connection: Any = pool.get_connection()
        except (RedisError, OSError) as error:
            return Fault(error, sent=False)
        reusable = False
        try:
            connection.send_packed_command([request.packet], check_health=False)
            reply = connection.read_response()
            reusable = True
        except (RedisError, OSError) as error:
            reply = Fault(error, sent=True)
            reusable = not reply.spoils_connection
        finally:
            # An interrupted connection would give its reply to the next request.
            if not reusable:
                connection.disconnect()
            pool.release(connection)
        return reply

    def close(self) -> None:
        self.pool.disconnect()
