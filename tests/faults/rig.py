"""An app that notes each run, in the test's own process."""

import asyncio
import re
from itertools import pairwise

from gisila import Beat, GisilaQueue, Schedule
from gisila.store.tasks.demand import read_demand
from testbed.redis_setups import ask
from testbed.tools import ROOT
from testbed.waiting import eventually
from tests.beat.support import beating

NAMESPACE = "shop"
PERIOD = 0.2


def documented_user(server):
    """Adds the user that docs/redis.md shows, and gives its URL."""
    ask(server, *re.search(r"^ACL SETUSER .*", (ROOT / "docs/redis.md").read_text(), re.MULTILINE)[0].split())
    return f"redis://gisila:PASSWORD@127.0.0.1:{server.port}/1"


class Rig:
    def __init__(self, url, **settings):
        self.app = GisilaQueue.redis(url, NAMESPACE, **settings)
        self.runs = []
        self.slots = []
        self.gate = asyncio.Event()

        @self.app.task("note")
        async def note(number: int, padding: str = "") -> int:
            self.runs.append(number)
            return number

        @self.app.task("wait_at_gate")
        async def wait_at_gate(number: int) -> int:
            self.runs.append(number)
            await self.gate.wait()
            return number

        @self.app.task("tick")
        async def tick(ctx):
            self.slots.append(ctx.scheduled_at)

        self.note, self.wait_at_gate = note, wait_at_gate

    def beating(self):
        beat = Beat(self.app, lock_ttl=2, tick_interval=PERIOD)
        beat.schedule("ticks", "tick", Schedule.every(PERIOD), catch_up="All")
        return beating(beat)

    async def demand(self):
        return (await self.app.store.run(read_demand(["default"]))).queues["default"]

    async def echo(self, number, timeout=20):
        assert await (await self.note.delay(number)).get(timeout) == number

    async def next_slots(self, count=2):
        wanted = len(self.slots) + count
        await eventually(lambda: len(self.slots) >= wanted)

    def assert_each_slot_ran_once(self):
        assert {(later - earlier).total_seconds() for earlier, later in pairwise(sorted(self.slots))} == {PERIOD}
