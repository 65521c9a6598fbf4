"""A worker's log, whatever the project's LOGGING says."""

import json

import pytest

from gisila import TaskFailed
from testbed.waiting import eventually_sync
from tests.django.project import write_project
from tests.support.workers import WorkerProcess

TASKS = """
import logging
from mysite.queue import app

def fail():
    logging.getLogger(__name__).warning("about to fail")
    logging.getLogger(__name__).warning("a secret")
    raise ValueError("out of stock")

app.task("fail", fail)
app.task("fail.process", fail, process=True)
"""
CONSOLE = {"class": "logging.StreamHandler"}
ROOT = {"version": 1, "handlers": {"console": CONSOLE}, "root": {"handlers": ["console"], "level": "WARNING"}}
KEEPING = {**ROOT, "disable_existing_loggers": False}
CONFIGS = {
    "a root handler": ROOT,
    "existing loggers kept": KEEPING,
    "handlers on several loggers": {
        **KEEPING,
        "handlers": {"console": CONSOLE, "out": {**CONSOLE, "stream": "ext://sys.stdout"}},
        "loggers": {"gisila": {"handlers": ["out"]}, "orders": {"handlers": ["out"], "propagate": False}},
    },
    "only a file": {**ROOT, "handlers": {"console": {"class": "logging.FileHandler", "filename": "app.log"}}},
}


def run_failing_task(folder, app, redis_url, additions, task="fail", log_format="json"):
    write_project(folder, {"orders/tasks.py": TASKS, **additions})
    with WorkerProcess(folder, "mysite.queue:app", redis_url, app.namespace, "--log-format", log_format) as worker:
        result = app.send_sync(task, queue="default")
        with pytest.raises(TaskFailed):
            result.get_sync(60)
        eventually_sync(lambda: "out of stock" in worker.log, timeout=5)
        return result.id, worker.log


def check_json(task_id, log):
    records = [json.loads(line) for line in log.splitlines()]
    for text in ("out of stock", "about to fail"):
        assert [record["task_id"] for record in records if text in record["message"]] == [task_id]
    assert any("taking from default" in record["message"] for record in records)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_failure_is_logged_once_with_its_id_in_the_format_asked_for(tmp_path, app, redis_url, name):
    task = "fail.process" if name == "a root handler" else "fail"
    check_json(*run_failing_task(tmp_path, app, redis_url, {"mysite/settings.py": f"LOGGING = {CONFIGS[name]}"}, task))
    if name == "only a file":
        assert (tmp_path / "app.log").read_text().count("about to fail") == 1


def test_the_project_may_set_django_up_as_it_is_imported(tmp_path, app, redis_url):
    additions = {"mysite/settings.py": f"LOGGING = {ROOT}", "mysite/queue.py": "import django; django.setup()"}
    check_json(*run_failing_task(tmp_path, app, redis_url, additions))


def test_the_filters_of_the_projects_handler_still_hold_but_cannot_hide_a_failure(tmp_path, app, redis_url):
    settings = f"""
LOGGING = {KEEPING}
LOGGING["handlers"]["console"]["filters"] = [lambda record: record.getMessage() == "about to fail"]
"""
    task_id, log = run_failing_task(tmp_path, app, redis_url, {"mysite/settings.py": settings}, log_format="text")
    assert log.count(f"fail[{task_id}]: about to fail") == log.count(f"fail[{task_id}]: failed: ValueError") == 1
    assert "a secret" not in log


def test_a_handler_with_a_task_filter_keeps_its_own_format(tmp_path, app, redis_url):
    config = {
        **KEEPING,
        "filters": {"task": {"()": "gisila.logs.TaskFilter"}},
        "formatters": {"own": {"format": "<%(task_id)s> %(message)s"}},
        "handlers": {"console": {**CONSOLE, "filters": ["task"], "formatter": "own"}},
    }
    task_id, log = run_failing_task(tmp_path, app, redis_url, {"mysite/settings.py": f"LOGGING = {config}"})
    assert log.count(f"<{task_id}> failed: ValueError") == log.count("failed: ValueError") == 1


@pytest.mark.parametrize("logger", ["", "gisila"])
def test_a_console_behind_a_queue_prints_each_record_once(tmp_path, app, redis_url, logger):
    handlers = {
        "console": CONSOLE,
        "file": {"class": "logging.FileHandler", "filename": "app.log"},
        "queue": {"class": "logging.handlers.QueueHandler", "handlers": ["console", "file"]},
    }
    config = {"version": 1, "handlers": handlers, "loggers": {logger: {"handlers": ["queue"]}}}
    additions = {
        "mysite/settings.py": f"LOGGING = {config}",
        "orders/tasks.py": TASKS + "logging.getHandlerByName('queue').listener.start()",
    }
    check_json(*run_failing_task(tmp_path, app, redis_url, additions))
    assert (tmp_path / "app.log").read_text().count("failed: ValueError") == 1
