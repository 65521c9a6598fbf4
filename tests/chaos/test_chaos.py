import math

import pytest

from tests.chaos.faults import KINDS
from tests.chaos.judge import Harm, Judge, Verdict
from tests.chaos.run import ChaosRun, Plan


def test_nothing_is_lost_or_doubled_under_every_kind_of_fault(tmp_path):
    plan = Plan(seed=1, seconds=6, tasks=1000, slots=120, faults=len(KINDS), workers=2, beats=1, producers=1, lease=5)
    report = ChaosRun(plan, tmp_path).run()
    assert (report.verdict, report.exited, report.set_aside) == (Verdict(report.verdict.repeats), [], 0)
    assert report.faults.keys() == set(KINDS)
    assert min(report.tasks / plan.tasks, report.slots / plan.slots, report.witnessed, report.verdict.repeats) >= 1


def test_the_judge_notices_a_broken_ack(tmp_path):
    plan = Plan(1, 1, 200, 0, 1, workers=1, beats=0, producers=1, lease=1, kinds=("kill_worker",), break_ack=True)
    verdict = ChaosRun(plan, tmp_path).run().verdict
    assert verdict.lost
    assert verdict.doubled


def run_of(process, key, started, ended, delivery=1):
    return [(process, started, ["start", key, delivery]), *([(process, ended, ["end", key])] if ended else [])]


AGAIN = run_of("other", "s@1", 30, 31, delivery=2)
LATER_RUNS = [line for at in (2, 3, 4) for line in run_of("killed", f"later@{at}", at, at)]


@pytest.mark.parametrize(
    ("lines", "verdict"),
    [
        pytest.param(run_of("killed", "s@1", 1, None) + AGAIN, Verdict(1), id="cut short"),
        pytest.param(run_of("killed", "s@1", 1, 2) + AGAIN, Verdict(1), id="killed before its ack"),
        pytest.param(run_of("killed", "s@1", 1, None), Verdict(lost=["s@1"]), id="never finished"),
        pytest.param([], Verdict(lost=["s@1"]), id="missed"),
        pytest.param(run_of("well", "s@1", 1, 2) + AGAIN, Verdict(1, doubled=["s@1"]), id="nobody was harmed"),
        pytest.param(run_of("killed", "s@1", 1, 2) + LATER_RUNS + AGAIN, Verdict(1, doubled=["s@1"]), id="acked"),
        pytest.param(run_of("killed", "s@1", 1, None, 2) + AGAIN, Verdict(1, doubled=["s@1"]), id="two messages"),
        pytest.param(run_of("well", "7/0", 1, 2) + AGAIN, Verdict(invented=["7/0"]), id="never sent"),
    ],
)
def test_the_judge_excuses_only_what_a_harmed_worker_held(lines, verdict):
    judge = Judge(concurrency=1)
    judge.owed.add("s@1")
    judge.harms["killed"].append(Harm(10, math.inf))
    judge.read(lines)
    assert judge.verdict() == verdict
