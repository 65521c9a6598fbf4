"""The static types of `@app.task(...)`: the handler's own parameters, less the context, and its awaited result."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from gisila.context import TaskContext
from gisila.taskref import TaskRef

P = ParamSpec("P")
R = TypeVar("R")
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
