"""From sending a new BeatSchedule to the API server until it is in Redis: python -m benchmarks.operator_latency"""

import signal
import statistics
import tempfile
import time

from benchmarks.operator_stage import Stage, nightly, say, staged
from testbed.manifests import manifest
from testbed.operator_process import OperatorProcess
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync

SAMPLES = 300


def measure(stage: Stage, label: str) -> None:
    """From the request, it includes the client's TLS handshake and the API server's own work."""
    milliseconds: dict[str, list[float]] = {"request": [], "reply": []}
    for number in range(SAMPLES):
        name = f"{label}-{number}"
        requested = time.perf_counter()
        stage.cluster.create("beatschedules", nightly(name))
        replied = time.perf_counter()
        eventually_sync(lambda name=name: stage.is_mirrored(name), interval=0.001)
        for start, moment in (("request", requested), ("reply", replied)):
            milliseconds[start].append((time.perf_counter() - moment) * 1000)
        time.sleep(0.03)
    for start, samples in milliseconds.items():
        cuts = statistics.quantiles(samples, n=100, method="inclusive")
        say(f"{label}, from the {start}: p50 {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms, max {max(samples):.0f} ms")


def main() -> None:
    with staged() as stage, tempfile.TemporaryDirectory() as folder, RedisServer(folder) as other:
        stage.add_queues(10)
        stage.add_schedules(1000, queues=10)
        stage.cluster.create("gisilaqueues", manifest("GisilaQueue", "other", redis={"url": other.url}))
        for number in range(100):
            stage.cluster.create(
                "beatschedules", manifest("BeatSchedule", f"other-{number}", queueRef={"name": "other"})
            )
        with OperatorProcess(stage.server):
            eventually_sync(lambda: stage.count_ready() == 1000, timeout=120, interval=1)
            measure(stage, "calm")
            other.process.send_signal(signal.SIGSTOP)
            measure(stage, "another-redis-hangs")
            assert stage.cluster.condition("gisilaqueues", "other")["reason"] == "RedisUnavailable"


if __name__ == "__main__":
    main()
