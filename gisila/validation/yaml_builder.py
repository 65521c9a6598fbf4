"""Builds one document from a YAML parser's events, so that scalars and merges mean what they mean to kubectl."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gisila.validation import scalars
from gisila.validation.document import MAX_DEPTH, TOO_DEEP, Document, Location, Surprise, Unreadable

MAX_ALIASED_VALUES = 1_000_000  # a few lines of aliases can stand for billions

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_HINTS = {
    r": +[*@]": "if a value starts with * or @, as cron expressions do, put it in quotes",
    r"(?m)^ *\t": "indent with spaces, not tabs",
    "\xa0": "there is a no-break space on this line or the one above",
    r"\{\{": "render a template first",
}


class YamlBuilder:
    def __init__(self, text: str, first_line: int) -> None:
        self._text = text
        self._events: Iterator[Any] = yaml.parse(text, _Parser)
        self._first_line = self._line = first_line
        self._document = Document(None, first_line)
        self._anchors: dict[str, tuple[Any, int]] = {}  # each value, and how many values it holds
        self._count = self._aliased = 0

    def build(self) -> Document:
        try:
            next(self._events)
            if isinstance(next(self._events), yaml.DocumentStartEvent):
                self._document.body = self._value(next(self._events), (), in_flow=False)
                self._refuse_more(next(self._events))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            raise Unreadable(self._first_line, f"not valid YAML: {error.reason}") from None
        except ValueError as error:
            raise Unreadable(self._line, str(error)) from None
        return self._document

    def _refuse_more(self, end: Any) -> None:
        """kubectl would apply the first document and drop the rest without a word."""
        if not isinstance(next(self._events), yaml.StreamEndEvent):
            self._line = self._first_line + end.start_mark.line
            raise ValueError("kubectl reads nothing after this line: save the file with LF or CRLF line ends")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> Unreadable:
        index = error.problem_mark.line if error.problem_mark else 0
        nearby = "\n".join(self._text.splitlines()[max(index - 1, 0) : index + 1])
        hints = [hint for pattern, hint in _HINTS.items() if re.search(pattern, nearby)]
        problem = f"not valid YAML: {error.problem} {error.context or ''}".strip()
        return Unreadable(self._first_line + index, "; ".join([problem, *hints]))

    def _value(self, event: Any, location: Location, in_flow: bool) -> Any:
        self._line = self._first_line + event.start_mark.line
        self._document.lines.setdefault(location, self._line)
        if len(location) > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor))
        count_before = self._count
        self._count += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, location, in_flow)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(location, bool(event.flow_style))
        else:
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*location, len(value)), bool(event.flow_style)))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count_before)
        return value

    def _alias(self, name: str) -> Any:
        if name not in self._anchors:
            raise ValueError(f"*{name} names no anchor above it in this document: put it in quotes if it is text")
        value, count = self._anchors[name]
        self._count += count
        self._aliased += count
        if self._aliased > MAX_ALIASED_VALUES:
            raise ValueError(f"aliases stand for more than {MAX_ALIASED_VALUES:,} values")
        return value

    def _scalar(self, event: Any, location: Location, in_flow: bool) -> scalars.Scalar:
        text: str = event.value
        if "\ufffd" in text:
            self._document.surprises.append(Surprise(location, "has bytes that are not UTF-8, which kubectl replaces"))
        # kubectl's parser is older than ours, and refuses these two.
        if in_flow and not event.style and "?" in text:
            raise ValueError("a value with ? needs quotes inside { } or [ ]")
        if event.style == '"' and "\\/" in self._text[event.start_mark.index : event.end_mark.index].replace(
            "\\\\", ""
        ):
            raise ValueError("kubectl does not know the escape \\/: write /")
        if event.tag:
            return scalars.read_tagged(event.tag, text)
        if event.style:
            return text
        value = scalars.read_plain(text)
        if scalars.is_surprising(text, value):
            surprise = f"{text} is read as {json.dumps(value)}: put it in quotes if it is text"
            self._document.surprises.append(Surprise(location, surprise, is_about_type=True))
        return value

    def _mapping(self, location: Location, in_flow: bool) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        written: set[str] = set()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if isinstance(event, yaml.ScalarEvent) and event.value == "<<" and not event.style:
                self._merge(mapping, written, location, self._value(next(self._events), location, in_flow))
                continue
            key = self._value(event, location, in_flow)
            if isinstance(key, dict | list):
                raise ValueError("a key must be text (a template must be rendered first)")
            key = scalars.as_key(key)
            child = (*location, key)
            if key in written:
                self._document.surprises.append(Surprise(child, "is written twice, and only the last counts"))
            written.add(key)
            self._document.lines[child] = self._line
            mapping[key] = self._value(next(self._events), child, in_flow)
        return mapping

    def _merge(self, mapping: dict[str, Any], written: set[str], location: Location, merged: Any) -> None:
        for source in reversed(merged) if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise ValueError("<< takes a mapping or a list of mappings")
            for key in sorted(written & source.keys()):
                self._document.surprises.append(
                    Surprise((*location, key), "is replaced by the << below it: put << first")
                )
            mapping |= source
