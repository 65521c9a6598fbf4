"""Sends one event loop's messages in order. Calls made while a batch is under way share the next round trip."""

import asyncio
import copy
from collections.abc import Sequence
from typing import NamedTuple

from gisila.errors import StoreError
from gisila.settlement import Outgoing
from gisila.store import Store
from gisila.store.tasks.enqueue import Delivery, Extras


class _Call(NamedTuple):
    messages: Sequence[Outgoing]
    extras: Extras | None
    done: asyncio.Future[dict[str, str]]


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Call] = []
        self._sending: list[_Call] = []
        self._delivery: Delivery | None = None
        self._flusher: asyncio.Task[None] | None = None
        self._last_was_shared = False
        self._no_caller_sends = asyncio.Event()
        self._no_caller_sends.set()

    def send(self, messages: Sequence[Outgoing], extras: Extras | None) -> asyncio.Future[dict[str, str]]:
        """The messages go out whether or not the future is awaited. It gives the delivery's `holders`."""
        done: asyncio.Future[dict[str, str]] = self._loop.create_future()
        self._waiting.append(_Call(messages, extras, done))
        if not self._flusher:
            self._flusher = self._loop.create_task(self._flush())
        return done

    async def wait(self, done: asyncio.Future[dict[str, str]]) -> dict[str, str]:
        """A lone caller makes the round trip itself, which saves two turns of the loop. The flusher stands by."""
        is_alone = not self._delivery and len(self._waiting) == 1 and self._waiting[0].done is done
        if is_alone and not self._last_was_shared:  # or others are about to call, and would need a second trip
            self._no_caller_sends.clear()
            try:
                await self._send_next()
            except asyncio.CancelledError:
                done.cancel()
                raise
            finally:
                self._no_caller_sends.set()
        return await done

    async def drain(self) -> None:
        if self._flusher:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        try:
            while self._delivery or self._waiting:
                await (self._send_next() if self._no_caller_sends.is_set() else self._no_caller_sends.wait())
        except asyncio.CancelledError:
            # The loop is ending, and calls that nobody awaited must not vanish with it.
            while not self._no_caller_sends.is_set():
                await self._no_caller_sends.wait()
            try:
                while delivery := self._next_delivery():
                    self._finish(self._store.run_sync(delivery.send()))
            except Exception as error:
                self._fail(error)
            raise
        finally:
            self._flusher = None

    async def _send_next(self) -> None:
        try:
            if delivery := self._next_delivery():
                self._finish(await self._store.run(delivery.send()))
        except Exception as error:
            self._fail(error)

    def _next_delivery(self) -> Delivery | None:
        if self._waiting and not self._delivery:
            self._sending, self._waiting = self._waiting, []
            self._delivery, self._last_was_shared = _combine(self._sending), len(self._sending) > 1
        return self._delivery

    def _finish(self, holders: dict[str, str]) -> None:
        for call in self._sending:
            if not call.done.cancelled():
                call.done.set_result(holders)
        self._sending, self._delivery = [], None

    def _fail(self, error: Exception) -> None:
        """Also fails the calls behind, which would otherwise each wait out the timeout in turn."""
        accepted, holders = (self._delivery.accepted, self._delivery.holders) if self._delivery else (0, {})
        for call in (*self._sending, *self._waiting):
            if call.done.cancelled():
                pass
            elif accepted >= len(call.messages):
                call.done.set_result(holders)
            elif isinstance(error, StoreError):
                own_error = copy.copy(error)
                own_error.accepted = accepted
                call.done.set_exception(own_error)
            else:
                call.done.set_exception(error)
            accepted = max(0, accepted - len(call.messages))
        self._sending, self._delivery = [], None
        self._waiting.clear()


def _combine(calls: Sequence[_Call]) -> Delivery:
    if len(calls) == 1:
        return Delivery(calls[0].messages, calls[0].extras)
    given = [call.extras for call in calls if call.extras]
    extras = Extras(
        dedupe={task_id: key for each in given for task_id, key in each.dedupe.items()},
        joins=[join for each in given for join in each.joins],
        events=any(each.events for each in given),
    )
    return Delivery([message for call in calls for message in call.messages], extras if given else None)
