"""Connections that make round trips. They are redis-py's own, without the client that resends commands."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from typing import Any

import hiredis
import redis
import redis.asyncio

from gisila.store.dispatch import Server, Trip

MAX_CONNECTIONS_PER_LOOP = 32
_FAULTS = (redis.RedisError, OSError)


def _pack(trip: Trip) -> list[bytes]:
    return [hiredis.pack_command(command) for command in trip.commands]  # type: ignore[arg-type]


class SyncPool:
    """Safe across threads and after a fork."""

    def __init__(self, connect: Callable[[Server], redis.Connection]) -> None:
        self._connect = connect
        self._idle: defaultdict[Server, list[Any]] = defaultdict(list)
        self._pid = os.getpid()

    def make(self, trip: Trip) -> Any:
        if trip.pause:
            time.sleep(trip.pause)
        if self._pid != os.getpid():
            self._idle, self._pid = defaultdict(list), os.getpid()
        idle = self._idle[trip.server]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect(trip.server)
        try:
            connection.send_packed_command(_pack(trip), check_health=False)
            for _ in trip.commands:
                try:
                    # A timeout of its own costs two system calls, so only a blocking read gets one.
                    reply = connection.read_response(**({"timeout": trip.timeout} if trip.commands[1:] else {}))
                except redis.ResponseError as error:
                    if not connection.is_connected:
                        raise
                    reply = error
        except BaseException as error:
            connection.disconnect()
            if not isinstance(error, _FAULTS):
                raise
            self.close()  # whatever broke this connection has probably broken the idle ones
            return error
        idle.append(connection)
        return reply

    def close(self) -> None:
        stale, self._idle = self._idle, defaultdict(list)
        for connections in list(stale.values()):
            while connections:
                connections.pop().disconnect()


class LoopPool:
    """The connections of one event loop. They are closed when that loop shuts down."""

    def __init__(self, connect: Callable[[Server], redis.asyncio.Connection]) -> None:
        self._connect = connect
        self._idle: defaultdict[Server, list[Any]] = defaultdict(list)
        self._permits = asyncio.Semaphore(MAX_CONNECTIONS_PER_LOOP)
        self._closer: AsyncGenerator[None, None] | None = None

    async def make(self, trip: Trip) -> Any:
        if self._closer is None:
            self._closer = self._close_with_loop()
            await anext(self._closer)
        if trip.pause:
            await asyncio.sleep(trip.pause)
        connection = None
        try:
            async with asyncio.timeout(trip.timeout), self._permits:
                idle = self._idle[trip.server]
                connection = idle.pop() if idle else self._connect(trip.server)
                await connection.send_packed_command(_pack(trip), check_health=False)
                for _ in trip.commands:
                    try:
                        reply = await connection.read_response()
                    except redis.ResponseError as error:
                        if not connection.is_connected:
                            raise
                        reply = error
        except BaseException as error:
            if connection:
                await connection.disconnect(nowait=True)
            if not isinstance(error, _FAULTS):
                raise
            await self.close()  # whatever broke this connection has probably broken the idle ones
            return error
        self._idle[trip.server].append(connection)
        return reply

    async def close(self) -> None:
        stale, self._idle = self._idle, defaultdict(list)
        for connections in stale.values():
            for connection in connections:
                await connection.disconnect(nowait=True)

    async def _close_with_loop(self) -> AsyncGenerator[None, None]:
        # A loop has no shutdown hook, but it does finalize its async generators.
        try:
            yield
        finally:
            await self.close()
