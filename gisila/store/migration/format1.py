"""What format 1 stored, as JSON. Users' values stay bytes, so that they arrive as they were sent.

A message carried the rest of its chain in `then`. Of a long chain it carried the next step, and the others were lines
of the list `sequel:<id of the last step>`. A large message lay in `large:<queue>`, and a ticket took its place.
"""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from gisila.names import NAME_PATTERN
from gisila.protocol.message import Failure, Result

Id = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
Milliseconds = Annotated[int, Meta(ge=0)]
match_id = re.compile(rb'\{"id":"([0-9a-f]{32})"').match
match_ticket = re.compile(rb'\{"id":"(\w+)","task":"[^"]*"\.\.\.(.*)').fullmatch  # gives the id and the body's ending


class Call(Struct):
    id: Id
    task: Name
    args: Raw = Raw(b"[]")
    kwargs: Raw = Raw()
    headers: Raw = Raw()
    max_retries: int | None = None


class StoredStep(Call, tag="step"):
    queue: Annotated[str, Meta(pattern=f"^$|{NAME_PATTERN}")] = ""
    delay: Milliseconds = 0
    immutable: bool = False


class Fork(Struct, tag="fork"):
    id: Id
    branches: "list[Annotated[list[StoredStep | Fork], Meta(min_length=1)]]"


class Message(Call):
    retries: int = 0
    expires_in: Milliseconds | None = None
    expires_at: Milliseconds | None = None
    dedupe: str | None = None
    schedule: str | None = None
    slot: Milliseconds | None = None
    then: list[StoredStep | Fork] = []
    sequel: tuple[Id, str, int] | None = None  # the last step's id and task, and how many steps are left
    branch: tuple[Id, int] | None = None  # the group that gets the chain's last result, and under which index
    deliveries: int = 1
    crashes: int = 0
    alone: bool = False
    unknown_since: Milliseconds | None = None
    note: str = ""
    at: Milliseconds = 0
    due: Milliseconds = 0


class DeadLetter(Struct):
    id: str
    queue: str
    reason: str
    error: Failure
    at: int
    message: bytes
    later_steps: list[StoredStep | Fork] = []  # what its sequel held


class Interruption(Struct):
    """Why a worker's messages go back."""

    note: str
    is_crash: bool = True


class RunningTask(Struct):
    id: str
    task: str
    seconds: float


class Activity(Struct):
    running: list[RunningTask] = []


decode_message = msgspec.json.Decoder(Message).decode
decode_letter = msgspec.json.Decoder(DeadLetter).decode
decode_result = msgspec.json.Decoder(Result).decode
_decode_node = msgspec.json.Decoder(StoredStep | Fork).decode


def decode_sequel_line(line: bytes) -> StoredStep | Fork:
    """A line is the ids of all that the node holds, a space, and the node."""
    node: StoredStep | Fork = _decode_node(line.partition(b" ")[2])
    return node
