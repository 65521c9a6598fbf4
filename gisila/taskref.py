"""What `@app.task` gives back: a typed way to call a task."""

import functools
import time
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from gisila.client.base import Client
from gisila.client.calls import later_call, many_calls, one_call, require_loop
from gisila.client.options import BulkOptions, CallOptions
from gisila.client.result import AsyncResult
from gisila.protocol.ids import new_task_id
from gisila.protocol.message import Message
from gisila.tasks.context import TaskContext
from gisila.tasks.definition import Task
from gisila.workflows.canvas import Signature

P = ParamSpec("P")
R = TypeVar("R")
Calls = Iterable[Sequence[Any] | Mapping[str, Any]]


class TaskRef(Generic[P, R]):
    """A registered task, as `@app.task` returns it. Its methods send calls to the workers."""

    def __init__(self, client: Client, definition: Task) -> None:
        functools.update_wrapper(self, definition.handler, updated=())
        self.name = definition.name
        self.definition = definition
        self._client = client

    def __repr__(self) -> str:
        return f"<TaskRef {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Calls the handler here and now, as a plain function, with no queue, retry or hook."""
        task = self.definition
        if not task.parameters.takes_context:
            return task.handler(*args, **kwargs)
        message = Message(new_task_id(), self.name, list(args), kwargs)
        context = TaskContext(task, message, self._client.route(self.name), int(time.time() * 1000))
        return task.handler(context) if task.parameters.takes_only_context else task.handler(context, *args, **kwargs)

    def delay(self, /, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, AsyncResult[R]]:
        """Sends a call with these arguments. The call starts at once, even if nobody awaits it."""
        loop = require_loop("delay")
        return one_call(self._client, self.name, args, kwargs, {}).send(loop)

    def delay_sync(self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncResult[R]:
        """The blocking form of `delay`."""
        return one_call(self._client, self.name, args, kwargs, {}).send_sync()

    def apply_async(
        self, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> Coroutine[Any, Any, AsyncResult[R]]:
        """Sends a call with options, such as `countdown` or `queue`."""
        loop = require_loop("apply_async")
        return one_call(self._client, self.name, args, kwargs, options).send(loop)

    def apply_async_sync(
        self, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None, **options: Unpack[CallOptions]
    ) -> AsyncResult[R]:
        """The blocking form of `apply_async`."""
        return one_call(self._client, self.name, args, kwargs, options).send_sync()

    apply_sync = apply_async_sync
    """Another name for `apply_async_sync`."""

    def delay_many(self, calls: Calls, **options: Unpack[BulkOptions]) -> Coroutine[Any, Any, list[AsyncResult[R]]]:
        """Sends many calls, each a tuple of arguments or a dict of keywords. All are checked before any is sent."""
        loop = require_loop("delay_many")
        return many_calls(self._client, self.name, calls, options).send(loop)

    def delay_many_sync(self, calls: Calls, **options: Unpack[BulkOptions]) -> list[AsyncResult[R]]:
        """The blocking form of `delay_many`."""
        return many_calls(self._client, self.name, calls, options).send_sync()

    def delay_on_commit(self, /, *args: P.args, **kwargs: P.kwargs) -> AsyncResult[R]:
        """Checks the call now, and sends it when Django's transaction commits; at once if there is none."""
        return self.apply_on_commit(args, kwargs)

    def apply_on_commit(
        self,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        using: str | None = None,
        **options: Unpack[CallOptions],
    ) -> AsyncResult[R]:
        """Like `delay_on_commit`, with options. `using` names the Django database."""
        from django.db import transaction

        handle, send = later_call(self._client, self.name, args, kwargs, options)
        transaction.on_commit(send, using)
        return handle

    def sig(self, /, *args: Any, **kwargs: Any) -> Signature:
        """A step for `chain`, `group` or `chord`."""
        return Signature(self._client, self.name, args, kwargs)


Async = Coroutine[Any, Any, R]


class TaskDecorator(Protocol):
    @overload
    def __call__(self, handler: Callable[Concatenate[TaskContext, P], Async[R]], /) -> TaskRef[P, R]: ...
    @overload
    def __call__(self, handler: Callable[P, Async[R]], /) -> TaskRef[P, R]: ...
    @overload
    def __call__(self, handler: Callable[Concatenate[TaskContext, P], R], /) -> TaskRef[P, R]: ...
    @overload
    def __call__(self, handler: Callable[P, R], /) -> TaskRef[P, R]: ...
