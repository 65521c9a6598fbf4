"""The task `django.manage`."""

import fcntl
import json
import re
import subprocess
import sys

import pytest
import yaml

import gisila.django
from gisila import ArgumentError, GisilaQueue, TaskFailed, TaskRevoked
from testbed.command import clean_environment
from testbed.manifests import manifest
from testbed.waiting import eventually_sync
from tests.django.project import notes, query, write_project
from tests.support.dev import Dev
from tests.support.workers import WorkerProcess


@pytest.fixture
def worker(tmp_path, app, redis_url):
    write_project(tmp_path)
    with WorkerProcess(tmp_path, "mysite.queue:app", redis_url, app.namespace, "--log-format", "json") as worker:
        yield worker


def manage(app, *arguments, **options):
    return app.send_sync("django.manage", arguments, queue="default", **options)


def logged(worker, result):
    records = map(json.loads, worker.log.splitlines())
    return [(each["level"], each["message"]) for each in records if each.get("task_id") == result.id]


def is_alive(folder):
    with (folder / "alive").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_each_command_has_a_fresh_process_and_text_for_arguments_and_its_output_is_logged(tmp_path, app, worker):
    words = ["007", "two words", "$(touch made); *", "", "é\n'\""]
    results = [manage(app, "act", "note", *words), manage(app, "act", "note"), manage(app, "act", "flood")]
    for result in results:
        assert result.get_sync(60) is None
    assert notes(tmp_path) == words
    assert ("warning", "a complaint") in logged(worker, results[0])
    processes = {int(found) for found in re.findall(r"noted in (\d+)", worker.log)}
    assert len(processes - {worker.process.pid}) == 2
    assert "".join(text for _, text in logged(worker, results[2])) == "\\xff" + "x" * 200_000 + "the end"


def test_a_failure_says_why(app, worker):
    expected = {
        ("act", "refuse"): "act exited with code 3: CommandError: no such order",
        ("act", "--unknown"): "act exited with code 2",
        ("flush", "--no-input"): "'flush' is not among the commands of gisila.django.setup: act, clearsessions",
        ("act", "note", "--settings=other"): "does not take --settings",
        ("act", "note", "--pythonp", "."): "does not take --pythonpath",
        ("act", "note", 7): "str",
    }
    for result, text in [(manage(app, *arguments), text) for arguments, text in expected.items()]:
        with pytest.raises(TaskFailed, match=text):
            result.get_sync(60)


def test_a_time_limit_a_terminate_and_the_workers_death_each_end_the_command(tmp_path, app, worker):
    def hang(**options):
        result = manage(app, "act", "hang", **options)
        eventually_sync(lambda: ("info", "hanging") in logged(worker, result), timeout=60)
        assert is_alive(tmp_path)
        return result

    result = hang()
    result.revoke_sync(terminate=True)
    with pytest.raises(TaskRevoked):
        result.get_sync(30)
    assert not is_alive(tmp_path)

    with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
        hang(time_limit=5).get_sync(30)
    eventually_sync(lambda: not is_alive(tmp_path), timeout=5)

    hang()
    worker.process.kill()
    eventually_sync(lambda: not is_alive(tmp_path), timeout=5)


def test_a_beat_schedule_runs_a_command(tmp_path):
    write_project(tmp_path)
    environment = clean_environment(DJANGO_SETTINGS_MODULE="mysite.settings")
    subprocess.check_output([sys.executable, "-m", "django", "migrate"], cwd=tmp_path, env=environment)
    query(tmp_path, "insert into django_session values ('old', '', '2001-01-01'), ('new', '', '2999-01-01')")
    manifests = [
        manifest("GisilaQueue"),
        manifest("WorkerPool", app="mysite.queue:app"),
        manifest("BeatSchedule", "sessions", task="django.manage", args=["clearsessions"], every="1h"),
    ]
    (tmp_path / "site.yaml").write_text(yaml.safe_dump_all(manifests))
    with Dev(tmp_path) as dev:
        dev.wait_for(r"success +django.manage\[\w+\] .*for sessions")
    assert query(tmp_path, "select session_key from django_session") == ["new"]


@pytest.mark.parametrize("commands", ["clearsessions", ["--help"], [""], [None]])
def test_commands_must_be_a_list_of_names(commands):
    with pytest.raises(ArgumentError, match="a list of names"):
        gisila.django.setup(GisilaQueue.memory(), commands=commands)
