"""A schedule that the beat cannot evaluate or send shows why."""

from gisila import Beat, Schedule
from gisila.store.schedules.browse import failing_schedules
from gisila.store.schedules.schedules import find_schedule


class Broken(Schedule):
    def is_due(self, last, now):
        raise LookupError("no calendar \ud800" + "!" * 1000)


async def tick_once(app, schedule, change=lambda: None):
    beat = Beat(app)
    beat.schedule("report", "report", schedule, ["text"])
    change()
    await beat.tick()
    await beat.stop()
    return await app.store.run(find_schedule("report"))


async def test_the_error_goes_when_a_later_beat_has_a_sound_schedule(app, caplog):
    caplog.set_level("CRITICAL", "gisila.beat")  # xdist cannot carry half of a surrogate pair in a report
    error = (await tick_once(app, Broken())).error
    assert error.startswith("LookupError: no calendar")
    assert len(error) < 400
    assert await app.store.run(failing_schedules()) == ["report"]
    assert (await tick_once(app, Schedule.cron("0 0 1 1 *"))).error is None
    assert await app.store.run(failing_schedules()) == []


async def test_a_call_that_no_longer_fits_shows_until_its_schedule_is_removed(app):
    state = await tick_once(app, Schedule.every(60), lambda: app.task("report", lambda: None))
    assert "the arguments do not fit report()" in state.error
    beat = Beat(app)
    await beat.tick()
    await beat.stop()
    assert await app.store.run(failing_schedules()) == []
