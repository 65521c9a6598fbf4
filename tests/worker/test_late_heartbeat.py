"""A worker that finishes and claims tasks is alive, whatever has become of its heartbeat."""

import asyncio
import threading
import time

from gisila.store.workers import leases
from gisila.worker.heartbeat import Heartbeat
from gisila.worker.keeper_link import KeeperLink
from tests.store.actors import Claimer
from tests.support.workers import running


async def test_exchanges_keep_the_lease_while_the_heartbeat_is_stuck(app, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Heartbeat, "_beat", lambda _: released.wait())
    monkeypatch.setattr(KeeperLink, "note_renewal", lambda *_: None)  # so no keeper starts
    echo = app.task("echo", lambda number: number)
    async with running(app, lease=1):
        try:
            deadline = time.monotonic() + 2.5
            while time.monotonic() < deadline:
                assert await (await echo.delay(1)).get(10) == 1
                assert [worker.is_expired for worker in await app.store.run(leases.list_workers())] == [False]
                await asyncio.sleep(0.05)
        finally:
            released.set()


def test_an_exchange_revives_a_lease_that_nobody_took_and_does_not_hide_the_gap(app):
    now = int(time.time() * 1000)
    app.store.clock = lambda: now
    worker = Claimer(app.store, renews=True)
    now += 5000
    time.sleep(0.5)
    worker.take(1)
    assert [record.is_expired for record in app.store.run_sync(leases.list_workers())] == [False]
    assert worker.renew().connected_seconds < 0.5
