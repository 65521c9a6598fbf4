import json
import time
from decimal import Decimal

import pytest

from gisila import ArgumentError, TaskRevoked
from gisila.protocol import transitions
from gisila.protocol.message import Failure, Message
from gisila.rose.server import serve_rose
from gisila.rose.settings import RoseSettings
from gisila.store.workers import leases
from gisila.store.workers.progress import progress_lines, read_progress
from gisila.tasks.context import Progress, TaskContext
from testbed.command import gisila
from testbed.waiting import eventually_sync
from tests.rose.support import Visitor
from tests.store.actors import Claimer
from tests.worker.lease_support import record_of


def progress_of(app, sent):
    return app.store.run_sync(read_progress(sent.id))


def test_progress_is_stored_only_while_a_handler_of_any_kind_runs(app, start_worker, tmp_path, raw_redis):
    sent = [app.send_sync(f"count.{kind}") for kind in ("async", "thread", "child")]
    assert progress_of(app, sent[0]) is None
    key = f"{{{app.store.namespace}}}:worker:{record_of(app, start_worker()).id}"
    for each in sent:
        eventually_sync(lambda each=each: progress_of(app, each) == Progress(300, 1200, "rows"), timeout=30)
    assert raw_redis.hexists(key, "progress")
    (tmp_path / "stop").touch()
    assert [(each.get_sync(20), progress_of(app, each)) for each in sent] == [(None, None)] * 3
    eventually_sync(lambda: not raw_redis.hexists(key, "progress"))


def test_inspect_and_rose_show_it(app, start_worker):
    start_worker()
    sent = app.send_sync("count.thread", ["<b>é\n\x1b"])
    eventually_sync(lambda: progress_of(app, sent))
    settings = {"GISILA_REDIS_URL": app.store.endpoint.url, "GISILA_NAMESPACE": app.store.namespace}
    shown = gisila("inspect", sent.id, **settings).stdout
    assert "300 of 1,200 (25%): <b>é" in shown
    assert "\x1b" not in shown
    shown = json.loads(gisila("inspect", sent.id, "--json", **settings).stdout)
    assert shown["progress"] == {"done": 300, "total": 1200, "message": "<b>é\n\x1b"}
    with serve_rose(app.store, RoseSettings(port=0)) as url:
        for page in (f"task?id={sent.id}", "workers"):
            assert (
                '<progress value="300" max="1200"></progress>300 of 1,200 (25%): &lt;b&gt;'
                in Visitor(url).get(page).text
            )


def test_a_retry_does_not_show_the_progress_of_the_run_before_it(app):
    sent, worker = app.send_sync("t", queue="q"), Claimer(app.store)
    [claimed] = worker.take(1)
    lines = progress_lines([(claimed.message, Progress(5))])
    app.store.run_sync(leases.renew(worker.id, 1, leases.Activity(), {}, progress=lines))
    assert progress_of(app, sent) == Progress(5)
    assert worker.take(1, transitions=[transitions.retried(claimed, Failure("E", ""), 0)])
    assert progress_of(app, sent) is None


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ((1234567,), "1,234,567"),
        ((0, 0), "0 of 0"),
        ((Decimal("0.25"), 1, "half\ud800"), "0.25 of 1 (25%): half\\ud800"),
        ((999, 1000, "x" * 500), f"999 of 1,000 (99%): {'x' * 200}"),
    ],
)
def test_how_a_report_reads(arguments, shown):
    context = TaskContext(None, Message(), "q", 0)
    context.progress(*arguments)
    assert str(context.reported_progress()) == shown


@pytest.mark.parametrize("arguments", [("3",), (None,), (-1,), (float("nan"),), (1, float("inf")), (1, "rows")])
def test_what_is_not_a_count_is_refused(arguments):
    with pytest.raises(ArgumentError, match="done and total are numbers"):
        TaskContext(None, Message(), "q", 0).progress(*arguments)


@pytest.mark.parametrize(("task", "args"), [("nap", [3600]), ("count.child", [])])
def test_the_heartbeat_carries_terminate_even_after_a_plain_revoke(app, start_worker, task, args):
    worker, sent = start_worker(lease="15s"), app.send_sync(task, args)
    eventually_sync(lambda: record_of(app, worker).activity.running)
    sent.revoke_sync()
    time.sleep(0.3)
    assert sent.state_sync() == "started"
    sent.revoke_sync(terminate=True)
    with pytest.raises(TaskRevoked):
        sent.get_sync(10)
