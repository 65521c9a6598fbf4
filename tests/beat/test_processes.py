"""Real beat processes, under signals."""

import random
import signal
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from gisila import Schedule
from gisila.store import Store
from gisila.store.schedules.mirror import mirror_schedules
from gisila.store.schedules.schedules import beat_leaders, list_schedules
from gisila.times import to_epoch_ms
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync
from tests.beat.processes import BeatProcess
from tests.beat.support import Mirror, sent


def leader_among(store, beats):
    owner = store.run_sync(beat_leaders()).resources
    return next((beat for beat in beats if beat.is_named_by(owner)), None)


@pytest.mark.parametrize(("number", "limit"), [(signal.SIGKILL, 2 + 1), (signal.SIGTERM, 1)])
def test_a_standby_takes_over_in_time(app, tmp_path, number, limit):
    store = app.store
    Mirror(store).apply(Schedule.every(0.05))
    with ExitStack() as stack:
        beats = [stack.enter_context(BeatProcess(tmp_path, store, "--lock-ttl", "2s")) for _ in range(2)]
        eventually_sync(lambda: all("starts for" in beat.log for beat in beats) and sent(store))
        leader = eventually_sync(lambda: leader_among(store, beats))
        beats.remove(leader)
        signalled = time.monotonic()
        leader.process.send_signal(number)
        eventually_sync(lambda: "enqueued" in beats[0].log)
        assert time.monotonic() - signalled < limit
        assert leader.process.wait(20) == (0 if number == signal.SIGTERM else -number)


def test_three_beats_that_are_killed_and_stopped_at_random_yield_each_slot_once(tmp_path):
    chance = random.Random(20270102)
    with RedisServer(tmp_path) as server, ExitStack() as stack:
        store = Store.connect(server.url, "signals")
        stack.callback(store.close_sync)
        mirror = Mirror(store)
        # Starts spread over the second, so that a signal is likely to meet a beat in the middle of a step.
        start = datetime.now(UTC)
        resources = [
            mirror.resource(Schedule.every(1), f"s{n}", catch_up="All", start_at=start + timedelta(milliseconds=n))
            for n in range(1000)
        ]
        first_slots = {state.id: to_epoch_ms(state.next_run) for state in store.run_sync(mirror_schedules(resources))}

        def new_beat():
            return stack.enter_context(BeatProcess(tmp_path, store, "--lock-ttl", "1s", "--log-level", "warning"))

        beats = [new_beat() for _ in range(3)]
        for number in chance.sample([signal.SIGKILL, signal.SIGSTOP] * 4, 8):
            leader = eventually_sync(lambda beats=beats: leader_among(store, beats))
            time.sleep(chance.uniform(0.1, 0.7))
            leader.process.send_signal(number)
            others = [beat for beat in beats if beat is not leader]
            if number == signal.SIGKILL:
                beats = [*others, new_beat()]
            else:
                eventually_sync(lambda others=others: leader_among(store, others))
                time.sleep(chance.uniform(0, 0.4))
                leader.process.send_signal(signal.SIGCONT)

        end = datetime.now(UTC)
        eventually_sync(lambda: all(state.next_run > end for state in store.run_sync(list_schedules())), interval=0.3)
        for beat in beats:
            beat.process.kill()
            beat.process.wait()
            assert "Traceback" not in beat.log

        fired = defaultdict(list)
        messages = sent(store)
        for message in messages:
            fired[message.schedule].append(message.slot)
        for state in store.run_sync(list_schedules()):
            assert fired[state.id] == list(range(first_slots[state.id], to_epoch_ms(state.next_run), 1000))
        assert len({message.id for message in messages}) == len(messages) > 5000
