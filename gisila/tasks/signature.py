"""Fits a call's arguments to a handler's signature.

Workers store a copy of each signature in Redis, with which the operator checks the arguments of a schedule.
"""

import inspect
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Raw, Struct

from gisila.errors import ArgumentError
from gisila.tasks.annotations import Resolver, Unresolved, has_json_form
from gisila.tasks.misfits import Incomplete, UnknownPart
from gisila.tasks.serialization import Codec
from gisila.tasks.wrappers import MAY_BE_INSERTED, innermost, is_context, signature_of

_Parameter = inspect.Parameter
_KINDS = (
    _Parameter.POSITIONAL_ONLY,
    _Parameter.POSITIONAL_OR_KEYWORD,
    _Parameter.VAR_POSITIONAL,
    _Parameter.KEYWORD_ONLY,
    _Parameter.VAR_KEYWORD,
)


class Parameter(Struct, array_like=True, frozen=True):
    name: str
    kind: int  # an index of _KINDS
    has_default: bool


StoredSignature = tuple[Parameter, ...]


def stored_signature_of(signature: inspect.Signature) -> StoredSignature:
    return tuple(
        Parameter(each.name, _KINDS.index(each.kind), each.default is not each.empty)
        for each in signature.parameters.values()
    )


def misfit(task: str, stored_signature: StoredSignature | None, count: int, names: Collection[str]) -> str | None:
    """Says why that many arguments and those keywords do not fit.

    Returns None if they do, or if no signature is stored.
    """
    if stored_signature is None:
        return None
    signature = inspect.Signature(
        [
            _Parameter(each.name, _KINDS[each.kind], default=... if each.has_default else _Parameter.empty)
            for each in stored_signature
        ]
    )
    return misfit_in(task, signature, count, names)


def misfit_in(task: str, signature: inspect.Signature, count: int, names: Collection[str]) -> str | None:
    try:
        signature.bind(*[None] * count, **dict.fromkeys(names))
    except TypeError as error:
        shown = str(signature.replace(return_annotation=_Parameter.empty)).replace("=Ellipsis", "=...")
        return f"the arguments do not fit {task}{shown}: {error}"
    return None


_ANYTHING = inspect.Signature([_Parameter("args", _Parameter.VAR_POSITIONAL), _Parameter("kw", _Parameter.VAR_KEYWORD)])


class Mismatch(ArgumentError):
    """The arguments do not fit, as they might in another version of the handler or of the classes that it takes."""


class Parameters:
    """With no handler, any plain JSON fits."""

    def __init__(self, task_name: str, handler: Callable[..., Any] | None = None) -> None:
        self._task_name = task_name
        self._resolver = Resolver(innermost(handler)) if handler else None
        self._signature = signature = signature_of(handler) if handler else _ANYTHING
        listed = list(signature.parameters.values())
        rest = listed[1:]
        self.takes_context = bool(listed) and is_context(listed[0])
        self.takes_only_context = self.takes_context and not rest
        if self.takes_context:
            self._signature = signature.replace(parameters=rest or list(_ANYTHING.parameters.values()))
        self.codecs_for = lru_cache(maxsize=64)(self._bind)

    def encode(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], after_result: bool = False
    ) -> tuple[list[Any], dict[str, Any]]:
        """Checked copies for a message. With `after_result`, a workflow will put one more argument in front."""
        codecs = self.codecs_for(len(args) + after_result, *kwargs)
        values = [*args, *kwargs.values()]
        for index, value in enumerate(values):
            codec = codecs[index + after_result]
            if type(value) not in codec.plain:
                values[index] = Raw(codec.encode(value))
        if not kwargs:
            return values, {}
        return values[: len(args)], dict(zip(kwargs, values[len(args) :], strict=True))

    def restore(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        if self.takes_only_context:
            return (), {}
        values = [*args, *kwargs.values()] if kwargs else args
        restored, index = values, 0
        for codec in self.codecs_for(len(args), *kwargs) if kwargs else self.codecs_for(len(args)):
            if type(values[index]) not in codec.plain:
                if restored is args:
                    restored = args.copy()  # the context keeps the plain JSON
                try:
                    restored[index] = codec.restore(values[index])
                except (Incomplete, UnknownPart) as error:
                    raise Mismatch(str(error)) from None
            index += 1  # noqa: SIM113 (this runs for every task, and enumerate costs as much as the rest)
        if not kwargs:
            return restored, kwargs
        return restored[: len(args)], dict(zip(kwargs, restored[len(args) :], strict=True))

    @property
    def stored_signature(self) -> StoredSignature:
        return stored_signature_of(self._signature)

    @cached_property
    def result(self) -> Codec:
        try:
            annotation, problem = self._resolve(self._signature.return_annotation)
        except Unresolved as error:  # plain JSON still arrives as it is, and any other result is refused
            annotation, problem = Any, str(error)
        return Codec(annotation, f"the result of {self._task_name}", problem, sends_attributes=True)

    def _bind(self, count: int, *names: str) -> list[Codec]:
        """A codec for each positional argument, and then for each keyword."""
        if problem := misfit_in(self._task_name, self._signature, count, names):
            raise Mismatch(problem)
        parameters = self._signature.parameters.values()
        positional = [each for each in parameters if each.kind <= _Parameter.VAR_POSITIONAL]
        positional = positional[self._inserted(positional, count, names) :]
        keywords = {
            each.name: each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }
        other_keywords = [each for each in parameters if each.kind is each.VAR_KEYWORD]
        codecs = []
        for index in range(count):
            parameter = positional[min(index, len(positional) - 1)]
            is_named = parameter.kind is not parameter.VAR_POSITIONAL
            codecs.append(self._codec(parameter, repr(parameter.name) if is_named else str(index + 1)))
        return codecs + [self._codec(keywords.get(name) or other_keywords[0], repr(name)) for name in names]

    def _inserted(self, positional: list[inspect.Parameter], count: int, names: Collection[str]) -> int:
        """Counts the arguments that an unreadable wrapper puts first: the missing ones, if annotations allow."""
        open_ones = [each for each in positional if each.default is MAY_BE_INSERTED and each.name not in names]
        lacking = len(open_ones) - count
        if lacking <= 0 or not count or self._is_sendable(open_ones[-1]) is False:
            return 0
        return 0 if any(map(self._is_sendable, open_ones[:lacking])) else lacking

    def _is_sendable(self, parameter: inspect.Parameter) -> bool | None:
        """None if it has no annotation that tells."""
        try:
            annotation = self._resolve(parameter.annotation)[0]
        except Unresolved:
            return False
        return None if annotation is Any else has_json_form(annotation)

    def _codec(self, parameter: inspect.Parameter, name: str) -> Codec:
        label = f"argument {name} of {self._task_name}"
        try:
            annotation, problem = self._resolve(parameter.annotation)
        except Unresolved as error:
            raise ArgumentError(f"{label} cannot be restored: {error}") from None
        if parameter.default is None and annotation is not Any:
            annotation = typing.Optional[annotation]  # noqa: UP045
        return Codec(annotation, label, problem)

    def _resolve(self, annotation: Any) -> tuple[Any, str | None]:
        if annotation is _Parameter.empty or not self._resolver:
            return Any, None
        return self._resolver.resolve(annotation)
