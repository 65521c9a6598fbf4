"""Checked messages, ready to be sent from async code, from sync code, or when a transaction commits."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from gisila.client.base import Client, check_shape
from gisila.client.options import BulkOptions, CallOptions, check_names, message_fields, timing
from gisila.client.outbox import Outbox
from gisila.message import Message, new_id
from gisila.result import AsyncResult
from gisila.settlement import Destination, Join, Outgoing
from gisila.store.tasks.enqueue import Delivery, Extras
from gisila.tracing import add_trace_context

T = TypeVar("T")


class Call(Generic[T]):
    __slots__ = ("_client", "_extras", "_messages", "handle")

    def __init__(
        self,
        client: Client,
        messages: Sequence[Outgoing],
        handle: T,
        dedupe: dict[str, str] | None = None,
        joins: Sequence[Join] = (),
    ) -> None:
        self.handle = handle
        self._client = client
        self._messages = messages
        self._extras = (
            Extras(dedupe or {}, joins, client.emits_events) if dedupe or joins or client.emits_events else None
        )

    def send(self, loop: asyncio.AbstractEventLoop) -> Coroutine[Any, Any, T]:
        """Starts at once, so that a forgotten `await` loses nothing."""
        outbox = self._client.connection.outboxes.get(loop)
        return self._sent(outbox, outbox.send(self._messages, self._extras))

    def send_sync(self) -> T:
        return self._settle(self._client.store.run_sync(Delivery(self._messages, self._extras).send()))

    async def _sent(self, outbox: Outbox, done: asyncio.Future[dict[str, str]]) -> T:
        return self._settle(await outbox.wait(done))

    def _settle(self, holders: dict[str, str]) -> T:
        if holders and isinstance(self.handle, AsyncResult) and self.handle.id in holders:
            self.handle.id, self.handle.is_duplicate = holders[self.handle.id], True
        return self.handle


def one_call(
    client: Client, name: str, args: Sequence[Any], kwargs: Mapping[str, Any] | None, options: CallOptions
) -> Call[AsyncResult[Any]]:
    check_shape(args, kwargs)
    destination, fields, encode = _prepare(client, name, options, CallOptions.__optional_keys__)
    message = Message(new_id(), name, *encode(args, kwargs or {}), **fields)
    dedupe = {message.id: message.dedupe} if message.dedupe else None
    return Call(client, [(destination, client.body_of(message))], AsyncResult(client, message.id, name), dedupe)


def many_calls(
    client: Client, name: str, calls: Iterable[Sequence[Any] | Mapping[str, Any]], options: BulkOptions
) -> Call[list[AsyncResult[Any]]]:
    destination, fields, encode = _prepare(client, name, options, BulkOptions.__optional_keys__)
    messages: list[Outgoing] = []
    handles: list[AsyncResult[Any]] = []
    try:
        for call in calls:
            args, kwargs = ((), call) if isinstance(call, dict) else (call, {})
            if type(args) is not tuple:
                check_shape(args, kwargs)  # type: ignore[arg-type]
            message = Message(new_id(), name, *encode(args, kwargs), **fields)
            messages.append((destination, client.body_of(message)))
            handles.append(AsyncResult(client, message.id, name))
    except ValueError as error:
        error.add_note(f"That is call {len(handles)}, counting from 0. None was sent.")
        raise
    return Call(client, messages, handles)


def _prepare(
    client: Client, name: str, options: BulkOptions, allowed: frozenset[str]
) -> tuple[Destination, dict[str, Any], Callable[..., tuple[list[Any], dict[str, Any]]]]:
    encode = client.parameters_of(name).encode
    task = client.lookup(name)
    fields: dict[str, Any] = {"max_retries": task.max_retries} if task and task.max_retries else {}
    if not options:
        return Destination(client.route(name), name), add_trace_context(fields), encode
    check_names(options, allowed)
    destination = Destination(client.route(name, options.get("queue")), name, *timing(options))
    return destination, add_trace_context(fields | message_fields(name, options)), encode
