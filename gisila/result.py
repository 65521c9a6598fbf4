"""A handle on one task: its state, its result, and the way to revoke it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from gisila.client.base import Client
from gisila.durations import Duration, to_seconds
from gisila.errors import ArgumentError, ResultTimeout, TaskFailed, TaskRevoked
from gisila.message import Result, State, decode_result
from gisila.store.tasks import control, results
from gisila.values import Misfit

R = TypeVar("R", covariant=True)


class AsyncResult(Generic[R]):
    __slots__ = ("_client", "_task_name", "id", "is_duplicate")

    def __init__(self, client: Client, task_id: str, task_name: str = "") -> None:
        self.id = task_id
        self.is_duplicate = False  # the dedupe key was held, so this is the earlier task
        self._client = client
        self._task_name = task_name

    def __repr__(self) -> str:
        return f"<AsyncResult {self.id}>"

    async def get(self, timeout: Duration | None = None) -> R:
        """Waits for the result. Raises TaskFailed, TaskRevoked or ResultTimeout."""
        inbox = self._client.connection.inboxes.get(asyncio.get_running_loop())
        return self._unpack(await inbox.wait(self.id, self._seconds(timeout)), timeout)

    def get_sync(self, timeout: Duration | None = None) -> R:
        record = self._client.store.run_sync(results.wait_for_result(self.id, self._seconds(timeout)))
        return self._unpack(record, timeout)

    async def state(self) -> State:
        """`pending` also stands for an id that is unknown, forgotten or expired."""
        return (await self._client.store.run(results.inspect_task(self.id))).state

    def state_sync(self) -> State:
        return self._client.store.run_sync(results.inspect_task(self.id)).state

    async def revoke(self) -> bool:
        """A waiting task will not run, and a running one sees `ctx.is_revoked`. False if it has a result."""
        return await self._client.store.run(control.revoke(*self._revocable_ids()))

    def revoke_sync(self) -> bool:
        return self._client.store.run_sync(control.revoke(*self._revocable_ids()))

    async def forget(self) -> None:
        """Deletes the stored result."""
        await self._client.store.run(results.forget_result(self.id))

    def forget_sync(self) -> None:
        self._client.store.run_sync(results.forget_result(self.id))

    def _revocable_ids(self) -> Sequence[str]:
        return [self.id]

    def _seconds(self, timeout: Duration | None) -> float | None:
        name = self._task_name
        if name and not self._client.result_ttl_of(self._client.lookup(name)):
            raise ArgumentError(f"{name} keeps no result (results=False), so get() would wait forever")
        return None if timeout is None else to_seconds(timeout, "timeout")

    def _unpack(self, record: bytes | None, timeout: Duration | None) -> R:
        if record is None:
            raise ResultTimeout(f"task {self.id} had no result within {to_seconds(timeout or 0):g} s")
        result = decode_result(record)
        if result.error:
            kind = TaskRevoked if result.state is State.REVOKED else TaskFailed
            raise kind(self.id, result.error.type, result.error.message, result.error.traceback)
        return self._restore(result)  # type: ignore[return-value]

    def _restore(self, result: Result) -> object:
        return restore_result(self._client, result.task, msgspec.json.decode(result.value))


def restore_result(client: Client, task_name: str, plain: object) -> object:
    if task := client.lookup(task_name):
        with suppress(Misfit):  # the handler did not keep to its annotation
            return task.parameters.result.restore(plain)
    return plain
