"""Moments as users give them (aware datetimes) and as schedules count them (epoch milliseconds)."""

from datetime import UTC, datetime, timedelta

EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)  # that a user may name
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_utc(moment: datetime, name: str = "a moment") -> datetime:
    if not isinstance(moment, datetime):
        raise TypeError(f"{name} must be a datetime, not {moment!r}")
    if moment.utcoffset() is None:
        raise ValueError(f"{name} needs a time zone: {moment} could mean any of several moments")
    return moment.astimezone(UTC)


def to_epoch_ms(moment: datetime, name: str = "a moment") -> int:
    return (to_utc(moment, name) - _EPOCH) // _MILLISECOND


def from_epoch_ms(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def to_iso(moment: datetime) -> str:
    return to_utc(moment).isoformat().replace("+00:00", "Z")
