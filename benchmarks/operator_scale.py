"""From starting the operator until many schedules are Ready: python -m benchmarks.operator_scale [COUNT...]"""

import sys
import time
from datetime import datetime
from typing import Any

from benchmarks.operator_stage import Stage, cpu_seconds, for_each, peak_megabytes, say, staged
from gisila_operator.kinds import ref_of
from testbed.operator_process import OperatorProcess, operator_kubeconfig
from testbed.waiting import eventually_sync

QUEUES = 50


def bare_seconds(stage: Stage) -> float:
    """What it takes just to write statuses of the same shape, with the same rights. They are then wiped."""
    common = {
        "reason": "Scheduled",
        "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z",
        "observedGeneration": 1,
    }
    conditions = [common | {"type": type_, "status": "False"} for type_ in ("Ready", "Reconciling", "Stalled")]
    status = {"observedGeneration": 1, "conditions": conditions, "missed": 0, "skipped": 0}
    status |= {"schedule": "At 02:30 every day (Europe/Berlin)", "nextScheduleTime": "2030-01-01T00:00:00Z"}
    kubeconfig, bodies = operator_kubeconfig(stage.server), stage.cluster.list("beatschedules")

    def write(status: dict[str, Any]) -> None:
        for_each(
            kubeconfig, bodies, lambda kube, body: kube.write_status(ref_of(body), body["metadata"]["uid"], status)
        )

    started = time.perf_counter()
    write(status)
    seconds = time.perf_counter() - started
    write({})
    return seconds


def measure(count: int) -> None:
    with staged() as stage:
        stage.add_queues(QUEUES)
        stage.add_schedules(count, QUEUES)
        bare = bare_seconds(stage)
        # Watching or listing would add to the server's load, so the audit log tells when to look.
        audit_log = stage.server.folder / "audit.log"
        earlier_size, earlier = audit_log.stat().st_size, len(stage.server.service_account_writes())
        started = time.time()
        with OperatorProcess(stage.server) as operator:
            eventually_sync(lambda: audit_log.stat().st_size > earlier_size * 1.5, timeout=300, interval=0.5)
            time.sleep(2)
            eventually_sync(lambda: stage.count_ready() == count, timeout=300, interval=2)
            peak, cpu = peak_megabytes(operator.process), cpu_seconds(operator.process)
        records = stage.server.service_account_writes()[earlier:]
        writes = [each for each in records if each["objectRef"]["resource"] == "beatschedules"]
        seconds = max(datetime.fromisoformat(each["stageTimestamp"]) for each in writes).timestamp() - started
        say(
            f"{count} schedules over {QUEUES} queues: Ready {seconds:.1f} s after the process started, "
            f"{seconds / bare:.2f} times a bare client's {bare:.1f} s; {len(writes)} status writes; "
            f"{cpu:.1f} s of CPU; peak {peak:.0f} MB"
        )


if __name__ == "__main__":
    for count in [int(each) for each in sys.argv[1:]] or [500, 2500, 5000]:
        measure(count)
