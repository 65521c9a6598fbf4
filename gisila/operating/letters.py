"""Dead letters by cause, and in bulk."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gisila.errors import ArgumentError
from gisila.store import Op
from gisila.store.tasks import dead
from gisila.store.tasks.dead import DeadSummary

_STEP = 200


class Selection(NamedTuple):
    """An empty part matches anything."""

    task: str = ""
    queue: str = ""
    error: str = ""  # its type

    def of(self, letters: Sequence[DeadSummary]) -> list[DeadSummary]:
        task, queue, error = self
        return [
            each
            for each in letters
            if task in ("", each.task) and queue in ("", each.queue) and error in ("", each.error.type)
        ]


class Cause(NamedTuple):
    newest: DeadSummary
    letters: int


def causes_of(letters: Sequence[DeadSummary]) -> list[Cause]:
    """Groups letters, which come newest first, by task and type of error. The commonest cause is first."""
    causes: dict[tuple[str, str], Cause] = {}
    for letter in letters:
        newest, count = causes.get((letter.task, letter.error.type), (letter, 0))
        causes[letter.task, letter.error.type] = Cause(newest, count + 1)
    return sorted(causes.values(), key=lambda cause: -cause.letters)


def replay(letters: Sequence[DeadSummary], on_progress: Callable[[int, int], None] = lambda *_: None) -> Op[int]:
    """Oldest first. Malformed messages stay."""
    readable = [letter for letter in letters if letter.reason != "malformed"]
    if letters and not readable:
        raise ArgumentError("a malformed message cannot be replayed: read its bytes, then discard it")
    return _in_steps(dead.replay, readable, on_progress)


def discard(letters: Sequence[DeadSummary], on_progress: Callable[[int, int], None] = lambda *_: None) -> Op[int]:
    return _in_steps(dead.discard, letters, on_progress)


def _in_steps(
    act: Callable[[Sequence[str]], Op[int]], letters: Sequence[DeadSummary], on_progress: Callable[[int, int], None]
) -> Op[int]:
    ids, count = [letter.id for letter in sorted(letters, key=lambda letter: letter.at)], 0
    for first in range(0, len(ids), _STEP):
        on_progress(first, len(ids))
        count += yield from act(ids[first : first + _STEP])
    return count
