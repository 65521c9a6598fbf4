"""A producer and a worker reduced to their calls on the store, with a clock that the test moves."""

from gisila.protocol import transitions
from gisila.protocol.ids import new_task_id
from gisila.protocol.message import Failure, Payload, decode_record, encode, header_of, new_id
from gisila.protocol.transitions import Claimed, Destination, Extras
from gisila.store.request import Request
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.enqueue import Delivery
from gisila.store.tasks.results import inspect_task
from gisila.store.workers import leases
from gisila.store.workers.exchange import ClaimOptions, Finished, Success, exchange
from tests.support.recording import alone

START = 1_800_000_000_000
FAILURE = Failure("Boom", "it broke")


class Clock:
    def __init__(self, store):
        self.now = START
        store.clock = lambda: self.now


def outgoing(args, queue="q", task="t", delay=0, kwargs=None, task_id=None, **fields):
    """`fields` are those of the header."""
    body = header_of(fields) + encode(Payload(args, kwargs or {}))
    extras = Extras(fields.get("dedupe"), is_named=bool(task_id)) if task_id or "dedupe" in fields else None
    return Destination(queue, task, delay), task_id or new_task_id(), body, extras


def send(store, message):
    """Gives its id, or that of the task which it repeats."""
    return store.run_sync(Delivery([message]).send()).get(0, message[1])


def put(store, count=1, queue="q", task="t", delay=0, **fields):
    messages = [outgoing([number], queue, task, delay, **fields) for number in range(count)]
    store.run_sync(Delivery(messages).send())
    return [task_id for _, task_id, _, _ in messages]


def demand(store, queue="q", horizon=0):
    return store.run_sync(read_demand([queue], horizon)).queues[queue]


def command(store, name, key, *arguments):
    return store.run_sync(alone(Request(None, [name, *arguments], key=key)))


def payloads(store):
    """The ids of the large records whose payloads are stored apart."""
    return {each.decode() for each in command(store, "HKEYS", "payloads")}


def state(store, task_id):
    return store.run_sync(inspect_task(task_id)).state


def ids(claimed):
    return [each.message.id for each in claimed]


class Claimer:
    def __init__(self, store, queues=("q",), lease=1000, identity=None, **plan):
        self.store = store
        self.id = new_id()
        self.sequence = 0
        self.plan = ClaimOptions(queues, **plan)
        store.run_sync(leases.register(self.id, lease, queues, identity or leases.Identity()))

    def take(self, want, *, succeeded=(), transitions=(), resend=False, wait=0):
        self.sequence += not resend
        successes = [Success(each.queue, each.message.task, 60_000, [each.message.id], [b"7"]) for each in succeeded]
        request = exchange(self.id, self.sequence, Finished(successes, transitions), want, self.plan, wait, ["q"])
        self.claim = self.store.run_sync(request)
        return [
            Claimed(decode_record(task_id.decode(), raw), raw, queue)
            for queue, batch in self.claim.batches
            for task_id, raw in zip(batch[::2], batch[1::2], strict=True)
            if raw
        ]

    def apply(self, *transitions):
        self.take(0, transitions=transitions)

    def fail(self, claimed, failure=FAILURE, ttl=60_000):
        self.apply(*(transitions.failed(each, "failed", failure, ttl) for each in claimed))

    def renew(self, number=1, counters=None):
        return self.store.run_sync(leases.renew(self.id, number, leases.Activity(), counters or {}))

    def recover(self, only_if_expired=True, is_crash=True):
        cause = leases.RecoveryCause("gone", is_crash)
        return self.store.run_sync(leases.recover(self.id, cause, only_if_expired=only_if_expired))
