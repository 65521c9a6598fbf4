"""Which pods go when a pool shrinks, and when they can. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple


class Member(NamedTuple):
    """A pod, with what its worker says of itself."""

    name: str
    is_ready: bool
    held: int = 0  # tasks
    is_retired: bool = False
    longest_run: float = 0.0  # seconds


def choose_leavers(members: Sequence[Member], count: int) -> list[Member]:
    """Idle pods first. Among busy ones the choice sticks, and falls on those whose tasks are likely to end first."""

    def order(member: Member) -> tuple[object, ...]:
        return bool(member.held), member.is_ready, not member.is_retired, member.longest_run, member.held, member.name

    return sorted(members, key=order)[: max(0, count)]


def removable(members: Sequence[Member], retired: Sequence[Member]) -> list[Member]:
    """Those of `retired` that may go now. A ReplicaSet takes unready pods first, whatever their deletion cost."""
    if any(member.held and not member.is_ready for member in members):
        return []
    return [member for member in retired if not member.held]
