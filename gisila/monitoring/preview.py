"""A message in one line, even if it is cut short or was never a message."""

import re
from typing import NamedTuple

from gisila.monitoring.words import shortened
from gisila.protocol.message import UNREADABLE, Message, decode_message, encode

_LONGEST_ARGUMENTS = 200
_HEAD = re.compile(r'\{"id":"([^"]+)","task":"([^"]*)",?(?:.*?"args":\[)?')


class Preview(NamedTuple):
    id: str  # empty if it is malformed
    task: str
    arguments: str
    retries: int = 0
    note: str = ""
    is_unrunnable: bool = False


def read_message(text: str | bytes) -> Message | None:
    try:
        return decode_message(text)
    except UNREADABLE:
        return None


def preview(text: str, is_whole: bool) -> Preview:
    if message := read_message(text) if is_whole else None:
        arguments = shortened(describe_arguments(message), _LONGEST_ARGUMENTS)
        return Preview(message.id, message.task, arguments, message.retries, message.note, bool(message.unknown_since))
    if head := _HEAD.match(text):
        return Preview(head[1], head[2], shortened(text[head.end() :], _LONGEST_ARGUMENTS))
    return Preview("", "", shortened(text, _LONGEST_ARGUMENTS))


def describe_arguments(message: Message) -> str:
    """Like `2, "a", unit="kg"`."""
    keywords = (f"{name}={encode(value).decode()}" for name, value in message.kwargs.items())
    return ", ".join([*(encode(value).decode() for value in message.args), *keywords])
