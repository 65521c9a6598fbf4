import asyncio
from contextlib import asynccontextmanager
from datetime import datetime, timedelta

import fakeredis
import redis

from gisila import BeatEntry, Schedule
from gisila.beat import MirroredBeat
from gisila.protocol.message import decode_record
from gisila.schedules.entry import MirroredEntry, resource_id
from gisila.store.schedules.mirror import mirror_schedules
from gisila.store.schedules.schedules import read_clock, read_schedules
from gisila.store.workers.catalog import KnownTask, publish_catalog
from gisila.times import from_epoch_ms, to_epoch_ms

TASK = "reports.run"


def at(time, day=0):
    """That time in UTC, on a day far enough ahead to be later than any real clock."""
    return datetime.fromisoformat(f"2097-01-07T{time}Z") + timedelta(days=day)


def cron(expression):
    return Schedule.cron(expression, tz="UTC")


class OnOddMinutes(Schedule):
    def is_due(self, last, now):
        return now.minute % 2 == 1 and (last is None or last.minute != now.minute)


def client_of(store):
    return fakeredis.FakeRedis(server=store.embedded) if store.embedded else redis.Redis.from_url(store.endpoint.url)


def sent(store, queue="default"):
    """Takes every task out of a queue, and leaves no record of it. Gives their messages."""
    prefix, messages = f"{{{store.namespace}}}:", []
    with client_of(store) as client:
        ids = client.lpop(f"{prefix}ready:{queue}", 10**7)
        if not ids:
            return []
        records, payloads = client.hmget(f"{prefix}tasks", ids), client.hmget(f"{prefix}payloads", ids)
        for task_id, record, payload in zip(ids, records, payloads, strict=True):
            if record:  # a revoked task leaves its id in the lane
                messages.append(decode_record(task_id.decode(), record + (payload or b"")))
        client.hdel(f"{prefix}tasks", *ids)
        client.hdel(f"{prefix}payloads", *ids)
        client.hdel(f"{prefix}stale", f"ready:{queue}")
    return messages


def slots(store, queue="default"):
    return [from_epoch_ms(message.slot) for message in sent(store, queue)]


def lose_everything(store):
    with client_of(store) as client:
        client.delete(*client.keys(f"{{{store.namespace}}}:*"))


@asynccontextmanager
async def beating(beat):
    task = asyncio.create_task(beat.run())
    try:
        yield beat
    finally:
        await beat.stop()
        await task


class Mirror:
    """Plays the operator, on a store whose clock the test may set."""

    def __init__(self, store):
        self.store = store
        self._created = {}
        self.publish_route()

    def publish_route(self, task=TASK, queue="default"):
        self.store.run_sync(publish_catalog(f"pool-{task}", {task: KnownTask(queue)}))

    def set_time(self, moment):
        self._now = to_epoch_ms(moment)
        self.store.clock = lambda: self._now

    def resource(self, schedule, name="report", task=TASK, *, uid=None, generation=1, facts=None, **options):
        uid = uid or f"uid-{name}"
        if uid not in self._created:
            self._created[uid] = from_epoch_ms(self.store.run_sync(read_clock()).now)
        entry = BeatEntry(name, task, schedule, **{"catch_up": "Latest", **options})
        return MirroredEntry(entry, uid, generation, self._created[uid], **facts or {})

    def apply(self, *arguments, **options):
        return self.store.run_sync(mirror_schedules([self.resource(*arguments, **options)]))[0]

    def state(self, name="report"):
        return self.store.run_sync(read_schedules([resource_id(name)]))[0]


class Rig(Mirror):
    """The same, with a beat that the test ticks. It starts at 09:00."""

    def __init__(self, store):
        super().__init__(store)
        self.set_time(at("09:00"))
        self.beat = MirroredBeat(store, id="first")

    async def tick(self, moment=None):
        """Gives the slots of the runs that are in the default queue afterwards."""
        await self.fire(moment)
        return slots(self.store)

    async def fire(self, moment=None):
        if moment:
            self.set_time(moment)
        await self.beat.tick()
        assert self.beat.why_not_ready() is None

    async def restart(self):
        await self.beat.stop()
        self.beat = MirroredBeat(self.store, id="first")
