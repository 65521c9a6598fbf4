"""What the leader costs while nothing changes or fires: python -m benchmarks.operator_idle [SECONDS]"""

import sys
import time
from collections import Counter

from benchmarks.operator_stage import cpu_seconds, peak_megabytes, say, staged
from testbed.operator_process import OperatorProcess
from testbed.waiting import eventually_sync

SCHEDULES, QUEUES = 5000, 50


def main(seconds: float) -> None:
    with staged() as stage:
        stage.add_queues(QUEUES)
        stage.add_schedules(SCHEDULES, QUEUES)
        with OperatorProcess(stage.server) as operator:
            eventually_sync(lambda: stage.count_ready() == SCHEDULES, timeout=300, interval=5)
            time.sleep(17)  # the queues' next poll counts their schedules
            earlier, cpu = len(stage.server.service_account_writes()), cpu_seconds(operator.process)
            time.sleep(seconds)
            share = (cpu_seconds(operator.process) - cpu) / seconds
            writes = Counter(each["objectRef"]["resource"] for each in stage.server.service_account_writes()[earlier:])
            say(
                f"{SCHEDULES} schedules over {QUEUES} queues, for {seconds:.0f} s: {share:.1%} of a core; "
                f"writes {dict(writes)}; peak {peak_megabytes(operator.process):.0f} MB"
            )


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 600)  # one resync period
