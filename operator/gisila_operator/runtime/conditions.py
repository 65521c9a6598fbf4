"""Conditions that follow kstatus, so that `kubectl wait`, `helm --wait`, Flux and Argo CD read them rightly. No I/O."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from gisila.resources import SpecError
from gisila.resources.status import Condition, Status
from gisila.terminal import printable

LONGEST_MESSAGE = 1000
S = TypeVar("S", bound=Status)


class ConditionUpdate(NamedTuple):
    """What a condition should say now. `with_conditions` adds the time of its last transition."""

    type: str
    holds: bool | None
    reason: str
    message: str


class KubernetesEvent(NamedTuple):
    """What a Kubernetes Event says. The reporter adds the object that it is about."""

    type: Literal["Normal", "Warning"]
    reason: str
    message: str


class Readiness(NamedTuple):
    """A resource's Ready, Reconciling and Stalled conditions. Make one with the four functions below."""

    reason: str
    message: str
    is_ready: bool = False
    is_reconciling: bool = False
    is_stalled: bool = False

    def conditions(self) -> list[ConditionUpdate]:
        reason, message = self.reason, self.message
        return [
            ConditionUpdate("Ready", self.is_ready, reason, message),
            ConditionUpdate("Reconciling", self.is_reconciling, reason, message if self.is_reconciling else ""),
            ConditionUpdate("Stalled", self.is_stalled, reason, message if self.is_stalled else ""),
        ]

    def event(self) -> KubernetesEvent:
        return KubernetesEvent("Warning" if self.is_stalled else "Normal", self.reason, self.message)


def ready(reason: str, message: str) -> Readiness:
    return Readiness(reason, message, is_ready=True)


def updating(reason: str, message: str) -> Readiness:
    """Working, though not yet as last specified."""
    return Readiness(reason, message, is_ready=True, is_reconciling=True)


def waiting(reason: str, message: str) -> Readiness:
    """Not working, for a cause that may well pass by itself."""
    return Readiness(reason, message, is_reconciling=True)


def stalled(reason: str, message: str) -> Readiness:
    """Not working until someone changes something."""
    return Readiness(reason, message, is_stalled=True)


def worst(outcomes: Iterable[Readiness]) -> Readiness:
    """Among equals the first, since earlier steps cause the troubles of later ones."""
    return max(outcomes, key=lambda readiness: (readiness.is_stalled, not readiness.is_ready, readiness.is_reconciling))


class NotReady(Exception):
    """Ends a step of a reconciler early."""

    def __init__(self, readiness: Readiness) -> None:
        super().__init__(readiness.message)
        self.readiness = readiness


@contextmanager
def collecting(outcomes: list[Readiness]) -> Iterator[None]:
    """Adds the reason why the block ended early, if it did, so that independent steps still run."""
    try:
        yield
    except NotReady as error:
        outcomes.append(error.readiness)
    except SpecError as error:
        outcomes.append(stalled(error.reason, str(error)))


def condition(status: Status, type_: str) -> Condition | None:
    return next((each for each in status.conditions if each.type == type_), None)


def with_conditions(status: S, generation: int, updates: Iterable[ConditionUpdate], now: datetime) -> S:
    """Conditions that `updates` does not mention stay as they were."""
    conditions = {each.type: each for each in status.conditions}
    for type_, holds, reason, message in updates:
        value: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
        before = conditions.get(type_)
        since = before.last_transition_time if before and before.status == value else now.replace(microsecond=0)
        conditions[type_] = Condition(
            type=type_,
            status=value,
            reason=reason,
            message=fit_to_show(message),
            last_transition_time=since,
            observed_generation=generation,
        )
    return replace(status, observed_generation=generation, conditions=tuple(conditions.values()))


def is_transition(before: Status, readiness: Readiness) -> bool:
    was_ready, was_stalled = condition(before, "Ready"), condition(before, "Stalled")
    if not was_ready or not was_stalled:
        return True
    was = (was_ready.reason, was_ready.status == "True", was_stalled.status == "True")
    return was != (readiness.reason, readiness.is_ready, readiness.is_stalled)


def fit_to_show(text: str) -> str:
    """One bounded line with no password, whoever wrote it."""
    line = printable(" ".join(text.split()))
    return line if len(line) <= LONGEST_MESSAGE else line[: LONGEST_MESSAGE - 3] + "..."
