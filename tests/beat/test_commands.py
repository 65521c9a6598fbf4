import json
import re
import signal
import urllib.request

from gisila import Schedule
from gisila.store.schedules.schedules import beat_leaders
from testbed.command import gisila
from testbed.redis_server import free_port
from testbed.waiting import eventually_sync
from tests.beat.processes import BeatProcess
from tests.beat.support import TASK, Mirror, cron, sent

PERIODIC = """
from gisila import Beat, GisilaQueue, Schedule
beat = Beat(GisilaQueue.from_env(), lock_ttl=600)
beat.schedule("ping", "health.ping", Schedule.every(3600))
"""


def trigger(app, *arguments):
    return gisila("trigger", *arguments, "--redis-url", app.store.endpoint.url, "--namespace", app.namespace)


def test_beat_fires_code_serves_probes_and_hands_over_on_sigterm(app, raw_redis, tmp_path):
    (tmp_path / "periodic.py").write_text(PERIODIC)
    port = free_port()
    with BeatProcess(tmp_path, app.store, "periodic:beat", GISILA_HTTP_PORT=str(port)) as beat:
        [message] = eventually_sync(lambda: sent(app.store))
        assert message.task == "health.ping"
        assert raw_redis.ttl(f"{{{app.namespace}}}:beat:lock") > 500
        assert trigger(app, "ping").stdout.startswith("ping: ")
        eventually_sync(lambda: sent(app.store))
        for path, pattern in [
            ("livez", "ok"),
            ("readyz", "ok"),
            ("metrics", r'gisila_beat_leader\{.*scope="code".*\} 1'),
        ]:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}") as response:
                assert re.search(pattern, response.read().decode())
        beat.process.send_signal(signal.SIGTERM)
        assert beat.process.wait(20) == 0
    assert app.store.run_sync(beat_leaders()).code is None


def test_beat_says_what_is_missing():
    result = gisila("beat")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "GISILA_REDIS_URL" in result.stderr


def test_trigger_says_what_became_of_the_run(app, tmp_path):
    mirror = Mirror(app.store)
    mirror.apply(cron("0 0 29 2 *"), concurrency_policy="Forbid")
    waiting = trigger(app, "report", "--wait", "0")
    assert (waiting.returncode, waiting.stdout.endswith("once a beat is running\n")) == (0, True)

    with BeatProcess(tmp_path, app.store):
        [message] = eventually_sync(lambda: sent(app.store))
        assert message.id in waiting.stdout
        skipped = trigger(app, "report", "--wait", "30s")
        assert (skipped.returncode, "Forbid" in skipped.stdout) == (1, True)

        mirror.apply(Schedule.every(3600), "other", suspend=True)
        enqueued = json.loads(trigger(app, "other", "--json", "--wait", "30s").stdout)
        [message] = sent(app.store)
        assert enqueued == {"schedule": "resource/other", "task": TASK, "id": message.id, "result": "enqueued"}

    unknown = trigger(app, "reprot")
    assert (unknown.returncode, unknown.stderr) == (
        1,
        "error: there is no schedule named 'reprot'; did you mean report?\n",
    )
