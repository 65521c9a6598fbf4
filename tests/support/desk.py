"""A namespace with something to look at, for the tests of the commands and of Rose."""

import asyncio
import threading
from contextlib import contextmanager
from datetime import UTC, datetime

from gisila import BeatEntry, Schedule, TaskContext
from gisila.beat import MirroredBeat
from gisila.schedules.entry import MirroredEntry
from gisila.store.history.runs import read_run
from gisila.store.schedules.mirror import mirror_schedules
from gisila.store.tasks.demand import read_demand
from gisila.store.workers.catalog import KnownTask, publish_catalog
from gisila.store.workers.leases import Identity, RecoveryCause, list_workers, recover, register
from testbed.waiting import eventually_sync
from tests.beat.support import beating
from tests.support.workers import running

HOSTILE = '<img src=x onerror="document.title=1"></pre>[bold red]\x1b[2J\u202e{{ 7 * 7 }}'


class Desk:
    def __init__(self, app):
        self.app = app
        self.store = app.store
        self.is_mended = False
        self.calls = []

        @app.task("math.add")
        async def add(a: int, b: int = 0) -> int:
            self.calls.append((a, b))
            return a + b

        @app.task("text.echo")
        async def echo(*values, **named):
            return [values, named]

        @app.task("mail.send", queue="mail")
        async def send(problem: str) -> str:
            if not self.is_mended:
                raise ValueError(problem)
            return "sent"

        @app.task("slow.wait")
        async def wait(ctx: TaskContext) -> None:
            while not (ctx.is_revoked or ctx.is_draining):
                await asyncio.sleep(0.02)

        self.add, self.echo, self.send, self.wait = add, echo, send, wait

    @contextmanager
    def working(self, **options):
        options = {"queues": ["default", "mail"], "lease": 2, "pod": "pod-1", **options}
        with _in_thread(lambda: running(self.app, **options)):
            eventually_sync(lambda: self.store.run_sync(list_workers()))
            yield

    def publish(self):
        """Leaves what a worker that has come and gone leaves."""
        self.store.run_sync(publish_catalog("pool", {name: KnownTask("default") for name in self.app.registry}))
        self.store.run_sync(register("gone", 1000, ["default", "mail"], Identity()))
        self.store.run_sync(recover("gone", RecoveryCause(""), only_if_expired=False))

    def beating(self):
        return _in_thread(lambda: beating(MirroredBeat(self.store, id="beat-1")))

    def schedule(self, name, schedule=None, task="math.add", **options):
        """By default it is due only as a leap day begins."""
        entry = BeatEntry(name, task, schedule or Schedule.cron("0 0 29 2 *", tz="UTC"), **{"args": [1], **options})
        self.store.run_sync(mirror_schedules([MirroredEntry(entry, f"uid-{name}", 1, datetime.now(UTC))]))

    def fail(self, *problems):
        """Needs a worker. Gives the ids of the dead letters."""
        ids = [result.id for result in self.send.delay_many_sync([(problem,) for problem in problems])]
        eventually_sync(lambda: set(ids) <= {letter.id for letter in self.app.dead_letters_sync(limit=-1)})
        return ids

    def wait_for_record(self, task_id):
        return eventually_sync(lambda: self.store.run_sync(read_run(task_id)))

    def queue(self, name="default"):
        return self.store.run_sync(read_demand([name])).queues[name]


@contextmanager
def _in_thread(make_context):
    stop = threading.Event()

    async def hold():
        async with make_context():
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=asyncio.run, args=[hold()])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
