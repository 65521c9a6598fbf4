"""What the autoscaler concludes from pods."""

import pytest

from gisila.protocol.termination_log import naming_worker
from gisila_operator.autoscale.pods import StartupTimes, is_lost
from gisila_operator.autoscale.retirement import Member, choose_leavers, removable
from gisila_operator.controllers.pool.dead_workers import dead_workers

IDLE, STARTING = Member("idle", True), Member("starting", False)
BRIEF, LONG = Member("brief", True, 9, longest_run=1), Member("long", True, 1, longest_run=600)


def pod(name, ready="True", containers_ready=None, **worker):
    conditions = [{"type": "Ready", "status": ready}, {"type": "ContainersReady", "status": containers_ready or ready}]
    status = {"conditions": conditions, "containerStatuses": [{"name": "worker", **worker}]}
    return {"metadata": {"name": name}, "status": status}


@pytest.mark.parametrize(
    ("members", "count", "expected"),
    [
        ([LONG, BRIEF, IDLE, STARTING], 3, ["starting", "idle", "brief"]),
        ([LONG._replace(is_retired=True), BRIEF], 1, ["long"]),
        ([LONG._replace(is_retired=True), IDLE], 1, ["idle"]),
        ([IDLE, LONG], -1, []),
    ],
)
def test_who_is_retired(members, count, expected):
    assert [member.name for member in choose_leavers(members, count)] == expected


def test_no_pod_goes_while_a_replica_set_would_rather_take_a_busy_unready_one():
    assert removable([IDLE, BRIEF, LONG], [IDLE, BRIEF]) == [IDLE]
    assert removable([IDLE, LONG._replace(is_ready=False)], [IDLE]) == []


def test_only_whole_first_starts_are_timed():
    times = StartupTimes(None)
    times.note(0, [pod("earlier", "False")])
    times.note(1, [pod("earlier", "False"), pod("new", "False"), pod("crashing", "False")])
    times.note(4.2, [pod("earlier", "False"), pod("new"), pod("crashing", "False")])
    assert times.measured == 4
    times.note(5, [pod("earlier", "False"), pod("new", "False"), pod("crashing", "False")])
    assert (times.has_stuck_pods(10), times.has_stuck_pods(30)) == (False, True)
    times.note(90, [pod("earlier"), pod("new"), pod("crashing", restartCount=3)])
    assert times.measured == 4


def test_one_slow_start_is_forgotten_after_three_quick_ones():
    times, found = StartupTimes(60), []
    times.note(0, [])
    for name in "abc":
        times.note(0, [pod(name, "False")])
        times.note(2, [pod(name)])
        found.append(times.measured)
    assert found == [60, 60, 2]


def test_a_pod_on_a_silent_node_is_told_from_one_that_fails_its_probe():
    assert [is_lost(each) for each in (pod("a", "False", "True"), pod("b", "False"), pod("c"))] == [True, False, False]


def test_a_worker_is_named_only_while_it_has_a_lease(tmp_path):
    def named():
        ending = {"reason": "OOMKilled", "exitCode": 137, "message": path.read_text()}
        return {
            worker: cause.note for worker, cause in dead_workers([pod("p", lastState={"terminated": ending})]).items()
        }

    path = tmp_path / "termination-log"
    with naming_worker(path) as on_lease:
        on_lease("a" * 32)
        on_lease("b" * 32)
        assert named() == {"b" * 32: "its container in pod p terminated (OOMKilled, exit code 137)"}
    assert path.read_text() == ""
    assert named() == {}


def test_a_termination_log_that_cannot_be_written_is_only_a_warning(tmp_path, caplog):
    with naming_worker(tmp_path / "missing/log") as on_lease:
        on_lease("a" * 32)
    assert "wait out the lease" in caplog.text
