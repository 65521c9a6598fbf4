"""A producer and a worker reduced to their calls on the store, with a clock that the test moves."""

from gisila.message import Message, decode_message, new_id
from gisila.outcomes import Claimed, success_record
from gisila.settlement import Destination
from gisila.store.request import Request
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.enqueue import Delivery, Extras
from gisila.store.tasks.results import inspect_task
from gisila.store.workers import leases
from gisila.store.workers.exchange import Finished, Plan, Success, exchange
from tests.support.recording import alone

START = 1_800_000_000_000


class Clock:
    def __init__(self, store):
        self.now = START
        store.clock = lambda: self.now


def put(store, count=1, queue="q", task="t", delay=0, **fields):
    messages = [Message(new_id(), task, [number], **fields) for number in range(count)]
    extras = Extras({each.id: each.dedupe for each in messages if each.dedupe})
    store.run_sync(Delivery([(Destination(queue, task, delay), each.body()) for each in messages], extras).send())
    return [each.id for each in messages]


def demand(store, queue="q", horizon=0):
    return store.run_sync(read_demand([queue], horizon)).queues[queue]


def command(store, name, key, *arguments):
    return store.run_sync(alone(Request(None, [name, *arguments], key=key)))


def bodies(store, queue="q"):
    """The ids of the large messages whose bodies are stored."""
    return {each.decode() for each in command(store, "HKEYS", f"large:{queue}")}


def state(store, task_id):
    return store.run_sync(inspect_task(task_id)).state


def ids(claimed):
    return [each.message.id for each in claimed]


class Claimer:
    def __init__(self, store, queues=("q",), lease=1000, identity=None, **plan):
        self.store = store
        self.id = new_id()
        self.sequence = 0
        self.plan = Plan(queues, **plan)
        store.run_sync(leases.register(self.id, lease, queues, identity or leases.Identity()))

    def take(self, want, *, succeeded=(), settlements=(), resend=False, wait=0):
        self.sequence += not resend
        successes = [
            Success(each.queue, 60_000, [each.message.id], [success_record(each.message.task, b"7")])
            for each in succeeded
        ]
        request = exchange(self.id, self.sequence, Finished(successes, settlements), want, self.plan, wait, ["q"])
        self.claim = self.store.run_sync(request)
        return [
            Claimed(decode_message(raw), raw, queue)
            for queue, batch in self.claim.batches
            for raw in batch[1::2]
            if raw
        ]

    def settle(self, *settlements):
        self.take(0, settlements=settlements)

    def renew(self, number=1, counters=None):
        return self.store.run_sync(leases.renew(self.id, number, leases.Activity(), counters or {}))

    def seize(self, only_if_expired=True, is_crash=True):
        cause = leases.Cause("gone", is_crash)
        return self.store.run_sync(leases.seize(self.id, cause, only_if_expired=only_if_expired))
