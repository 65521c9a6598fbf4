"""Pools of redis-py's connections. redis-py's client is not used, because it would resend commands by itself."""

import asyncio
import os
import time
import weakref
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

import hiredis
import redis
import redis.asyncio

from gisila.store.connection.discovery import Server, Trip
from gisila.store.connection.watchdog import Watch, Watchdog

MAX_CONNECTIONS_PER_LOOP = 32
_PIECE = 256 * 1024  # each piece of a large request has the whole timeout
_FAULTS = (redis.RedisError, OSError)


def _pack(trip: Trip) -> list[Any]:
    data = b"".join(map(hiredis.pack_command, trip.commands))  # type: ignore[arg-type]
    return [data] if len(data) <= _PIECE else [data[first : first + _PIECE] for first in range(0, len(data), _PIECE)]


def _ends_trip(error: redis.ResponseError, connection: Any) -> bool:
    """The script's reply would hide a denied BLPOP, and its caller would then spin."""
    return not connection.is_connected or isinstance(error, redis.exceptions.NoPermissionError)


class SyncPool:
    """Safe across threads and after a fork."""

    def __init__(self, connect: Callable[[Server, float], redis.Connection]) -> None:
        self._connect = connect
        self._idle: defaultdict[Server, list[Any]] = defaultdict(list)
        self._pid = os.getpid()
        weakref.finalize(self, _close_all, self._idle)

    def make(self, trip: Trip) -> Any:
        if trip.pause:
            time.sleep(trip.pause)
        if self._pid != os.getpid():
            self._idle.clear()
            self._pid = os.getpid()
        try:
            connection = self._idle[trip.server].pop()
        except IndexError:
            connection = self._connect(trip.server, trip.timeout)
        timeout = trip.timeout + trip.wait
        # A timeout other than the socket's own costs two system calls.
        options = {} if timeout == connection.socket_timeout else {"timeout": timeout}
        try:
            connection.send_packed_command(_pack(trip), check_health=False)
            for _ in trip.commands:
                try:
                    reply = connection.read_response(**options)
                except redis.ResponseError as error:
                    if _ends_trip(error, connection):
                        raise
                    reply = error
        except BaseException as error:
            connection.disconnect()
            if not isinstance(error, _FAULTS):
                raise
            _close_each(self._idle[trip.server])  # whatever broke this connection has probably broken the idle ones
            return error
        self._idle[trip.server].append(connection)
        return reply

    def close(self) -> None:
        _close_all(self._idle)


def _close_all(idle: dict[Server, list[Any]]) -> None:
    for connections in list(idle.values()):
        _close_each(connections)


def _close_each(connections: list[Any]) -> None:
    with suppress(IndexError):  # other threads take from the same list
        while True:
            connections.pop().disconnect()


def _keep_for_the_closer(idle: object) -> None:
    """As an argument of a finalizer, a dropped pool's connections are not collected along with it."""


class LoopPool:
    """The connections of one event loop. They are closed when that loop shuts down."""

    def __init__(self, connect: Callable[[Server], redis.asyncio.Connection]) -> None:
        self._connect = connect
        self._idle: defaultdict[Server, list[Any]] = defaultdict(list)
        self._permits = asyncio.Semaphore(MAX_CONNECTIONS_PER_LOOP)
        self._watchdog = Watchdog()
        self._closer: AsyncGenerator[None, None] | None = None
        weakref.finalize(self, _keep_for_the_closer, self._idle)

    async def make(self, trip: Trip) -> Any:
        if self._closer is None:
            self._closer = self._close_with_loop()
            await anext(self._closer)
        if trip.pause:
            await asyncio.sleep(trip.pause)
        connection, has_permit = None, False
        try:
            with Watch(self._watchdog, trip.timeout + trip.wait) as watch:
                has_permit = await self._permits.acquire()
                idle = self._idle[trip.server]
                connection = idle.pop() if idle else self._connect(trip.server)
                reply = await watch.follow(_send_and_read(connection, trip))
        except BaseException as error:
            if connection:
                await connection.disconnect(nowait=True)
            if not isinstance(error, _FAULTS):
                raise
            await self._close(trip.server)  # whatever broke this connection has probably broken the idle ones
            return error
        finally:
            if has_permit:
                self._permits.release()
        self._idle[trip.server].append(connection)
        return reply

    async def close(self) -> None:
        for server in list(self._idle):
            await self._close(server)

    async def _close(self, server: Server) -> None:
        for connection in self._idle.pop(server, ()):
            await connection.disconnect(nowait=True)

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does finalize its async generators.
        try:
            yield
        finally:
            await self.close()


async def _send_and_read(connection: redis.asyncio.Connection, trip: Trip) -> Any:
    for piece in _pack(trip):
        await connection.send_packed_command(piece, check_health=False)
    for _ in trip.commands:
        try:
            reply = await connection.read_response()
        except redis.ResponseError as error:
            if _ends_trip(error, connection):
                raise
            reply = error
    return reply
