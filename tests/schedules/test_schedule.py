from datetime import datetime, timedelta

import pytest

from gisila.schedules.entry import BeatEntry
from gisila.schedules.schedule import CronSchedule, DailySchedule, IntervalSchedule, Schedule
from tests.beat.support import OnOddMinutes, at


def test_the_factories_make_the_three_classes():
    assert type(Schedule.every(5)) is IntervalSchedule
    assert type(Schedule.daily_at(2)) is DailySchedule
    assert type(Schedule.cron("* * * * *")) is CronSchedule
    assert Schedule.daily_at(2).minute == 0


def test_an_interval_is_due_at_first_and_then_after_its_period():
    schedule = Schedule.every(timedelta(minutes=1))
    assert schedule.is_due(None, at("10:00"))
    assert not schedule.is_due(at("10:00"), at("10:00:59.999"))
    assert schedule.is_due(at("10:00"), at("10:01"))


def test_an_interval_counts_real_time_across_a_clock_change():
    zone = Schedule.daily_at(0, tz="Europe/Berlin").zone
    before = datetime(2027, 3, 28, 1, 30, tzinfo=zone)
    assert Schedule.every(3600).next_after(before).isoformat() == "2027-03-28T03:30:00+02:00"
    assert not Schedule.every(7200).is_due(before, datetime(2027, 3, 28, 3, 30, tzinfo=zone))


def test_a_daily_schedule_is_due_once_a_day_at_or_after_its_time():
    schedule = Schedule.daily_at(2, minute=30, tz="UTC")
    assert not schedule.is_due(None, at("02:29:59"))
    assert schedule.is_due(None, at("02:30"))
    assert schedule.is_due(None, at("23:59"))
    assert not schedule.is_due(at("02:30"), at("23:59"))
    assert not schedule.is_due(at("02:30", day=-1), at("01:00", day=1))
    assert schedule.is_due(at("23:59"), at("02:30", day=1))


def test_a_cron_schedule_is_due_once_in_each_matching_minute():
    schedule = Schedule.cron("*/15 * * * *", tz="UTC")
    assert schedule.is_due(None, at("10:15:59"))
    assert not schedule.is_due(at("10:15:01"), at("10:15:59"))
    assert not schedule.is_due(at("10:00"), at("10:16"))


def test_matches_reads_the_minute_in_the_zone_of_the_schedule():
    schedule = Schedule.cron("0 9 * * *", tz="Asia/Tokyo")
    assert schedule.matches(at("00:00:30"))
    assert not schedule.matches(at("09:00"))
    assert schedule.matches(at("09:00").replace(tzinfo=None))


def test_schedules_describe_themselves():
    assert Schedule.every(5400).describe() == "Every 1h30m"
    assert Schedule.daily_at(2, 30, "Europe/Berlin").describe() == "At 02:30 every day (Europe/Berlin)"
    assert Schedule.cron("0 8 * * sat-sun", "UTC").describe() == "At 08:00 on Saturday and Sunday (UTC)"
    assert Schedule.cron("0 8 * * FRI-MON", "UTC").describe() == "At 08:00 on Friday through Sunday and Monday (UTC)"


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: Schedule.every(0), "longer than zero"),
        (lambda: Schedule.every(-1), "period"),
        (lambda: Schedule.daily_at(24), "hour"),
        (lambda: Schedule.daily_at(2, 60), "minute"),
        (lambda: Schedule.daily_at("02:30"), "hour"),
        (lambda: Schedule.daily_at(2).next_after(at("10:00").replace(tzinfo=None)), "time zone"),
        (lambda: BeatEntry("a b", "t", Schedule.every(1)), "schedule name"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), catch_up="all"), "catch_up"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), concurrency_policy="Queue"), "concurrency_policy"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), max_retries=-1), "max_retries"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), start_at=at("10:00").replace(tzinfo=None)), "start_at"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), start_at=at("10:00").replace(year=9999)), "years"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), last_run=at("10:00").replace(tzinfo=None)), "last_run"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), expires=0), "expires must be longer"),
        (lambda: BeatEntry("a", "t", Schedule.every(1), starting_deadline=0), "starting_deadline must be longer"),
        (lambda: BeatEntry("a", "t", OnOddMinutes(), catch_up="All"), "only is_due"),
    ],
)
def test_bad_values_are_refused(make, problem):
    with pytest.raises(ValueError, match=problem):
        make()


def test_wrong_types_are_refused():
    with pytest.raises(TypeError, match=r"Schedule\.every"):
        BeatEntry("a", "t", 60)
    with pytest.raises(TypeError, match="args"):
        BeatEntry("a", "t", Schedule.every(1), args="eu")
    with pytest.raises(TypeError, match="suspend"):
        BeatEntry("a", "t", Schedule.every(1), suspend="false")


def test_an_async_is_due_is_refused_rather_than_always_due():
    class Never(Schedule):
        async def is_due(self, last, now):
            return False

    with pytest.raises(TypeError, match=r"Never\.is_due must be a plain def"):
        BeatEntry("a", "t", Never())


def test_pythons_own_utc_is_a_zone():
    assert Schedule.daily_at(2, tz=at("10:00").tzinfo).describe() == "At 02:00 every day (UTC)"


def test_an_entry_has_the_stated_defaults():
    entry = BeatEntry(name="a", task_name="t", schedule=Schedule.every(1))
    assert (entry.args, entry.kwargs, entry.queue, entry.last_run) == ([], {}, None, None)


def test_upcoming_runs_begin_at_the_start():
    hourly = BeatEntry("a", "t", Schedule.every(3600), start_at=at("12:10"))
    assert hourly.upcoming(at("10:00"), 2) == [at("12:10"), at("13:10")]
    assert hourly.upcoming(at("14:00"), 1) == [at("14:10")]
    daily = BeatEntry("a", "t", Schedule.daily_at(3, tz="UTC"), start_at=at("03:00", day=2))
    assert daily.upcoming(at("00:00"), 2) == [at("03:00", day=2), at("03:00", day=3)]


def test_an_entry_warns_about_options_that_work_against_each_other():
    entry = BeatEntry("a", "t", Schedule.every(0.005), jitter=1, catch_up="All", concurrency_policy="Forbid")
    assert [warning.split()[0] for warning in entry.warnings()] == ["it", "a", "Forbid"]
    assert BeatEntry("a", "t", Schedule.every(60), jitter=10, catch_up="All").warnings() == []
