"""Lifecycle events, in a stream that keeps about the last 10,000."""

import msgspec

from gisila.protocol.message import Event, encode
from gisila.store.request import Op, Script

BEGINNING = "0-0"
_EMIT = Script("history/emit")
_READ = Script("history/read")


def emit(event: Event) -> Op[None]:
    yield _EMIT(encode(event))


def newest_position() -> Op[str]:
    entries = yield _READ("newest_event")
    return entries[0][0].decode() if entries else BEGINNING


def read_events(position: str) -> Op[tuple[str, list[Event]]]:
    """Up to 1,000 events after `position`, and the position to go on from."""
    events = []
    for entry, (_, text) in (yield _READ("events", position)):
        position = entry.decode()
        events.append(msgspec.json.decode(text, type=Event))
        events[-1].at = int(position.partition("-")[0])
    return position, events
