"""Works out which calls a decorated handler accepts.

`inspect.signature` reports the function inside a `functools.wraps` wrapper. That is wrong for a wrapper that supplies
an argument or takes one of its own. So this module reads, in the wrapper's source, how it calls that function.
"""

import ast
import asyncio
import inspect
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter, Signature
from keyword import iskeyword
from types import MethodType
from typing import Any, ForwardRef

Function = Callable[..., Any]
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
# The functions and methods that only read a dict, by name: built-in ones, serializers and those of a logger.
_READERS = {"all", "any", "bool", "dict", "format", "frozenset", "len", "list", "print", "repr", "set", "sorted", "str"}
_READERS |= {
    "tuple",
    "deepcopy",
    "dumps",
    "pformat",
    "debug",
    "info",
    "warning",
    "error",
    "exception",
    "critical",
    "log",
}

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _inspect = partial(inspect.signature, annotation_format=Format.FORWARDREF)  # a name may not be defined yet
else:
    _inspect = inspect.signature


class _Supplied:
    def __repr__(self) -> str:
        return "..."


MAY_BE_SUPPLIED = _Supplied()  # the default of a parameter that a wrapper may supply by keyword
MAY_BE_INSERTED = _Supplied()  # and of one that it may supply at any position


def signature_of(function: Any) -> Signature:
    """The parameters that a caller can give, each with the annotation of the parameter that its value reaches."""
    if isinstance(function, MethodType):
        return _inspect(partial(_with_signature(signature_of(function.__func__)), None))
    if isinstance(function, partial) and not hasattr(function, "__wrapped__"):
        return _inspect(partial(_with_signature(signature_of(function.func)), *function.args, **function.keywords))
    is_object = not isinstance(function, type) and inspect.isfunction(type(function).__call__)
    if getattr(function, "__signature__", None) is not getattr(_inside(function), "__signature__", None):
        return _inspect(function)  # its author has said what it takes
    if hasattr(function, "__wrapped__") and not isinstance(function, partial):
        wrapper = MethodType(type(function).__call__, function) if is_object else function
        return _Wrapper(wrapper, function.__wrapped__).signature()
    if is_object and not isinstance(function, partial):
        return signature_of(MethodType(type(function).__call__, function))
    return _inspect(function, follow_wrapped=not isinstance(function, partial))


def innermost(function: Any) -> Any:
    """The function whose module defines the names in the handler's annotations."""
    while inner := _inside(function):
        function = inner
    is_object = not isinstance(function, type) and inspect.isfunction(type(function).__call__)
    return innermost(type(function).__call__) if is_object else function


def is_context(parameter: Parameter) -> bool:
    annotation = getattr(parameter.annotation, "__forward_arg__", parameter.annotation)
    name = annotation if isinstance(annotation, str) else getattr(annotation, "__name__", "")
    is_positional = parameter.kind <= Parameter.POSITIONAL_OR_KEYWORD
    return is_positional and (parameter.name == "ctx" or name.strip("'\"").rpartition(".")[2] == "TaskContext")


def _inside(function: Any) -> Any:
    return function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)


def _with_signature(signature: Signature) -> Function:
    def function() -> None: ...

    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


@dataclass
class _Call:
    """How a wrapper calls the function inside it. An argument is the name of the wrapper's own parameter, or None."""

    leading: list[str | None] = field(default_factory=list)  # before `*args`
    derived: dict[str, int] = field(default_factory=dict)  # parameters that keep their position, in an expression
    skipped: int | None = None  # 0 for `*args`, 1 for `*args[1:]`, None if the call has neither
    trailing: int = 0
    keywords: dict[str, str | None] = field(default_factory=dict)
    may_add_keywords: bool = False


class _Wrapper:
    def __init__(self, wrapper: Any, wrapped: Function) -> None:
        self._wrapper, self._wrapped = wrapper, wrapped
        self._inner = signature_of(wrapped)
        self._own: list[Parameter] = []
        self._values: dict[str, Any] = {}  # its closure, and `self`
        self._tree: ast.AST = ast.Pass()
        # A wrapper may be written in C, or have no source.
        with suppress(AttributeError, OSError, SyntaxError, TypeError, ValueError):
            code = wrapper.__code__
            self._own = list(_inspect(wrapper, follow_wrapped=False).parameters.values())
            if isinstance(wrapper, MethodType):
                self._values[code.co_varnames[0]] = wrapper.__self__
            for name, cell in zip(code.co_freevars, wrapper.__closure__ or (), strict=True):
                with suppress(ValueError):
                    self._values[name] = cell.cell_contents
            self._tree = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
        variadic = {each.kind: each.name for each in self._own}
        self._args, self._kwargs = variadic.get(Parameter.VAR_POSITIONAL), variadic.get(Parameter.VAR_KEYWORD)
        self._nodes = list(ast.walk(self._tree))
        self._assigned = [each.id for each in self._nodes if isinstance(each, ast.Name) and type(each.ctx) is ast.Store]
        # The parameters of a nested function hide the wrapper's own.
        declared = Counter(each.arg for each in self._nodes if isinstance(each, ast.arg))
        self._assigned += declared - Counter(each.name for each in self._own)
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}

    def signature(self) -> Signature:
        call, inner = self._read_call(), self._inner.parameters
        parameters = self._through(call) if call else self._guess()
        if self._kwargs and (not call or call.may_add_keywords or self._touches_keywords()):
            # It may take these out of `kwargs` for itself.
            for name in self._words():
                target = self._inner_named(name)
                annotation = target.annotation if target else Parameter.empty
                parameters.append(
                    Parameter(name, Parameter.KEYWORD_ONLY, default=MAY_BE_SUPPLIED, annotation=annotation)
                )
        parameters = _in_order(parameters)
        starts_with_context = parameters and is_context(parameters[0])
        if starts_with_context and [*map(is_context, inner.values())] == [True] and not _required(parameters[1:]):
            del parameters[1:]  # such a handler accepts any arguments, and reads them from the context
        return Signature(parameters, return_annotation=self._inner.return_annotation)

    def _inner_at(self, index: int) -> Parameter | None:
        inner = [each for each in self._inner.parameters.values() if each.kind <= each.VAR_POSITIONAL]
        if index < len(inner):
            return inner[index]
        return next((each for each in inner if each.kind is each.VAR_POSITIONAL), None)

    def _inner_named(self, name: str) -> Parameter | None:
        others = (each for each in self._inner.parameters.values() if each.kind is each.VAR_KEYWORD)
        return self._inner.parameters.get(name) or next(others, None)

    def _through(self, call: _Call) -> list[Parameter]:
        inner = list(self._inner.parameters.values())
        positional = [each for each in inner if each.kind <= Parameter.POSITIONAL_OR_KEYWORD]
        reached = {source: self._inner_at(index) for index, source in enumerate(call.leading)}
        reached |= {source: self._inner_named(name) for name, source in call.keywords.items()}
        derived = {name: self._inner_at(index) for name, index in call.derived.items()}
        parameters = [
            self._own_parameter(each, reached.get(each.name), derived.get(each.name))
            for each in self._own
            if each.kind not in _VARIADIC
        ]
        parameters += [Parameter(f"_{index}", Parameter.POSITIONAL_ONLY) for index in range(call.skipped or 0)]
        supplied = positional[: len(call.leading)]
        if call.trailing and not self._inner_at(len(positional)):  # or else they may go to its `*args`
            supplied += positional[-call.trailing :]
        by_position = bool(self._args)
        for each in inner:
            if each in supplied:
                continue
            if each.name in call.keywords:
                by_position = False
            elif each.kind is Parameter.VAR_POSITIONAL:
                parameters += [each] if by_position else []
            elif each.kind is Parameter.VAR_KEYWORD:
                parameters += [each] if self._kwargs else []
            else:
                if call.may_add_keywords and each.default is each.empty and each.kind is not each.POSITIONAL_ONLY:
                    each = each.replace(default=MAY_BE_SUPPLIED)
                if by_position and each.kind is not each.KEYWORD_ONLY:
                    parameters.append(each if self._kwargs else each.replace(kind=each.POSITIONAL_ONLY))
                elif self._kwargs and each.kind is not each.POSITIONAL_ONLY:
                    parameters.append(each.replace(kind=each.KEYWORD_ONLY))
        return parameters

    def _own_parameter(self, own: Parameter, reached: Parameter | None, likely: Parameter | None) -> Parameter:
        """Its value reaches one inner parameter as it is, or is likely to have the type of another."""
        if target := reached or (likely if likely and is_context(likely) else None):
            return own.replace(name="ctx" if target.name == "ctx" else own.name, annotation=target.annotation)
        for node in self._nodes:  # `functools.wraps` has replaced its annotations, so only the source has them
            if isinstance(node, ast.arg) and node.arg == own.name and node.annotation:
                text = ast.unparse(node.annotation).strip("'")
                if text.rpartition(".")[2] not in ("Any", "object"):
                    module = self._wrapper.__globals__.get("__name__")
                    return own.replace(annotation=ForwardRef(text, module=module))
        # As it is, it has the annotation of the inner parameter of the same name, if there is one.
        return own.replace(annotation=likely.annotation) if likely else own

    def _guess(self) -> list[Parameter]:
        """Without a call to read, the wrapper is taken to pass its arguments on, and perhaps to add some."""
        inner = list(self._inner.parameters.values())
        if self._own and not self._args and not self._kwargs:
            return self._pair_by_position() if _required(inner) <= len(self._own) else self._own
        if not self._only_hands_over():
            inner = [each.replace(default=MAY_BE_INSERTED) if _required([each]) else each for each in inner]
        return inner + [each for each in self._own if each.kind is each.KEYWORD_ONLY]

    def _pair_by_position(self) -> list[Parameter]:
        positional = [each for each in self._own if each.kind is not each.KEYWORD_ONLY]
        if (required := _required(positional)) and not self._inner_at(required - 1):
            return self._own  # it keeps some for itself
        targets = {each.name: self._inner_at(index) for index, each in enumerate(positional)}
        targets |= self._inner.parameters
        return [self._own_parameter(each, targets.get(each.name), None) for each in self._own]

    def _only_hands_over(self) -> bool:
        """Whether it leaves the call to a helper, as in `retry(function, 3, *args)`, and supplies nothing by name."""
        calls = list(self._calls())
        keywords = {keyword.arg for node, _ in calls for keyword in node.keywords}
        adds = keywords & self._inner.parameters.keys() or self._touches_keywords(writing=True)
        return bool(calls) and all(start is None for _, start in calls) and not adds

    def _calls(self) -> Iterator[tuple[ast.Call, int | None]]:
        """Each call that may reach the function, with the index at which its arguments start, if that is known."""
        for node in self._nodes:
            if isinstance(node, ast.Call):
                callees = [self._evaluate(each) is self._wrapped for each in (node.func, *node.args)]
                if callees[0]:
                    yield node, 0
                elif any(callees) and any(isinstance(each, ast.Starred) for each in node.args):
                    start = callees.index(True)
                    yield node, start if self._forwards(node.func, start) else None

    def _forwards(self, callee: ast.expr, start: int) -> bool:
        """Whether the callee is known to give the function all that follows it. Another may keep some for itself."""
        match callee, start:
            case ast.Attribute(_, "run_in_executor"), 2:
                return True
            case ast.Attribute(owner, "submit"), 1:
                return issubclass(self._class_of(owner), Executor)
            case ast.Attribute(owner, "run"), 1:
                return self._class_of(owner) is Context
        return start == 1 and any(self._evaluate(callee) is each for each in (asyncio.to_thread, partial))

    def _class_of(self, node: ast.expr) -> type:
        if isinstance(node, ast.Name) and node.id in self._assigned:
            node = self._only_value_of(node.id)
        if not isinstance(node, ast.Call):
            return type(self._evaluate(node))
        maker = self._evaluate(node.func)
        return Context if maker is copy_context else maker if isinstance(maker, type) else object

    def _read_call(self) -> _Call | None:
        """None unless all the wrapper's calls of the function give it the same positions."""
        calls = [None if start is None else self._read(node, start) for node, start in self._calls()]
        if not calls or None in calls:
            return None
        first, *others = filter(None, calls)
        for other in others:
            if (first.leading, first.skipped, first.trailing) != (other.leading, other.skipped, other.trailing):
                return None
            first.may_add_keywords |= other.may_add_keywords or first.keywords != other.keywords
            first.keywords = dict(first.keywords.items() & other.keywords.items())
        return first

    def _read(self, node: ast.Call, start: int) -> _Call | None:
        call = _Call(may_add_keywords=self._evaluate(node.func) is partial or self._touches_keywords(writing=True))
        own = [each.name for each in self._own if each.kind <= each.POSITIONAL_OR_KEYWORD]
        for item in self._flatten(node.args[start:], ()):
            match item:
                case ast.Starred(ast.Name(self._args)) if call.skipped is None:
                    call.skipped = 0
                case ast.Starred(ast.Subscript(ast.Name(self._args), ast.Slice(ast.Constant(int(count)), None, None))):
                    call.skipped = count
                case ast.Starred():
                    return None
                case _ if call.skipped is None:
                    index = len(call.leading)
                    names = {each.id for each in ast.walk(item) if isinstance(each, ast.Name)}
                    call.derived |= {name: index for name in own[index : index + 1] if name in names}
                    call.leading.append(self._parameter_in(item))
                case _:
                    call.trailing += 1
        if call.skipped and len(own) + call.skipped == len(call.leading):  # as in `f(check(args[0]), *args[1:])`
            call.leading, call.skipped = call.leading[: len(own)], 0
        passes_keywords = False
        for keyword in node.keywords:
            if keyword.arg:
                call.keywords[keyword.arg] = self._parameter_in(keyword.value)
            elif isinstance(keyword.value, ast.Name) and keyword.value.id == self._kwargs:
                passes_keywords = True
            else:
                call.may_add_keywords = passes_keywords = True
        is_whole = (call.skipped is not None) == bool(self._args) and passes_keywords >= bool(self._kwargs)
        return call if is_whole else None

    def _flatten(self, items: list[ast.expr], opened: tuple[str, ...]) -> Iterator[ast.expr]:
        """Spells out `*args` after an assignment such as `args = (session, *args)`."""
        for item in items:
            match item:
                case ast.Starred(ast.Tuple(parts) | ast.List(parts)):
                    yield from self._flatten(parts, opened)
                case ast.Starred(ast.BinOp(left, ast.Add(), right)):
                    yield from self._flatten([ast.Starred(left), ast.Starred(right)], opened)
                case ast.Starred(ast.Name(name)) if name in self._assigned and name not in opened:
                    yield from self._flatten([ast.Starred(self._only_value_of(name))], (*opened, name))
                case _:
                    yield item

    def _only_value_of(self, name: str) -> ast.expr:
        blocks = [self._tree, *(each for each in self._nodes if isinstance(each, ast.With | ast.AsyncWith | ast.Try))]
        for statement in (each for block in blocks for each in getattr(block, "body", ())):
            match statement:
                case ast.Assign([ast.Name(target)], value) if target == name and self._assigned.count(name) == 1:
                    return value
        for node in self._nodes:
            match node:
                case ast.withitem(value, ast.Name(target)) if target == name and self._assigned.count(name) == 1:
                    return value
        return ast.Constant(None)

    def _parameter_in(self, node: ast.expr) -> str | None:
        return node.id if isinstance(node, ast.Name) and node.id not in self._assigned else None

    def _evaluate(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return inspect.getattr_static(self._evaluate(node.value), node.attr, None)
        if not isinstance(node, ast.Name):
            return None
        is_global = node.id not in self._values and node.id in self._wrapper.__code__.co_names
        return (self._wrapper.__globals__ if is_global else self._values).get(node.id)

    def _touches_keywords(self, writing: bool = False) -> bool:
        """Whether it uses `kwargs` other than to pass it on or to read it. With `writing`, `pop` does not count."""
        methods = ("copy", "get", "items", "keys", "values", *["pop"] * writing)
        uses = [each for each in self._nodes if isinstance(each, ast.Name) and each.id == self._kwargs]
        return not all(type(each.ctx) is ast.Load and self._is_only_read(each, methods) for each in uses)

    def _is_only_read(self, node: ast.AST, methods: tuple[str, ...]) -> bool:
        match parent := self._parents.get(node):
            case ast.keyword(None) | ast.Subscript(_, _, ast.Load()) | ast.Starred() | ast.FormattedValue():
                return True
            case (
                ast.Compare() | ast.BinOp() | ast.UnaryOp() | ast.If() | ast.Assert() | ast.For() | ast.comprehension()
            ):
                return True
            case ast.Attribute(_, method):
                return method in methods
            case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
                return name in _READERS
            case ast.IfExp(test) if test is node:
                return True
            case ast.Dict(keys, values) if any(not key and it is node for key, it in zip(keys, values, strict=True)):
                return True
            case ast.keyword() | ast.Tuple() | ast.List() | ast.Dict() | ast.BoolOp() | ast.IfExp():
                return self._is_only_read(parent, methods)
        return False

    def _words(self) -> list[str]:
        """The texts in its code and its closure that could name a parameter."""
        values = [*self._wrapper.__code__.co_consts, *self._values.values()]
        values += [item for each in values if type(each) in (tuple, list, set, frozenset) for item in each]
        return [each for each in values if type(each) is str and each.isidentifier() and not iskeyword(each)]


def _required(parameters: list[Parameter]) -> int:
    return sum(each.default is each.empty and each.kind not in _VARIADIC for each in parameters)


def _in_order(parameters: list[Parameter]) -> list[Parameter]:
    """Makes a valid signature of them. Of two that share a name, the first stays."""
    first = {each.name: each for each in reversed(parameters)}
    ordered = [each for each in parameters if first[each.name] is each]
    ordered.sort(key=lambda each: max(each.kind, Parameter.POSITIONAL_OR_KEYWORD))
    last_unnamed = max((index for index, each in enumerate(ordered) if each.kind is each.POSITIONAL_ONLY), default=-1)
    has_default = False
    for index, each in enumerate(ordered):
        if each.kind <= Parameter.POSITIONAL_OR_KEYWORD:
            if has_default and each.default is each.empty:
                each = each.replace(default=MAY_BE_SUPPLIED)
            has_default = each.default is not each.empty
            ordered[index] = each.replace(kind=each.POSITIONAL_ONLY) if index < last_unnamed else each
    return ordered
