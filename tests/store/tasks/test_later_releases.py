"""What a later release puts in a header is still there when this one has handled the task."""

import json

import pytest

from gisila.protocol import transitions
from gisila.protocol.ids import new_task_id
from gisila.protocol.message import Payload, encode
from gisila.protocol.transitions import Destination
from gisila.protocol.workflow import Step, messages_of
from gisila.store.tasks import dead
from gisila.store.tasks.enqueue import Delivery
from gisila.store.workers.exchange import Gate
from tests.store.actors import FAILURE, Claimer, Clock, command, outgoing, put, send

# Each kind of value that a header may have.
LATER = {
    "lane": 'é/"\\\n\0\U0001f600}\n\n{',
    "empty": "",
    "is_pinned": True,
    "most": 10**14 - 1,
    "least": -1,
    "zero": 0,
}


@pytest.fixture(params=[10, 9000], ids=["small", "large"])
def text(request):
    return "x" * request.param


def later_fields(record):
    header = json.loads(record.partition(b"\n")[0])
    return {name: repr(header.get(name)) for name in LATER}


UNCHANGED = {name: repr(value) for name, value in LATER.items()}


def _fail(worker, claimed):
    worker.fail([claimed])
    assert later_fields(command(worker.store, "HGET", "tasks", claimed.message.id)) == UNCHANGED


def _replay(worker, claimed):
    _fail(worker, claimed)
    worker.store.run_sync(dead.replay([claimed.message.id]))


def _replay_under_another_id(worker, claimed):
    _fail(worker, claimed)
    send(worker.store, outgoing([], "elsewhere", task_id=claimed.message.id))
    worker.store.run_sync(dead.replay(worker.store.run_sync(dead.read_index()).ids))


def _hold(worker, claimed):
    worker.plan.gates = {"t": Gate(permits=0)}
    assert worker.take(1, transitions=[transitions.returned(claimed)]) == []


def _crash(worker, claimed):
    worker.recover(only_if_expired=False)


WAYS_BACK = {
    "retry": lambda worker, claimed: worker.apply(transitions.retried(claimed, FAILURE, 0)),
    "retry with a delay": lambda worker, claimed: worker.apply(transitions.retried(claimed, FAILURE, 500)),
    "postponed": lambda worker, claimed: worker.apply(transitions.postponed(claimed, "unknown", 1, 500)),
    "crashed child": lambda worker, claimed: worker.apply(transitions.crashed(claimed, "killed")),
    "never started": lambda worker, claimed: worker.apply(transitions.returned(claimed)),
    "hand-back": lambda worker, _: worker.recover(only_if_expired=False, is_crash=False),
    "lease recovery": lambda worker, _: worker.recover(),
    "run alone": _crash,
    "rate limit": _hold,
    "dead letter and replay": _replay,
    "dead letter whose id is used again": _replay_under_another_id,
}


@pytest.mark.parametrize("way", WAYS_BACK)
def test_an_unknown_field_survives(store, text, way):
    clock, worker = Clock(store), Claimer(store)
    put(store, kwargs={"text": text}, **LATER)
    [claimed] = worker.take(1)
    clock.now += 1000
    WAYS_BACK[way](worker, claimed)
    clock.now += 1000
    [again] = Claimer(store).take(1)
    assert (later_fields(again.raw), again.message.kwargs) == (UNCHANGED, {"text": text})


def test_an_unknown_field_survives_while_a_step_waits_is_blocked_and_starts(store, text):
    first, second = (Step(new_task_id(), "t", "q", encode(Payload([text])), LATER, 0, False) for _ in range(2))
    store.run_sync(Delivery(messages_of([first, second], Destination("q", "t"))).send())
    worker = Claimer(store)
    _replay(worker, *worker.take(1))
    [claimed] = worker.take(1, transitions=[transitions.succeeded(*worker.take(1), b"7", 0)])
    assert (claimed.message.id, later_fields(claimed.raw), claimed.message.args) == (second.id, UNCHANGED, [7, text])
