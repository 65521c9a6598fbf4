"""Sends one event loop's messages in order. Calls made while a batch is under way share the next round trip."""

import asyncio
import copy
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from gisila.errors import StoreError
from gisila.settlement import Outgoing
from gisila.store import Store
from gisila.store.enqueue import Delivery, Extras


class _Call(NamedTuple):
    messages: Sequence[Outgoing]
    extras: Extras | None
    done: asyncio.Future[str | None]


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Call] = deque()
        self._sending: list[_Call] = []
        self._delivery: Delivery | None = None
        self._flusher: asyncio.Task[None] | None = None

    def send(self, messages: Sequence[Outgoing], extras: Extras | None) -> asyncio.Future[str | None]:
        """The messages go out whether or not the future is awaited. It gives the holder of a dedupe key."""
        done: asyncio.Future[str | None] = self._loop.create_future()
        self._waiting.append(_Call(messages, extras, done))
        if not self._flusher:
            self._flusher = self._loop.create_task(self._flush())
        return done

    async def drain(self) -> None:
        if self._flusher:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        try:
            try:
                while delivery := self._next_delivery():
                    self._finish(await self._store.run(delivery.send()))
            except asyncio.CancelledError:
                # The loop is ending, and calls that nobody awaited must not vanish with it.
                while delivery := self._next_delivery():
                    self._finish(self._store.run_sync(delivery.send()))
                raise
        except Exception as error:
            self._fail(error)
        finally:
            self._flusher = None

    def _next_delivery(self) -> Delivery | None:
        if self._waiting and not self._delivery:
            first = self._waiting.popleft()
            self._sending = [first]
            messages = first.messages
            if self._waiting and not (first.extras and (first.extras.dedupe or first.extras.joins)):
                while self._waiting and self._waiting[0].extras == first.extras:
                    self._sending.append(self._waiting.popleft())
                messages = [message for call in self._sending for message in call.messages]
            self._delivery = Delivery(messages, first.extras)
        return self._delivery

    def _finish(self, holder: str | None) -> None:
        for call in self._sending:
            if not call.done.cancelled():
                call.done.set_result(holder)
        self._sending, self._delivery = [], None

    def _fail(self, error: Exception) -> None:
        """Also fails the calls behind, which would otherwise each wait out the timeout in turn."""
        accepted = self._delivery.accepted if self._delivery else 0
        for call in (*self._sending, *self._waiting):
            if call.done.cancelled():
                pass
            elif accepted >= len(call.messages):
                call.done.set_result(None)
            elif isinstance(error, StoreError):
                own_error = copy.copy(error)
                own_error.accepted = accepted
                call.done.set_exception(own_error)
            else:
                call.done.set_exception(error)
            accepted = max(0, accepted - len(call.messages))
        self._sending, self._delivery = [], None
        self._waiting.clear()
