"""Turns the cron expressions that people type into the five fields that cronsim reads, or says what is wrong."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from gisila.errors import FormatException

MAX_LENGTH = 1000

_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}


class _Field(NamedTuple):
    name: str
    first: int
    last: int
    unit: str = ""  # of the `every` that a step stands for
    words: str = ""  # for its values, from `first` on
    extra_terms: str = "(?!)"
    extra_help: str = ""

    @property
    def width(self) -> int:
        return len(self.words.split()) or self.last - self.first + 1


_MINUTE = _Field("minute", 0, 59, "m")
_HOUR = _Field("hour", 0, 23, "h")
_DAY = _Field("day of month", 1, 31, "d", extra_terms="LW?", extra_help=", L or LW")
_MONTH = _Field(
    "month",
    1,
    12,
    words="JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
    extra_help=" or JAN-DEC",
)
_WEEKDAY = _Field(
    "day of week",
    0,
    7,
    "d",
    words="SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY",
    extra_terms="[0-7](L|#[1-5])",
    extra_help=", SUN-SAT, 5L (last Friday) or 1#2 (second Monday)",
)
_FIELDS = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)
_TERM = re.compile(r"(?:\*|(?P<start>[0-9]+)(?:-(?P<end>[0-9]+))?)(?:/(?P<step>[0-9]+))?")


@lru_cache(maxsize=4096)
def normalize(expression: str) -> str:
    if not isinstance(expression, str):
        raise TypeError(f"a cron expression must be a string, not {expression!r}")
    try:
        fields = " ".join(_normalize_field(*pair) for pair in zip(_split(expression), _FIELDS, strict=True))
        _check_that_it_fires(fields)
    except ValueError as error:
        raise FormatException(f"invalid cron expression {expression[:80]!r}: {error}") from None
    return fields


def lint_cron(fields: str) -> list[str]:
    """Warnings about a normalized expression that is valid but seldom what its author meant."""
    minute, hour, day, month, weekday = fields.split()
    warnings = []
    if minute == "*" and not re.fullmatch(r"\*|[0-9]+-[0-9]+", hour):
        warnings.append("it runs every minute of the matching hours; to run once in each, write 0 as the minute")
    for text, field in ((minute, _MINUTE), (hour, _HOUR)):
        if (match := re.fullmatch(r"\*/([0-9]+)", text)) and (rest := field.width % int(match[1])):
            warnings.append(
                f"{text} starts again at {field.name} 0, so one gap is only {rest}{field.unit}; "
                f"for even gaps use every: {match[1]}{field.unit}"
            )
    if day != "*" and weekday != "*":
        warnings.append(
            "it runs on days that match either the day of month or the day of week; "
            "for a day such as the first Monday, write * and MON#1"
        )
    elif day in ("29", "30", "31") and month == "*":
        warnings.append(f"it skips months that have no day {day}; L is the last day of every month")
    return warnings


def _split(expression: str) -> list[str]:
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    text = expression.strip().upper()
    if text.startswith(("TZ=", "CRON_TZ=")):
        raise ValueError("give the zone apart from it, as timeZone (tz= in Python)")
    if text.startswith("@EVERY "):
        raise ValueError(f"use every: {text.split()[1].lower()} instead of cron")
    if text.startswith("@") and text not in _NICKNAMES:
        raise ValueError(f"the known nicknames are {', '.join(_NICKNAMES).lower()}")
    fields = _NICKNAMES.get(text, text).split()
    if len(fields) != len(_FIELDS):
        advice = "; there is no field for seconds or years, and `every` takes seconds" if len(fields) > 5 else ""
        raise ValueError(f"it needs 5 fields ({', '.join(f.name for f in _FIELDS)}), not {len(fields)}{advice}")
    return fields


def _normalize_field(text: str, field: _Field) -> str:
    if text in ("*", "?"):
        return "*"
    for number, word in enumerate(field.words.split(), field.first):
        text = re.sub(f"(?<![A-Z0-9])({word}|{word[:3]})(?![0-9])", str(number), text)
    return ",".join(_normalize_term(term, field) for term in text.split(","))


def _normalize_term(term: str, field: _Field) -> str:
    if re.fullmatch(field.extra_terms, term):
        return term
    match = _TERM.fullmatch(term)
    bounds = [int(bound) for bound in match.group("start", "end") if bound] if match else []
    if not match or not all(field.first <= bound <= field.last for bound in bounds):
        raise ValueError(f"the {field.name} takes {field.first}-{field.last}{field.extra_help}, not {term[:20]!r}")
    step = f"/{_check_step(int(match['step']), field)}" if match["step"] else ""
    if not bounds and field in (_DAY, _WEEKDAY):
        # cronsim wants both day fields to match if one starts with a star. Either is enough here.
        bounds = [field.first, field.last]
    if len(bounds) == 2 and field is _WEEKDAY and bounds[0] > bounds[1] == 0:
        bounds[1] = 7  # Sunday at the end of a range
    if len(bounds) == 2 and bounds[0] > bounds[1]:
        if step:
            raise ValueError(f"the {field.name} range {term[:20]} wraps around, so it cannot have a step")
        first = 1 if field is _WEEKDAY else field.first  # Sunday is both 0 and 7, and is named once
        return f"{bounds[0]}-{field.last},{first}-{bounds[1]}"
    return ("-".join(map(str, bounds)) or "*") + step


def _check_step(step: int, field: _Field) -> int:
    if step == 0:
        raise ValueError(f"the {field.name} has a step of 0")
    if step > field.width:
        advice = f"; use every: {step}{field.unit} instead" if field.unit else ""
        raise ValueError(f"a step of {step} is wider than the {field.name} field{advice}")
    return step


def _check_that_it_fires(fields: str) -> None:
    try:
        next(CronSim(fields, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration):
        raise ValueError("that date never comes; to keep a schedule from running, use suspend") from None
