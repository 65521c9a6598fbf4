"""A schedule as its leading beat knows it."""

from msgspec import Struct

from gisila.beat.plan import next_slot
from gisila.protocol.message import Message, Payload, encode, header_of
from gisila.schedules.entry import BeatEntry
from gisila.schedules.occurrences import has_slots
from gisila.store.schedules.schedules import Row
from gisila.store.schedules.state import Trigger
from gisila.times import to_epoch_ms


class Loaded(Struct):
    """What a source knows about a schedule."""

    row: Row
    entry: BeatEntry
    message: Message  # every run is a copy of it
    queue: str  # empty: where workers published the task


def _stored_form(loaded: Loaded) -> bytes:
    entry, message = loaded.entry, loaded.message
    fields = {
        "schedule": loaded.row.id,
        "max_retries": entry.max_retries,
        "expires_in": entry.expires_ms,
        "dedupe": None if entry.concurrency_policy == "Allow" else f"|{loaded.row.id}",
    }
    header = header_of({name: value for name, value in fields.items() if value is not None})
    return b"%b %b%b" % (message.task.encode(), header, encode(Payload(message.args, message.kwargs)))


class Tracked:
    __slots__ = (
        "cursor",
        "entry",
        "error",
        "id",
        "indexed",
        "is_held",
        "is_polled",
        "is_waiting",
        "message",
        "offset",
        "position",
        "route",
        "triggers",
        "uid",
    )

    def __init__(self, loaded: Loaded, namespace: str, resumed: int) -> None:
        """`resumed` is when the queue-wide suspension last ended."""
        row, entry = loaded.row, loaded.entry
        self.id = row.id
        self.uid = row.record.uid
        self.entry = entry
        self.route = loaded.queue or f"|{entry.task_name}"
        self.message = _stored_form(loaded)
        self.offset = entry.jitter_offset(namespace)
        self.is_polled = not has_slots(entry.schedule)
        self.is_held = row.paused or row.suspended
        self.is_waiting = row.record.waiting
        self.triggers: list[Trigger] = row.record.pending
        self.indexed = row.due
        self.error: type[Exception] | None = None  # of its last evaluation
        self.position: str = row.details[0].decode()

        stored = self.position.partition(" ")[2]
        times = [int(stored) if stored else None, to_epoch_ms(entry.last_run) if entry.last_run else None]
        if not self.is_polled:  # for those, the cursor is the `last` that `is_due` gets
            times.append(max(resumed, row.record.resumed) or None)
        self.cursor = max((time for time in times if time is not None), default=None)

    def due_after(self, cursor: int | None) -> int | None:
        """When the slot after `cursor` is to run, if that is known."""
        if self.is_held or self.is_polled or cursor is None:
            return None
        return next_slot(self.entry, cursor) + self.offset

    def first_due(self) -> int | None:
        """When the beat has to act after reading it. Zero is at once."""
        due = self.due_after(self.cursor)
        is_new = self.cursor is None and not (self.is_held or self.is_polled)
        return 0 if self.triggers or is_new or due != self.indexed else due
