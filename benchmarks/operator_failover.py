"""From the leader's end until a standby has mirrored a new schedule: python -m benchmarks.operator_failover"""

import signal
import time
from contextlib import ExitStack
from itertools import pairwise

import msgspec

from benchmarks.operator_stage import Stage, nightly, say, staged
from testbed.manifests import manifest
from testbed.operator_process import OperatorProcess, PodProcess
from testbed.waiting import eventually_sync

ROUNDS = 3


def fail_over(stage: Stage, leader: OperatorProcess, number: int, name: str) -> float:
    started = time.perf_counter()
    leader.process.send_signal(number)
    leader.process.wait()  # so that it cannot be the one to mirror it
    stage.cluster.create("beatschedules", nightly(name))
    eventually_sync(lambda: stage.is_mirrored(name), timeout=60, interval=0.01)
    return time.perf_counter() - started


def main() -> None:
    with staged() as stage, ExitStack() as processes:
        stage.add_queues(10)
        stage.add_schedules(1000, queues=10)
        tick = manifest("BeatSchedule", "tick", queueRef={"name": "queue-0"}, every="1s", queue="ticks")
        leader = processes.enter_context(OperatorProcess(stage.server))
        eventually_sync(lambda: stage.count_ready() == 1000, timeout=120, interval=1)
        processes.enter_context(PodProcess(stage.cluster, "queue-0-beat", stage.server.folder)).wait_until_ready()
        stage.cluster.create("beatschedules", tick)

        for number in (signal.SIGTERM, signal.SIGKILL):
            seconds = []
            for round_ in range(ROUNDS):
                standby = processes.enter_context(OperatorProcess(stage.server)).wait_until_ready()
                time.sleep(2 + round_ * 0.7)  # at different points between two renewals
                seconds.append(fail_over(stage, leader, number, f"after-{number}-{round_}"))
                leader = standby
            say(f"{number.name}: {', '.join(f'{each:.1f}' for each in seconds)} s")

        sent = stage.redis.lrange(f"{{{stage.cluster.namespace}.queue-0}}:ready:ticks", 0, -1)
        messages = [msgspec.json.decode(each) for each in sent]
        gaps = {later["slot"] - earlier["slot"] for earlier, later in pairwise(messages)}
        latest = max(each["at"] - each["slot"] for each in messages[1:])
        say(f"A one-second schedule meanwhile: {len(messages)} slots, gaps of {gaps} ms, at most {latest} ms late")


if __name__ == "__main__":
    main()
