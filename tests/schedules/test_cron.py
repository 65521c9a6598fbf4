import zoneinfo
from datetime import UTC, datetime, timedelta
from importlib.resources import files

import pytest
import tzlocal
from hypothesis import given, settings
from hypothesis import strategies as st

from gisila.schedules.schedule import Schedule
from gisila.schedules.zones import _read, load_zone


def next_runs(expression, zone, after, count):
    schedule = Schedule.cron(expression, tz=zone)
    moment = datetime.fromisoformat(f"{after}Z")
    return [f"{(moment := schedule.next_after(moment)):%m-%d %H:%M}" for _ in range(count)]


# All times are UTC.
@pytest.mark.parametrize(
    ("expression", "zone", "after", "runs"),
    [
        pytest.param(
            "20 * * * *", "US/Pacific", "2027-11-07 07:45", "11-07 08:20, 11-07 09:20, 11-07 10:20",
            id="hourly job runs in both passes of a repeated hour",
        ),
        pytest.param(
            "15 2 * * *", "Europe/Berlin", "2027-03-27 09:00", "03-28 01:00, 03-29 00:15",
            id="fixed time in a skipped hour runs at the jump",
        ),
        pytest.param(
            "0,30 2,3 * * *", "Europe/Berlin", "2027-03-27 09:00", "03-28 01:00, 03-28 01:30, 03-29 00:00",
            id="several skipped times run once",
        ),
        pytest.param(
            "45 1 * * *", "America/Los_Angeles", "2027-11-06 20:00", "11-07 08:45, 11-08 09:45",
            id="fixed time in a repeated hour runs on the first pass",
        ),
        pytest.param(
            "45 1 * * *", "America/Los_Angeles", "2027-11-07 09:10", "11-08 09:45",
            id="fixed time is not found again from the second pass",
        ),
        pytest.param(
            "0 0 1 * *", "Europe/Berlin", "2027-02-28 23:00", "03-31 22:00, 04-30 22:00",
            id="monthly job keeps its wall time across a change",
        ),
        pytest.param(
            "0 0 * * *", "America/Sao_Paulo", "2017-02-18 02:10", "02-19 03:00, 02-20 03:00",
            id="clocks go back at midnight",
        ),
        pytest.param(
            "* * * * *", "America/New_York", "2027-11-07 06:10:40", "11-07 06:11, 11-07 06:12",
            id="the second pass never leads into the past",
        ),
        pytest.param(
            "0 6 1-7 * fri", "UTC", "2027-03-05 07:00", "03-06 06:00, 03-07 06:00, 03-12 06:00",
            id="either day field is enough",
        ),
        pytest.param(
            "0 0 */2 * 2", "UTC", "2027-02-01 12:00", "02-02 00:00, 02-03 00:00, 02-05 00:00, 02-07 00:00",
            id="a stepped day field is a restriction too",
        ),
        pytest.param(
            "5 8,20 * * 2,7", "UTC", "2027-02-06 00:00", "02-07 08:05, 02-07 20:05, 02-09 08:05", id="7 is Sunday"
        ),
        pytest.param(
            "0 7 * * sat-sun", "UTC", "2027-02-04 00:00", "02-06 07:00, 02-07 07:00, 02-13 07:00",
            id="a range may end on Sunday",
        ),
        pytest.param(
            "0 0 * * FRI-MON", "UTC", "2027-02-06 12:00", "02-07 00:00, 02-08 00:00, 02-12 00:00",
            id="a range may wrap",
        ),
        pytest.param(
            "0 0 10,L * *", "UTC", "2032-02-01 00:00", "02-10 00:00, 02-29 00:00, 03-10 00:00",
            id="the last day in a list, in a leap year",
        ),
        pytest.param("@daily", "Asia/Calcutta", "2027-05-01 00:00", "05-01 18:30", id="nickname and old zone name"),
        pytest.param("@Weekly", "UTC", "2027-02-01 00:00", "02-07 00:00", id="weekly"),
        pytest.param("@monthly", "UTC", "2027-02-01 00:00", "03-01 00:00", id="monthly"),
        pytest.param("@annually", "UTC", "2027-02-01 00:00", "01-01 00:00", id="yearly"),
        pytest.param("@hourly", "UTC", "2027-02-01 00:00", "02-01 01:00", id="hourly"),
        pytest.param("0 4 ? * *", "UTC", "2027-02-01 00:00", "02-01 04:00, 02-02 04:00", id="question mark"),
        pytest.param(" 0\t4  *  * * \n", "UTC", "2027-02-01 00:00", "02-01 04:00", id="extra spaces"),
        pytest.param("0 0 * July Wednesday", "UTC", "2027-02-01 00:00", "07-07 00:00", id="full names"),
        pytest.param("0 0 * * FRIL", "UTC", "2027-02-01 00:00", "02-26 00:00, 03-26 00:00", id="last Friday"),
        pytest.param("0 0 * * mon#2", "UTC", "2027-02-01 00:00", "02-08 00:00, 03-08 00:00", id="second Monday"),
        pytest.param("10-30/10 0 * * *", "UTC", "2027-02-01 00:15", "02-01 00:20, 02-01 00:30, 02-02 00:10", id="step"),
        pytest.param("*/60 * * * *", "UTC", "2027-02-01 00:00", "02-01 01:00", id="a step as wide as its field"),
    ],
)  # fmt: skip
def test_next_runs(expression, zone, after, runs):
    expected = runs.split(", ")
    assert next_runs(expression, zone, after, len(expected)) == expected


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("*/90 * * * *", "use every: 90m"),
        ("0 */36 * * *", "use every: 36h"),
        ("0 0 */45 * *", "use every: 45d"),
        ("0 0 31 4 *", "use suspend"),
        ("0 0 30 feb ?", "use suspend"),
        ("30 */2 * * * *", "5 fields.*not 6; there is no field for seconds"),
        ("", "not 0"),
        ("5 24 * * *", "hour takes 0-23, not '24'"),
        ("0 0 0 * *", "day of month takes 1-31"),
        ("0 0 * * 8", "day of week takes 0-7"),
        ("0 0 * * MON1", "day of week"),
        ("0 0 * * MONMON", "day of week"),
        ("0 0 * * 1#6", "day of week"),
        ("0 0 L/2 * *", "day of month"),
        ("1,,2 * * * *", "minute"),
        ("*/0 * * * *", "step of 0"),
        ("0 22-4/2 * * *", "wraps around"),
        ("@reboot", "known nicknames"),
        ("@every 5m", "use every: 5m"),
        ("CRON_TZ=UTC 0 0 * * *", "timeZone"),
        ("1," * 600 + "1 * * * *", "longer than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_expression_is_refused_with_advice(expression, advice):
    with pytest.raises(ValueError, match=advice):
        Schedule.cron(expression, tz="UTC")


@pytest.mark.parametrize(
    ("zone", "advice"),
    [
        ("Asia/Hanoi", "use an IANA name"),
        ("Europe/Berln", "did you mean Europe/Berlin"),
        ("new_york", "did you mean America/New_York"),
        ("utc", "did you mean UTC"),
        ("../zones", "unknown time zone"),
        ("", "unknown time zone"),
    ],
)
def test_an_unknown_zone_is_refused(zone, advice):
    with pytest.raises(ValueError, match=advice):
        Schedule.cron("0 8 * * *", tz=zone)


def test_zones_ignore_the_system_database(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Tokyo").write_bytes(files("tzdata").joinpath("zoneinfo/UTC").read_bytes())
    _read.cache_clear()
    zoneinfo.reset_tzpath([str(tmp_path)])
    try:
        assert zoneinfo.ZoneInfo.no_cache("Asia/Tokyo").utcoffset(datetime.now(UTC)) == timedelta(0)
        assert load_zone("Asia/Tokyo").utcoffset(datetime.now(UTC)) == timedelta(hours=9)
    finally:
        zoneinfo.reset_tzpath()


def test_the_default_zone_is_the_local_one(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        tzlocal.reload_localzone()
        schedules = Schedule.daily_at(9), Schedule.cron("0 9 * * *")
    tzlocal.reload_localzone()
    for schedule in schedules:
        assert (
            schedule.next_after(datetime.fromisoformat("2027-01-01T12:00Z")).isoformat() == "2027-01-02T00:00:00+00:00"
        )


@pytest.mark.parametrize(
    ("expression", "warning"),
    [
        ("* */2 * * *", "every minute of the matching hours"),
        ("* 3 * * *", "every minute of the matching hours"),
        ("*/45 * * * *", "one gap is only 15m; for even gaps use every: 45m"),
        ("0 */5 * * *", "one gap is only 4h"),
        ("0 0 1-7 * MON", "either the day of month or the day of week"),
        ("0 0 31 * *", "L is the last day"),
    ],
)
def test_likely_mistakes_get_a_warning(expression, warning):
    [found] = Schedule.cron(expression, tz="UTC").warnings()
    assert warning in found


@pytest.mark.parametrize("expression", ["* * * * *", "* 9-17 * * *", "*/15 9-17 * * 1-5", "0 0 31 12 *", "@daily"])
def test_ordinary_expressions_get_no_warning(expression):
    assert Schedule.cron(expression, tz="UTC").warnings() == []


PIECES = [
    "*",
    "?",
    ",",
    "-",
    "/",
    "#",
    "L",
    "W",
    "0",
    "1",
    "2",
    "5",
    "7",
    "12",
    "29",
    "31",
    "59",
    "mon",
    "SUN",
    "feb",
    "@",
    "é",
]


@settings(max_examples=400)
@given(st.integers(0, 4), st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join), st.text(max_size=12))
def test_any_text_is_refused_or_fully_usable(position, field, noise):
    now = datetime.fromisoformat("2027-01-01T00:00Z")
    fields = ["0", "0", "*", "*", "*"]
    fields[position] = field
    for expression in (" ".join(fields), noise):
        try:
            schedule = Schedule.cron(expression, tz="Europe/Berlin")
        except ValueError as error:
            assert "invalid cron expression" in str(error)  # noqa: PT017
        else:
            assert schedule.next_after(now) > now
            assert schedule.describe().endswith("(Europe/Berlin)")
