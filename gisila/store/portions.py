"""Work on values that may be large, split so that no script is long."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gisila.store.request import Op, T

Item = TypeVar("Item")


def in_portions(items: Sequence[Item], most: int, act: Callable[[Sequence[Item]], Op[list[T]]]) -> Op[list[T]]:
    """Offers `act` up to `most` items at a time. It answers for as many of the first as fit, and for at least one."""
    answers: list[T] = []
    while len(answers) < len(items):
        answers += yield from act(items[len(answers) : len(answers) + most])
    return answers
