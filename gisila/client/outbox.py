"""Sends one event loop's messages in order. Calls made while a batch is under way share the next round trip."""

import asyncio
import copy
from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from gisila.client.parents import Parent, tell_parents
from gisila.errors import StoreError, StoreFull
from gisila.protocol.transitions import Outgoing
from gisila.store import Store
from gisila.store.tasks.enqueue import CANNOT_WAIT, Delivery, Origin, StagedDelivery, fits_one_batch

Holder = str | None  # the task that a call repeats


class Submission(Struct):
    """The messages that one call, bulk call or workflow sends."""

    messages: Sequence[Outgoing]
    events: bool
    is_workflow: bool = False  # all of it is accepted, or none
    is_staged: bool = False  # a workflow that needs several batches

    def delivery(self, origin: Origin | None) -> Delivery:
        return (StagedDelivery if self.is_staged else Delivery)(self.messages, self.events, origin)


class _Call(Struct):
    submission: Submission
    parent: Parent | None
    keeps_results: bool
    done: asyncio.Future[Holder]


class Outbox:
    def __init__(self, store: Store, depth: int | None) -> None:
        """`depth` is that of the handlers whose calls it sends. Those that wait for room must hold up no others."""
        self._store = store
        self._depth = depth
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Call] = deque()
        self._sending: list[_Call] = []
        self._delivery: Delivery | None = None
        self._flusher: asyncio.Task[None] | None = None
        self._last_was_shared = False
        self._no_caller_sends = asyncio.Event()
        self._no_caller_sends.set()

    @property
    def is_idle(self) -> bool:
        return not self._flusher

    def send(self, submission: Submission, parent: Parent | None, keeps_results: bool) -> asyncio.Future[Holder]:
        """The messages go out whether or not the future is awaited."""
        done: asyncio.Future[Holder] = self._loop.create_future()
        self._waiting.append(_Call(submission, parent, keeps_results, done))
        if not self._flusher:
            self._flusher = self._loop.create_task(self._flush())
        return done

    async def wait(self, done: asyncio.Future[Holder]) -> Holder:
        """Waits until the call is sent.

        A lone caller makes the round trip itself, which saves two turns of the loop.
        """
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
                    delivery.origin = delivery.origin and delivery.origin._replace(depth=CANNOT_WAIT)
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

    def _origin(self) -> Origin | None:
        if self._depth is None:
            return None
        parents = " ".join({call.parent.id for call in self._sending if call.parent})
        return Origin(self._depth, self._may_wait, parents, any(call.keeps_results for call in self._sending))

    def _may_wait(self, error: StoreFull) -> bool:
        tell_parents([call.parent for call in self._waiting], error)
        return tell_parents([call.parent for call in self._sending], error)

    def _next_delivery(self) -> Delivery | None:
        if self._waiting and not self._delivery:
            self._sending = [self._waiting.popleft()]
            submission = self._sending[0].submission
            if self._waiting and not submission.is_staged:
                submission = self._add_others(submission)
            self._delivery, self._last_was_shared = submission.delivery(self._origin()), len(self._sending) > 1
        return self._delivery

    def _add_others(self, first: Submission) -> Submission:
        messages, has_workflow = list(first.messages), first.is_workflow
        while self._waiting and (submission := self._waiting[0].submission).events == first.events:
            has_workflow |= submission.is_workflow
            if has_workflow and not fits_one_batch([*messages, *submission.messages]):
                break
            messages += submission.messages
            self._sending.append(self._waiting.popleft())
        return Submission(messages, first.events)

    def _finish(self, holders: dict[int, str]) -> None:
        position = 0
        for call in self._sending:
            if not call.done.cancelled():
                call.done.set_result(holders.get(position))
            position += len(call.submission.messages)
        self._sending, self._delivery = [], None

    def _fail(self, error: Exception) -> None:
        """After silence, also fails the calls behind, which would otherwise each wait out the timeout in turn."""
        accepted, holders = (self._delivery.accepted, self._delivery.holders) if self._delivery else (0, {})
        if not isinstance(error, StoreFull):
            self._sending += self._waiting
            self._waiting.clear()
        position = 0
        for call in self._sending:
            submission, done = call.submission, call.done
            if done.cancelled():
                pass
            elif accepted >= position + len(submission.messages):
                done.set_result(holders.get(position))
            elif isinstance(error, StoreError):
                own_error = copy.copy(error)
                own_error.accepted = max(0, accepted - position)
                done.set_exception(own_error)
            else:
                done.set_exception(error)
            position += len(submission.messages)
        self._sending, self._delivery = [], None
