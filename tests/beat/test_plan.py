import pytest

from gisila.beat.plan import next_slot, plan
from gisila.schedules.entry import BeatEntry
from gisila.schedules.schedule import Schedule
from gisila.times import to_epoch_ms
from tests.beat.support import at

MINUTE = 60_000
AT_TEN = Schedule.cron("0 10 * * *", tz="UTC")
MINUTELY = [Schedule.cron("* * * * *", tz="UTC"), Schedule.every(60)]


def ms(time, day=0):
    return to_epoch_ms(at(time, day))


def entry(schedule, **options):
    return BeatEntry("report", "reports.run", schedule, **options)


def catch_up(entry, cursor, now):
    runs, missed = [], 0
    while next_slot(entry, cursor) <= now:
        step = plan(entry, cursor, now)
        runs, missed, cursor = [*runs, *step.runs], missed + (step.missed[0] if step.missed else 0), step.cursor
    return runs, missed


@pytest.mark.parametrize("policy", ["Skip", "Latest", "All"])
def test_a_slot_up_to_a_minute_late_runs_under_every_policy(policy):
    assert catch_up(entry(AT_TEN, catch_up=policy), ms("09:00"), ms("10:01")) == ([ms("10:00")], 0)


def test_a_later_slot_follows_the_policy():
    assert catch_up(entry(AT_TEN, catch_up="Skip"), ms("09:00"), ms("10:01:00.001")) == ([], 1)
    assert catch_up(entry(AT_TEN, catch_up="Latest"), ms("09:00"), ms("12:00", 2)) == ([ms("10:00", 2)], 2)


@pytest.mark.parametrize("schedule", MINUTELY, ids=repr)
@pytest.mark.parametrize(("policy", "late_runs"), [("Skip", 0), ("Latest", 1), ("All", 100)])
@pytest.mark.parametrize("days", [3, 10])
def test_every_slot_of_a_long_outage_is_run_or_counted(schedule, policy, late_runs, days):
    on_time = ms("10:00", days)
    runs, missed = catch_up(entry(schedule, catch_up=policy), ms("10:00"), on_time + 30_000)
    assert runs == list(range(on_time - late_runs * MINUTE, on_time + 1, MINUTE))
    assert len(runs) + missed == days * 24 * 60


def test_a_century_of_short_slots_is_counted_without_listing_it():
    step = plan(entry(Schedule.every(1), catch_up="Skip"), 0, ms("10:00"))
    assert (len(step.runs), step.missed[0]) == (61, ms("10:00") // 1000 - 61)


def test_years_of_cron_slots_are_counted_in_one_step_across_clock_changes():
    minutely = entry(Schedule.cron("* * * * *", tz="Europe/Berlin"), catch_up="Latest")
    now = ms("10:00", 1000)
    step = plan(minutely, ms("10:00"), now + 1)
    assert (list(step.runs), step.missed) == ([now - MINUTE, now], (1000 * 24 * 60 - 2, now - 2 * MINUTE))


def test_the_deadline_overrides_the_policy():
    strict = entry(Schedule.every(10), catch_up="All", starting_deadline=15)
    assert catch_up(strict, ms("10:00"), ms("10:00:45")) == ([ms("10:00:30"), ms("10:00:40")], 2)


def test_slots_before_the_start_are_neither_run_nor_missed():
    later = entry(AT_TEN, catch_up="All", start_at=at("00:00", 2))
    assert catch_up(later, ms("09:00"), ms("11:00", 2)) == ([ms("10:00", 2)], 0)


def test_jitter_delays_a_run_without_making_it_late():
    jittered = entry(AT_TEN, catch_up="Skip", starting_deadline=5)
    assert not plan(jittered, ms("09:00"), ms("10:09:59"), offset=10 * MINUTE).runs
    assert list(plan(jittered, ms("09:00"), ms("10:10"), offset=10 * MINUTE).runs) == [ms("10:00")]


def test_jitter_is_stable_and_spreads_over_its_whole_length():
    assert entry(AT_TEN, jitter=600).jitter_offset("shop") == 214_873  # a release that changes this moves runs
    for offsets in (
        [BeatEntry(f"report-{n}", "t", AT_TEN, jitter=60).jitter_offset("shop") for n in range(600)],
        [entry(AT_TEN, jitter=60).jitter_offset(f"tenant-{n}") for n in range(600)],
    ):
        per_ten_seconds = [sum(offset // 10_000 == part for offset in offsets) for part in range(6)]
        assert sum(per_ten_seconds) == 600
        assert min(per_ten_seconds) > 60
