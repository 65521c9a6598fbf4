"""Compares next runs with a plain walk over the minutes around real clock changes."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from gisila.schedules.occurrences import slots_between
from gisila.schedules.schedule import Schedule
from gisila.schedules.zones import load_zone
from gisila.times import to_epoch_ms

MINUTE = timedelta(minutes=1)
SPAN = timedelta(hours=40)
CHANGES = [
    (zone, datetime.fromisoformat(f"{moment}Z"))
    for zone, moments in {
        "Europe/Berlin": ["2027-03-28 01:00", "2027-10-31 01:00"],
        "America/New_York": ["2027-03-14 07:00", "2027-11-07 06:00"],
        "America/Sao_Paulo": ["2017-10-15 03:00", "2017-02-19 02:00"],  # at midnight
        "America/Havana": ["2024-03-10 05:00", "2024-11-03 05:00"],  # midnight comes twice
        "America/Nuuk": ["2027-03-28 01:00", "2027-10-31 01:00"],  # the day's last hour
        "Australia/Lord_Howe": ["2024-10-05 15:30", "2024-04-06 15:00"],  # by half an hour
        "Pacific/Chatham": ["2024-09-28 14:00", "2024-04-06 14:00"],  # at 02:45
        "Antarctica/Troll": ["2024-03-31 01:00", "2024-10-27 01:00"],  # by two hours
        "Pacific/Apia": ["2011-12-30 10:00"],  # a whole day is skipped
    }.items()
    for moment in moments
]


def field(first, last, likely):
    """A field's text, and the values that it stands for."""
    value = st.sampled_from(likely) | st.integers(first, last)
    return st.one_of(
        st.just(("*", range(first, last + 1))),
        st.integers(2, last // 2).map(lambda step: (f"*/{step}", range(first, last + 1, step))),
        st.sets(value, min_size=1, max_size=4).map(lambda values: (",".join(map(str, values)), values)),
        st.tuples(st.lists(value, min_size=2, max_size=2).map(sorted), st.integers(1, 3)).map(
            lambda drawn: ("{}-{}/{}".format(*drawn[0], drawn[1]), range(drawn[0][0], drawn[0][1] + 1, drawn[1]))
        ),
    )


def walk(minute, hour, day, weekday, zone, after, until):
    def matches(wall):
        days = [wall.day in day[1], wall.isoweekday() % 7 in weekday[1]]
        on_day = all(days) if "*" in (day[0], weekday[0]) else any(days)
        return on_day and wall.minute in minute[1] and wall.hour in hour[1]

    is_fixed = "*" not in minute[0] + hour[0]
    moment = after.replace(second=0) - timedelta(hours=3)
    latest_wall = moment.astimezone(zone).replace(tzinfo=None)
    while (moment := moment + MINUTE) <= until:
        wall = moment.astimezone(zone).replace(tzinfo=None)
        reached = [latest_wall + MINUTE * (n + 1) for n in range((wall - latest_wall) // MINUTE)]
        latest_wall = max(wall, latest_wall)
        if moment > after and any(map(matches, reached if is_fixed else [wall])):
            yield moment


def test_the_listed_moments_are_clock_changes():
    for name, moment in CHANGES:
        zone = load_zone(name)
        assert (moment - MINUTE).astimezone(zone).utcoffset() != moment.astimezone(zone).utcoffset(), name


@settings(max_examples=200)
@given(
    minute=field(0, 59, [0, 15, 30, 45]),
    hour=field(0, 23, [0, 1, 2, 3, 23]),
    day=st.just(("*", range(1, 32))) | field(1, 31, [7, 28, 30]),
    weekday=st.just(("*", range(7))) | field(0, 6, [0, 6]),
    change=st.sampled_from(CHANGES),
    seconds=st.integers(-7200, 7200) | st.integers(-86400, 0),
)
def test_next_runs_agree_with_the_walk(minute, hour, day, weekday, change, seconds):
    name, moment = change
    schedule = Schedule.cron(f"{minute[0]} {hour[0]} {day[0]} * {weekday[0]}", tz=name)
    after = moment + timedelta(seconds=seconds)
    expected = list(walk(minute, hour, day, weekday, load_zone(name), after, after + SPAN))

    listed = slots_between(schedule, to_epoch_ms(after), to_epoch_ms(after + SPAN), None)
    assert list(listed) == [to_epoch_ms(run) for run in expected]
    for previous, run in list(zip([after, *expected], expected, strict=False))[:150]:
        assert schedule.next_after(previous.astimezone(schedule.zone)).astimezone(UTC) == run
