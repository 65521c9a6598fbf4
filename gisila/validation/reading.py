"""Turns the bytes of a YAML or JSON file into the objects that kubectl would send."""

import json
import re
from collections.abc import Iterator
from typing import Any

from gisila.validation import scalars
from gisila.validation.document import MAX_DEPTH, TOO_DEEP, Document, Location, Unreadable
from gisila.validation.yaml_builder import YamlBuilder

_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)
_NOT_SPACE = re.compile(r"\S")


def decode(content: bytes) -> str:
    """Like kubectl, this obeys a byte order mark, and replaces what is not valid text."""
    return content.decode(json.detect_encoding(content), errors="replace")


def read_documents(text: str) -> Iterator[Document | Unreadable]:
    """Each object in the text. A `List` gives its items, and a broken document does not hide those after it."""
    for document in _read_json(text) or _read_yaml(text):
        if isinstance(document, Unreadable):
            yield document
        elif _is_too_deep(document.body):
            yield Unreadable(document.line, TOO_DEEP)
        else:
            yield from _unlist(document)


def _is_too_deep(body: Any) -> bool:
    level = [body]
    for _ in range(MAX_DEPTH + 1):
        containers = (value for value in level if isinstance(value, dict | list))
        level = [child for value in containers for child in (value.values() if isinstance(value, dict) else value)]
        if not level:
            return False
    return True


def _read_json(text: str) -> list[Document]:
    """Returns the JSON objects that follow one another in the text, or nothing if the text is anything else."""
    decoder = json.JSONDecoder(parse_float=_json_number, parse_int=_json_number, parse_constant=int)
    documents, position, line = [], 0, 1
    while start := _NOT_SPACE.search(text, position):
        line += text.count("\n", position, start.start())
        try:
            body, position = decoder.raw_decode(text, start.start())
            json.dumps(body, ensure_ascii=False).encode()  # refuses half a surrogate pair
        except (ValueError, OverflowError, RecursionError):
            return []
        documents.append(Document(body, line))
        line += text.count("\n", start.start(), position)
    return documents if text.lstrip().startswith("{") else []


def _json_number(text: str) -> int | float:
    return scalars.as_json_number(int(text) if text.lstrip("-").isdigit() else float(text))


def _read_yaml(text: str) -> Iterator[Document | Unreadable]:
    # kubectl cuts the text at these lines before it parses any YAML.
    parts = _SEPARATOR.split(text if text.endswith("\n") else f"{text}\n")
    line = 1
    for after_separator, part in zip(["", *parts[1::2]], parts[::2], strict=True):
        if after_separator.strip()[:1] not in ("", "#"):
            yield Unreadable(line - 1, "kubectl allows only a comment after ---")
        try:
            document = YamlBuilder(part, line).build()
            if document.body is not None:
                yield document
        except Unreadable as error:
            yield error
        line += part.count("\n") + 1


def _unlist(document: Document) -> Iterator[Document]:
    body = document.body
    if not (isinstance(body, dict) and "kind" in body and isinstance(body.get("items"), list)):
        yield document
        return
    items = [Document(item, document.line_of(("items", index))) for index, item in enumerate(body["items"])]
    owners: dict[Location, Document] = {("items", index): item for index, item in enumerate(items)}
    for location, line in document.lines.items():
        if owner := owners.get(location[:2]):
            owner.lines[location[2:]] = line
    for surprise in document.surprises:
        if owner := owners.get(surprise.location[:2]):
            owner.surprises.append(surprise._replace(location=surprise.location[2:]))
    for item in items:
        if isinstance(item.body, dict) and not item.body.keys() & {"kind", "apiVersion"}:
            item.body |= {"kind": str(body["kind"]).removesuffix("List"), "apiVersion": body.get("apiVersion")}
        yield from _unlist(item)
