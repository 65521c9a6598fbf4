"""What the store is told to write. Values travel as text, because Lua's JSON would round numbers."""

from typing import Literal, NamedTuple

from msgspec import Struct

from gisila.message import Failure

WAITS = -1  # as a delay: until its workflow starts it


class Destination(NamedTuple):
    queue: str  # empty: where workers published the task, or else the default queue
    task: str
    delay: int = 0
    eta: int = 0


class Extras(Struct, omit_defaults=True):
    """The rarer parts of one message."""

    dedupe: str | None = None
    is_named: bool = False  # the caller knew its id before it was sent, so the id may be in use
    fork: str | None = None  # the group with which it starts


Outgoing = tuple[Destination, str, bytes, Extras | None]  # with the id, and the record after the store's own fields


class Letter(Struct):
    cause: str  # the JSON of a Cause
    message: str
    ttl: int


class Transition(Struct, omit_defaults=True):
    """What becomes of one claimed task. The store applies it, with all that follows, only for the lease's holder."""

    id: str
    queue: str
    to: Literal["success", "failure", "revoked", "queue", "head", "claimed"]
    changes: dict[str, int | str] = {}  # to its header; False removes a field
    delay: int = 0
    ttl: int = 0  # of its result; zero keeps none
    value: str = ""
    letter: Letter | None = None
    error: Failure | None = None  # why it is revoked. Results share it, so it must be one of a few.
    refund: bool = False  # it did not use its shared rate limit after all
