"""The ORM in a worker's hooks and in a beat's schedules."""

import json
import subprocess
import sys

import pytest

from gisila.store.schedules.schedules import list_schedules
from testbed.command import GISILA, clean_environment
from testbed.waiting import eventually_sync
from tests.beat.processes import BeatProcess
from tests.django.project import notes, query, write_project
from tests.support.workers import WorkerProcess

HOOKS = """
import asyncio
from mysite.queue import app
from orders.models import Note

@app.on_startup
def start():
    asyncio.get_running_loop()  # as without Django
    Note.objects.create(text="startup")

@app.on_shutdown
def stop():
    Note.objects.create(text="shutdown")

@app.on_finished
def finished(outcome):
    Note.objects.create(text=outcome.result)

@app.task("guarded")
async def guarded():
    try:
        Note.objects.count()
    except Exception as error:
        return type(error).__name__

@app.task("in.child", process=True)
def in_child():
    return "child"
"""
DROPPING_HOOKS = """
from asgiref.sync import sync_to_async
from django.db import connection
from mysite.queue import app
from orders.models import Note

async def note_and_lose_the_connection(text):
    await Note.objects.acreate(text=text)
    await sync_to_async(lambda: connection.connection.close())()

@app.on_startup
async def start():
    await note_and_lose_the_connection("startup")

@app.on_shutdown
async def stop():
    await note_and_lose_the_connection("shutdown")

@app.on_finished
async def finished(outcome):
    await note_and_lose_the_connection("async")

app.on_finished(lambda outcome: note_and_lose_the_connection("returned"))
app.task("ping", lambda: None)
"""
BEAT = """
from gisila import Beat, Schedule
from mysite.queue import app
from orders.models import Note

class WhenNoted(Schedule):
    def is_due(self, last, now):
        return last is None and Note.objects.exists()

beat = Beat(app, tick_interval=0.1)
beat.schedule("noted", "ping", WhenNoted())
beat.schedule("nightly", "ping", Schedule.daily_at(2))
"""
PING = """
from mysite.queue import app

app.task("ping", lambda: None, queue="pings")
"""


def test_a_beat_sets_django_up(tmp_path, app):
    beat = BEAT.replace("from orders.models import Note", "").replace("Note.", "apps.get_model('orders.Note').")
    write_project(tmp_path, {"mysite/beat.py": f"from django.apps import apps{beat}"})
    query(tmp_path, "insert into orders_note (text) values ('go')")
    with BeatProcess(tmp_path, app.store, "mysite.beat:beat") as process:
        eventually_sync(lambda: "noted: enqueued" in process.log or "Traceback" in process.log, timeout=60)
    assert "Traceback" not in process.log


def test_plain_hooks_use_the_orm(tmp_path, app, redis_url):
    write_project(tmp_path, {"orders/tasks.py": HOOKS})
    with WorkerProcess(tmp_path, "mysite.queue:app", redis_url, app.namespace) as worker:
        eventually_sync(lambda: worker.has_exited or notes(tmp_path), timeout=60)
        assert not worker.has_exited, worker.log
        for task in ("guarded", "in.child"):
            app.send_sync(task, queue="default").get_sync(60)
        worker.process.terminate()
        assert worker.process.wait(30) == 0, worker.log
    assert sorted(notes(tmp_path)) == ["SynchronousOnlyOperation", "child", *["shutdown"] * 2, *["startup"] * 2]


def test_a_connection_that_drops_in_one_async_hook_harms_no_other(tmp_path, app, redis_url):
    write_project(tmp_path, {"orders/tasks.py": DROPPING_HOOKS})
    with WorkerProcess(tmp_path, "mysite.queue:app", redis_url, app.namespace) as worker:
        for _ in range(3):
            app.send_sync("ping", queue="default").get_sync(60)
        worker.process.terminate()
        assert worker.process.wait(30) == 0, worker.log
    assert sorted(notes(tmp_path)) == [*["async"] * 3, *["returned"] * 3, "shutdown", "startup"]


def test_a_schedule_uses_the_orm_and_shows_its_error_until_it_works_again(tmp_path, app, redis_url):
    def states():
        return {state.name: state for state in app.store.run_sync(list_schedules())}

    def shown(*arguments):
        environment = clean_environment(GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=app.namespace)
        return subprocess.check_output([*GISILA, "schedules", *arguments], env=environment, text=True)

    write_project(tmp_path, {"mysite/beat.py": BEAT, "orders/tasks.py": PING})
    query(tmp_path, "alter table orders_note rename to away")
    with BeatProcess(tmp_path, app.store, "mysite.beat:beat") as beat:
        error = eventually_sync(lambda: "noted" in states() and states()["noted"].error, timeout=60)
        assert error == "OperationalError: no such table: orders_note"
        assert [(each["name"], each["state"]) for each in json.loads(shown("--only", "failing", "--json"))] == [
            ("noted", "error")
        ]
        assert error in shown("noted")
        query(tmp_path, "alter table away rename to orders_note")
        eventually_sync(lambda: not states()["noted"].error)
        assert not states()["noted"].last_run
        query(tmp_path, "insert into orders_note (text) values ('go')")
        eventually_sync(lambda: states()["noted"].last_run)
    assert beat.log.count("could not be evaluated") == 1
    assert states()["noted"].queue == "pings"
    assert "Asia/Tokyo" in states()["nightly"].description


@pytest.mark.parametrize("schedule", ["daily_at(2)", "cron('0 2 * * *')"])
def test_a_schedule_has_one_zone_whenever_it_is_built(tmp_path, schedule):
    write_project(tmp_path)
    program = f"""
from gisila import Schedule
first, named = Schedule.{schedule}, Schedule.daily_at(2, tz="UTC")
import django, mysite.queue
before = Schedule.{schedule}
print(before.zone)
django.setup()
print(first.zone, before.zone, Schedule.{schedule}.zone, named.zone)
"""
    environment = clean_environment(TZ="Europe/Berlin")
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert output.split() == [*["Asia/Tokyo"] * 4, "UTC"]
