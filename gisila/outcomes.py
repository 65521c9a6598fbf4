"""The transition for each way in which a claimed task can end, or go back."""

from typing import NamedTuple

from gisila.message import LATEST_TIME, Cause, Failure, Message, encode
from gisila.transition import Letter, Transition

_LONGEST_NOTE = 500


class Claimed(NamedTuple):
    """`raw` is the record as stored. A handler may have changed the arguments in `message`."""

    message: Message
    raw: bytes
    queue: str


def succeeded(claimed: Claimed, value: bytes, ttl: int) -> Transition:
    return Transition(claimed.message.id, claimed.queue, "success", ttl=ttl, value=value.decode())


def failed(claimed: Claimed, reason: str, failure: Failure, letter_ttl: int) -> Transition:
    letter = Letter(encode(Cause.of(reason, failure)).decode(), failure.message, letter_ttl)
    return Transition(claimed.message.id, claimed.queue, "failure", letter=letter)


def revoked(claimed: Claimed, error: Failure, ttl: int) -> Transition:
    return Transition(claimed.message.id, claimed.queue, "revoked", ttl=ttl, error=error)


def retried(claimed: Claimed, failure: Failure, delay: int) -> Transition:
    fresh = dict.fromkeys(("deliveries", "crashes", "unknown_since"), False)
    return _sent_again(claimed, delay, str(failure), retries=claimed.message.retries + 1, **fresh)


def postponed(claimed: Claimed, note: str, unknown_since: int, delay: int) -> Transition:
    return _sent_again(claimed, delay, note, unknown_since=unknown_since)


def crashed(claimed: Claimed, note: str) -> Transition:
    """The run was cut short, though its worker lives on."""
    message = claimed.message
    return _sent_again(claimed, 0, note, deliveries=message.deliveries + 1, crashes=message.crashes + 1)


def returned(claimed: Claimed) -> Transition:
    """It never started, so it goes back as it was."""
    return Transition(claimed.message.id, claimed.queue, "head")


def _sent_again(claimed: Claimed, delay: int, note: str, **changes: int) -> Transition:
    message = claimed.message
    fields: dict[str, int | str] = {"alone": False, "note": note[:_LONGEST_NOTE], **changes}
    if message.expires_in is not None:  # the store stamps `at` anew
        fields |= {"expires_in": False, "expires_at": min(message.at + message.expires_in, LATEST_TIME)}
    return Transition(message.id, claimed.queue, "queue", fields, delay)
