import asyncio

import pytest

from gisila.store.connection.watchdog import Watch, Watchdog


async def silent_for(watchdog, limit, *gaps):
    with Watch(watchdog, limit) as watch:
        for gap in gaps:
            await asyncio.sleep(gap)
            watch.note_progress()


async def test_each_trip_has_its_own_limit_whatever_the_timer_was_set_for():
    watchdog = Watchdog()
    patient = asyncio.create_task(silent_for(watchdog, 3600, 3600))
    await silent_for(watchdog, 0.01)  # ends in time, and leaves the timer set
    for limit in (0.05, 0.01):
        with pytest.raises(TimeoutError):
            await silent_for(watchdog, limit, 3600)
    assert asyncio.current_task().cancelling() == 0
    assert patient.cancel()
    await asyncio.wait([patient])
    assert (patient.cancelled(), watchdog.watches) == (True, set())


async def test_a_cancellation_that_meets_the_limit_is_not_taken_for_it():
    watchdog = Watchdog()
    trip = asyncio.create_task(silent_for(watchdog, 3600, 3600))
    await asyncio.sleep(0)
    [watch] = watchdog.watches
    watch.expire()
    trip.cancel()
    await asyncio.wait([trip])
    assert trip.cancelled()


async def test_progress_starts_the_time_again():
    await silent_for(Watchdog(), 1, *[0.05] * 25)
    with pytest.raises(TimeoutError):
        await silent_for(Watchdog(), 1, 0.05, 3600)


async def test_a_coroutine_that_keeps_resuming_outlasts_the_limit_and_a_silent_one_cleans_up():
    ended = []

    async def read(*gaps):
        try:
            for gap in gaps:
                await asyncio.sleep(gap)
        finally:
            ended.append(len(gaps))
        return "reply"

    with Watch(Watchdog(), 0.5) as watch:
        assert await watch.follow(read(*[0.05] * 15)) == "reply"
    with pytest.raises(TimeoutError), Watch(Watchdog(), 0.05) as watch:
        await watch.follow(read(0, 3600))
    assert ended == [15, 2]
