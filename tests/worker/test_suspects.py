"""Tasks that were running when their workers died, in real workers."""

import asyncio
import time

import pytest

from gisila.store.tasks.results import inspect_task
from gisila.store.workers import leases
from gisila.worker import suspects
from testbed.waiting import eventually, eventually_sync
from tests.store.actors import Claimer
from tests.support.workers import running
from tests.worker.lease_support import noted


def crashed(app, times, *calls, queue="default"):
    """Sends tasks that were running together in so many crashes."""
    sent = [app.send_sync(task, args, queue=queue) for task, *args in calls]
    company = app.send_sync("nap", [0], queue=queue)
    for _ in range(times):
        worker = Claimer(app.store, [queue])
        assert len(worker.take(100)) == len(sent) + 1
        worker.recover(only_if_expired=False)
    company.revoke_sync()
    return sent


def behind_a_long_task(app, start_worker, tmp_path, times, *calls):
    sent = crashed(app, times, *calls, queue="suspects")
    app.pause_sync(queue="suspects")
    start_worker("--queues", "suspects,default")
    long = app.send_sync("nap", [3600])
    eventually_sync(lambda: noted(tmp_path, "start", long))
    app.resume_sync(queue="suspects")
    return long, sent


@pytest.mark.parametrize("times", [2, 3])
def test_the_slots_beside_a_long_task_work_after_it_meets_a_task_from_crashes(app, start_worker, tmp_path, times):
    _, [bystander] = behind_a_long_task(app, start_worker, tmp_path, times, ("nap", 0))
    assert bystander.get_sync(10) == times + 1
    assert app.send_sync("nap", [0]).get_sync(10) == 1


def test_a_task_that_must_start_alone_waits_without_a_slot(app, start_worker, tmp_path):
    long, [suspect] = behind_a_long_task(app, start_worker, tmp_path, 4, ("nap", 0))
    eventually_sync(lambda: suspect.state_sync() == "scheduled")
    assert "waits for its turn" in app.store.run_sync(inspect_task(suspect.id)).message.note
    assert app.send_sync("nap", [0]).get_sync(10) == 1
    assert not noted(tmp_path, "start", suspect)
    long.revoke_sync(terminate=True)
    assert suspect.get_sync(15) == 5


@pytest.mark.parametrize(("times", "together"), [(2, 8), (3, 4)])
def test_bystanders_run_together(app, start_worker, tmp_path, times, together):
    sent = crashed(app, times, *[("nap", 0.5)] * 8)
    start_worker()
    assert [each.get_sync(20) for each in sent] == [times + 1] * 8
    first_end = min(noted(tmp_path, "end", each)[0] for each in sent)
    assert sum(noted(tmp_path, "start", each)[0] < first_end for each in sent) == together


def test_a_long_task_that_started_alone_gets_company(app, start_worker, tmp_path):
    [suspect] = crashed(app, 4, ("nap", 3600))
    start_worker()
    [started] = eventually_sync(lambda: noted(tmp_path, "start", suspect))
    other = app.send_sync("nap", [0])
    assert other.get_sync(15) == 1
    assert noted(tmp_path, "start", other)[0] - started > 4


@pytest.mark.parametrize(
    "calls",
    [
        [("poison", 0), *[("nap", 0.3)] * 8],
        [("thumbnail", {"is_poison": True}), *[("thumbnail", {"is_poison": False})] * 8],
    ],
    ids=["in its handler", "while its arguments are restored"],
)
def test_a_task_that_kills_at_once_is_found_among_slower_bystanders(app, start_worker, calls):
    poison, *bystanders = crashed(app, 2, *calls)
    workers = []

    def restart_until_done():
        if not workers or workers[-1].has_exited:
            workers.append(start_worker(waits=False))
        return poison.state_sync() == "failure" and all(each.state_sync() == "success" for each in bystanders)

    eventually_sync(restart_until_done, timeout=90)
    assert [(letter.id, letter.reason) for letter in app.dead_letters_sync()] == [(poison.id, "crashed")]
    assert len(workers) <= 4


@pytest.mark.parametrize(
    ("company", "has_abandoned", "is_blamed"), [(0, False, True), (1, False, False), (0, True, False)]
)
def test_only_a_crash_with_nothing_else_running_is_proof(app, company, has_abandoned, is_blamed):
    [sent] = crashed(app, 2, ("nap", 0))
    for _ in range(company):
        app.send_sync("nap", [0])
    worker = Claimer(app.store, ["default"])
    worker.take(100)
    app.store.run_sync(leases.renew(worker.id, 1, leases.Activity(has_abandoned=has_abandoned), {}))
    worker.recover(only_if_expired=False)
    assert app.store.run_sync(inspect_task(sent.id)).message.alone is is_blamed


@pytest.fixture
def started(app, monkeypatch):
    """The ids of the naps that have started in this process, where trials are short."""
    monkeypatch.setattr(suspects, "_FIRST_SOLO_TRIAL_SECONDS", 0.05)
    ids = []

    @app.task("nap")
    async def nap(ctx, seconds):
        ids.append(ctx.id)
        await asyncio.sleep(seconds)

    return ids


async def test_long_bystanders_of_four_crashes_run_together(app, started):
    await asyncio.to_thread(crashed, app, 4, *[("nap", 3600)] * 3)
    async with running(app, drain_timeout=0):
        await eventually(lambda: len(started) == 3)


async def test_after_five_crashes_a_task_needs_an_empty_worker(app, started):
    await asyncio.to_thread(crashed, app, 5, *[("nap", 3600)] * 2)
    async with running(app, drain_timeout=0):
        await eventually(lambda: started)
        await asyncio.sleep(1.5)
        assert len(started) == 1


@pytest.mark.parametrize(("waited", "claims"), [(3000, True), (4000, False)])
async def test_a_worker_waits_out_a_long_run_only_as_a_last_resort(app, started, monkeypatch, waited, claims):
    monkeypatch.setattr(suspects, "_LONGEST_PAUSE_SECONDS", 0.3)
    [suspect] = await asyncio.to_thread(crashed, app, 5, ("nap", 0), queue="suspects")
    await app.pause(queue="suspects")
    async with running(app, queues=["suspects", "default"], drain_timeout=0) as worker:
        await app.send("nap", [2])
        await eventually(lambda: started)
        worker.session.admission.suspects._first_seen[suspect.id] = time.monotonic() - waited
        await app.resume(queue="suspects")
        await eventually(lambda: worker.session.admission.suspects.solo or suspect.state_sync() == "scheduled")
        other = await app.send("nap", [0])
        await other.get(10)
        assert started[1] == (other.id if claims else suspect.id)
