"""Random histories, with resends and late arrivals, played on the store and on a plain model of it."""

from collections import defaultdict

import pytest
from gisila.settlement import Destination
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gisila import outcomes
from gisila.errors import LeaseLost
from gisila.message import Failure, Message, new_id
from gisila.store import Store
from gisila.store.tasks import control
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.enqueue import Delivery, Extras
from tests.store.actors import Claimer, Clock, bodies, state
from tests.support.recording import alone, record_calls

QUEUES = ("high", "low")
LEASE = 1000
worker_index = st.integers(0, 1)


class Model:
    """Ready tasks are a set, since the order among tasks that fall due or come back together is not promised."""

    def __init__(self):
        self.queue_of = {}
        self.args = defaultdict(list)
        self.due = {}  # ready or delayed: id -> time
        self.held = defaultdict(dict)  # worker -> id -> what it was given
        self.succeeded = set()
        self.expiry = {}
        self.paused = set()
        self.key_holder = None

    def ready(self, queue, now):
        return {task_id for task_id, due in self.due.items() if due <= now and self.queue_of[task_id] == queue}


class StoreAgainstModel(RuleBasedStateMachine):
    def __init__(self, url):
        super().__init__()
        self.store, self.model = Store.connect(url, new_id()), Model()
        self.calls = record_calls(self.store)
        self.clock = Clock(self.store)

    def teardown(self):
        self.store.close_sync()

    def new_worker(self):
        worker = Claimer(self.store, QUEUES, LEASE)
        self.model.expiry[worker.id] = self.clock.now + LEASE
        return worker

    @initialize()
    def start_workers(self):
        self.workers = [self.new_worker(), self.new_worker()]

    @rule(
        queue=st.sampled_from(QUEUES),
        sizes=st.lists(st.sampled_from([0, 0, 8120, 9000, 140_000]), min_size=1, max_size=4),
        delay=st.sampled_from([0, 0, 400, 1500]),
    )
    def enqueue(self, queue, sizes, delay):
        messages = [Message(new_id(), "t", ["x" * size]) for size in sizes]
        self.store.run_sync(Delivery([(Destination(queue, "t", delay), each.body()) for each in messages]).send())
        for message in messages:
            self.model.queue_of[message.id], self.model.due[message.id] = queue, self.clock.now + delay
            self.model.args[message.id] = message.args

    @rule()
    def enqueue_with_the_dedupe_key(self):
        message, model = Message(new_id(), "t", dedupe="key"), self.model
        delivery = Delivery([(Destination("low", "t"), message.body())], Extras({message.id: "key"}))
        holder = self.store.run_sync(delivery.send()).get(message.id)
        assert holder == model.key_holder
        if not holder:
            model.key_holder, model.queue_of[message.id], model.due[message.id] = message.id, "low", self.clock.now

    @rule(
        index=worker_index,
        endings=st.lists(st.sampled_from(["succeed", "retry", "return"]), max_size=3),
        want=st.integers(0, 3),
        loses_reply=st.booleans(),
    )
    def exchange(self, index, endings, want, loses_reply):
        worker, model, now = self.workers[index], self.model, self.clock.now
        held = model.held[worker.id]
        ended = [(held.pop(task_id), ending) for task_id, ending in zip(list(held), endings, strict=False)]
        finished = self._end(ended)
        given = worker.take(want, **finished)
        if loses_reply:
            listed = worker.take(want, **finished, resend=True)
            assert sorted(each.message.id for each in listed) == sorted([*held, *(each.message.id for each in given)])
        for queue in QUEUES:
            ready = set() if queue in model.paused else model.ready(queue, now)
            taken = [each.message.id for each in given if each.queue == queue]
            assert len(taken) == len(ready.intersection(taken)) == min(want, len(ready))
            want -= len(taken)
        for claimed in given:
            assert claimed.message.args == model.args[claimed.message.id]
            del model.due[claimed.message.id]
            held[claimed.message.id] = claimed

    def _end(self, ended):
        succeeded, settlements, model = [], [], self.model
        for claimed, ending in ended:
            task_id = claimed.message.id
            if ending == "retry":
                settlements.append(outcomes.retried(claimed, Failure("Flaky", ""), 400))
                model.due[task_id] = self.clock.now + 400
            elif ending == "return":
                settlements.append(outcomes.returned(claimed))
                model.due[task_id] = self.clock.now
            elif task_id == model.key_holder:
                settlements.append(outcomes.succeeded(claimed, b"7", 60_000))
                model.key_holder = None
            else:
                succeeded.append(claimed)
            if ending == "succeed":
                model.succeeded.add(task_id)
        return {"succeeded": succeeded, "settlements": settlements}

    def sent(self):
        return [call.request for call in self.calls if call.script in ("enqueue", "exchange")]

    @precondition(sent)
    @rule(age=st.integers(0, 20))
    def an_old_request_arrives(self, age):
        sent = self.sent()
        request = sent[-1 - age % len(sent)]
        if request.script.name == "workers/exchange" and request.args[0] not in self.model.expiry:
            with pytest.raises(LeaseLost):
                self.store.run_sync(alone(request))
        else:
            self.store.run_sync(alone(request))

    @rule(milliseconds=st.sampled_from([1, 399, 600, 1000]))
    def time_passes(self, milliseconds):
        self.clock.now += milliseconds

    @rule(index=worker_index)
    def renew(self, index):
        worker, expiry = self.workers[index], self.model.expiry
        expiry[worker.id] = self.clock.now + LEASE
        assert worker.renew().expired.keys() == {other for other, time in expiry.items() if time <= self.clock.now}

    @rule(index=worker_index, only_if_expired=st.booleans())
    def recover(self, index, only_if_expired):
        worker, model = self.workers[index], self.model
        count = worker.recover(only_if_expired)
        if only_if_expired and model.expiry[worker.id] > self.clock.now:
            assert count == 0
            return
        held = model.held.pop(worker.id, {})
        assert count == len(held)
        with pytest.raises(LeaseLost):
            worker.take(1, succeeded=held.values())
        del model.expiry[worker.id]
        model.due |= dict.fromkeys(held, self.clock.now)
        self.workers[index] = self.new_worker()

    @rule(queue=st.sampled_from(QUEUES))
    def pause_or_resume(self, queue):
        self.model.paused ^= {queue}
        assert self.store.run_sync(control.set_paused("queue", queue, queue in self.model.paused))

    @invariant()
    def counts_agree(self):
        model, now = self.model, self.clock.now
        for queue, demand in self.store.run_sync(read_demand(QUEUES)).queues.items():
            waiting, ready = [each for each in model.due if model.queue_of[each] == queue], model.ready(queue, now)
            holders = [worker for worker, held in model.held.items() for each in held if model.queue_of[each] == queue]
            orphaned = sum(model.expiry[worker] <= now for worker in holders)
            assert (demand.ready, demand.delayed) == (len(ready), len(waiting) - len(ready))
            assert (demand.running, demand.orphaned) == (len(holders) - orphaned, orphaned)

    @invariant()
    def no_body_outlives_its_task(self):
        assert self.model.succeeded.isdisjoint(task_id for queue in QUEUES for task_id in bodies(self.store, queue))

    @rule()
    def states_agree(self):
        started = {task_id for held in self.model.held.values() for task_id in held}
        for task_id in self.model.queue_of:
            found = state(self.store, task_id)
            assert (found == "success", found == "started") == (task_id in self.model.succeeded, task_id in started)


@pytest.mark.parametrize("histories", [20, pytest.param(300, marks=pytest.mark.long)])
def test_the_store_agrees_with_the_model(redis_url, histories):
    limits = settings(max_examples=histories, stateful_step_count=50)
    run_state_machine_as_test(lambda: StoreAgainstModel(redis_url), settings=limits)
