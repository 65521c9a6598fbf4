"""Turns the public names into Markdown."""

import ast
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import griffe
from griffe import ParameterKind

from docgen.api import EXPORTED, NOT_CONSTRUCTED, Entry, lineage

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/reference/python.md"
HEAD = """\
<!-- Generated from the source by `make generate`. Do not edit. -->
# Python API

These are the signatures and docstrings of the public names. [Tasks](../tasks.md), [Hooks](../hooks.md) and
[Schedules](../schedules.md) explain the same things with examples.

Await a method that is `async` or returns a `Coroutine`. Its `_sync` form blocks instead, for code with no event loop.
A `Duration` is a `timedelta` or a number of seconds. Where a signature says `Client`, pass your `GisilaQueue`.
"""
INTRODUCTIONS = {
    "Exceptions": "Import these from `gisila`.",
    "Returned objects": "You get these from the names above, and need not import them.",
    "Options": "A parameter such as `**options: Unpack[CallOptions]` takes these keywords. Each is optional.",
}
_STARS = {ParameterKind.var_positional: "*", ParameterKind.var_keyword: "**"}
_DECORATORS = ("classmethod", "staticmethod", "abstractmethod")


def render(api: dict[str, list[Entry]]) -> str:
    parts = [HEAD.rstrip(), _contents(api)]
    for title, entries in api.items():
        parts += [f"## {title}", INTRODUCTIONS.get(title, "")]
        for entry in entries:
            parts += _entry(entry)
    return _formatted("\n\n".join(filter(None, parts)) + "\n")


def _formatted(page: str) -> str:
    """ruff lays out the code blocks, as it does on the other pages."""
    command = [sys.executable, "-m", "ruff", "format", f"--stdin-filename={PAGE}"]
    return subprocess.run(command, input=page, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def _contents(api: dict[str, list[Entry]]) -> str:
    rows = ["| Section | Names |", "|---|---|"]
    for title, entries in api.items():
        links = (f"[{entry.definition.name}](#{entry.definition.name.lower()})" for entry in entries)
        rows.append(f"| {title} | {', '.join(links)} |")
    return "\n".join(rows)


def _entry(entry: Entry) -> Iterator[str]:
    definition = entry.definition
    yield from (f"### {definition.name}", _code(_declaration(definition)), _docstring(definition))
    if isinstance(definition, griffe.Class) and (constructor := _constructor(definition)):
        yield _docstring(constructor)
    if attributes := [each for each in entry.members if isinstance(each, griffe.Attribute)]:
        yield "\n".join(["| Attribute | Type | Meaning |", "|---|---|---|", *map(_attribute_row, attributes)])
    methods = {each.name: each for each in entry.members if isinstance(each, griffe.Function)}
    for name, method in methods.items():
        if name.endswith("_sync") and name.removesuffix("_sync") in methods:
            continue  # shown with its async form
        forms = [_function(methods[each]) for each in (name, f"{name}_sync") if each in methods]
        yield from (f"#### `{definition.name}.{name}`", _code("\n".join(forms)), _docstring(method))


def _declaration(definition: griffe.Object) -> str:
    if isinstance(definition, griffe.Function):
        return _function(definition)
    if isinstance(definition, griffe.Attribute):
        return _variable(definition.name, definition.annotation, definition.value)
    assert isinstance(definition, griffe.Class)
    bases = ", ".join(map(str, _public_bases(definition)))
    constructor = _constructor(definition)
    body = _function(constructor).splitlines() if constructor else _fields(definition)
    head = f"class {definition.name}({bases})" if bases else f"class {definition.name}"
    return "\n    ".join([f"{head}:", *body]) if body else f"{head}: ..."


def _public_bases(cls: griffe.Class) -> Iterator[str | griffe.Expr]:
    """A base that only shares code gives way to its own bases."""
    resolved = {base.name: base for base in cls.mro()}
    for base in cls.bases:
        if str(base) in resolved and str(base) not in EXPORTED:
            yield from (each for each in _public_bases(resolved[str(base)]) if str(each) != "ABC")
        else:
            yield base


def _constructor(cls: griffe.Class) -> griffe.Function | None:
    if cls.name in NOT_CONSTRUCTED:
        return None
    found = next((owner.members["__init__"] for owner in lineage(cls) if "__init__" in owner.members), None)
    return found if isinstance(found, griffe.Function) else None


def _fields(cls: griffe.Class) -> list[str]:
    """Those of a struct, an enum or a TypedDict. Other classes describe their attributes in docstrings."""
    if not {"Struct", "StrEnum", "TypedDict"} & set(map(str, _public_bases(cls))):
        return []
    fields = [each for owner in reversed(lineage(cls)) for each in owner.members.values()]
    return [_variable(each.name, each.annotation, each.value) for each in fields if isinstance(each, griffe.Attribute)]


def _function(function: griffe.Function) -> str:
    decorators = "".join(f"@{name}\n" for name in _DECORATORS if name in function.labels)
    keyword = "async def" if "async" in function.labels else "def"
    return f"{decorators}{keyword} {function.name}({', '.join(_parameters(function))}) -> {function.returns}: ..."


def _parameters(function: griffe.Function) -> Iterator[str]:
    previous = None
    for parameter in function.parameters:
        kind = parameter.kind
        if previous is ParameterKind.positional_only and kind is not previous:
            yield "/"
        if kind is ParameterKind.keyword_only and previous not in (kind, ParameterKind.var_positional):
            yield "*"
        if kind in _STARS:
            yield _variable(_STARS[kind] + parameter.name, parameter.annotation, None)
        else:
            yield _variable(parameter.name, parameter.annotation, _default(function, parameter))
        previous = kind
    if previous is ParameterKind.positional_only:
        yield "/"


def _default(function: griffe.Function, parameter: griffe.Parameter) -> str | griffe.Expr | None:
    """A constant is shown by its value, since a reader cannot look up its name."""
    if isinstance(parameter.default, griffe.ExprName):
        constant = function.modules_collection[parameter.default.canonical_path]
        return str(constant.value)
    return parameter.default


def _variable(name: str, annotation: str | griffe.Expr | None, value: str | griffe.Expr | None) -> str:
    return name + (f": {annotation}" if annotation else "") + ("" if value is None else f" = {value}")


def _attribute_row(attribute: griffe.Attribute) -> str:
    cells = (f"`{attribute.name}`", _type(attribute), _docstring(attribute))
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def _type(attribute: griffe.Attribute) -> str:
    if attribute.annotation:
        return f"`{attribute.annotation}`"
    is_literal = isinstance(attribute.value, str)  # anything else is a griffe.Expr
    return f"`{type(ast.literal_eval(str(attribute.value))).__name__}`" if is_literal else ""


def _docstring(definition: griffe.Object) -> str:
    return definition.docstring.value if definition.docstring else ""


def _code(text: str) -> str:
    return f"```pyi\n{text}\n```"
