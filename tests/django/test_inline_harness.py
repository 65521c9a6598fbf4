"""`Harness(app, inline=True)` under Django's own test runner."""

import subprocess
import sys

from testbed.command import clean_environment
from tests.django.project import notes, write_project

TASKS = """
import asyncio
from django.db import transaction
from mysite.queue import app
from orders.models import Note

@app.on_startup
def start():
    Note.objects.create(text="startup")

@app.on_startup
async def remember_loop():
    app.loop = asyncio.get_running_loop()

@app.on_finished
def finished(outcome):
    Note.objects.create(text=f"{outcome.task}: {outcome.state}")

@app.task("plain")
def plain(text: str) -> int:
    Note.objects.create(text=text)
    return Note.objects.filter(text=text).count()

@app.task("awaiting")
async def awaiting(text: str) -> int:
    await Note.objects.acreate(text=text)
    return await Note.objects.filter(text=text).acount()

@app.task("same.loop")
async def same_loop():
    return app.loop is asyncio.get_running_loop()

@app.task("plain.parent")
def plain_parent(text: str):
    return [child.delay_sync(text).get_sync() for child in (plain, awaiting)]

@app.task("awaiting.parent")
async def awaiting_parent(text: str):
    awaited = [await (await child.delay(text)).get() for child in (plain, awaiting)]
    return awaited + [child.delay_sync(text).get_sync() for child in (plain, awaiting)]

@app.task("flaky", max_retries=2, auto_retry=True, retry_backoff=600)
def flaky(needed: int):
    with transaction.atomic():
        Note.objects.create(text="attempt")
    if Note.objects.filter(text="attempt").count() < needed:
        raise ConnectionError("down")

@app.task("duplicate", max_retries=1, auto_retry=True)
def duplicate(ctx):
    note = Note.objects.create(text="before")
    with transaction.atomic():
        Note.objects.create(pk=None if ctx.retries else note.pk, text="after")

@app.task("total")
def total(counts: list[int]) -> int:
    return sum(counts)

@app.task("apologize")
def apologize(failure):
    Note.objects.create(text="sorry")
"""
TESTS = """
import asyncio
from django.db import transaction
from django.test import TestCase, TransactionTestCase
from gisila import Beat, Schedule, chord
from gisila.testing import Harness
from orders.tasks import *

def count(text):
    return Note.objects.filter(text=text).count()

class Inline(TestCase):
    def setUp(self):
        self.assertEqual(Note.objects.count(), 0)  # the test before was rolled back
        Note.objects.create(text="x")
        self.enterContext(Harness(app, inline=True))

    def test_a_blocking_caller(self):
        self.assertEqual([task.delay_sync("x").get_sync() for task in (plain, awaiting)], [2, 3])
        self.assertEqual([count(text) for text in ("startup", "plain: success", "awaiting: success")], [1, 1, 1])
        self.assertTrue(same_loop.delay_sync().get_sync())

    async def test_an_async_caller(self):
        self.assertEqual([await (await task.delay("x")).get() for task in (plain, awaiting)], [2, 3])
        results = await asyncio.gather(plain.delay("x"), plain.delay("x"))
        self.assertEqual({await each.get(0) for each in results}, {4, 5})
        self.assertEqual(await Note.objects.filter(text="plain: success").acount(), 3)

    def test_handlers_that_send(self):
        self.assertEqual(plain_parent.delay_sync("x").get_sync(), [2, 3])
        self.assertEqual(awaiting_parent.delay_sync("x").get_sync(), [4, 5, 6, 7])

    async def test_handlers_that_send_for_an_async_caller(self):
        self.assertEqual(await (await plain_parent.delay("x")).get(), [2, 3])
        self.assertEqual(await (await awaiting_parent.delay("x")).get(), [4, 5, 6, 7])

    def test_on_commit(self):
        with self.captureOnCommitCallbacks(execute=True):
            with self.assertRaises(KeyError), transaction.atomic():
                plain.delay_on_commit("x")
                raise KeyError
            result = awaiting.delay_on_commit("x")
            self.assertEqual(count("x"), 1)
        self.assertEqual((result.get_sync(), count("x")), (2, 2))

    def test_retries(self):
        flaky.delay_sync(3)
        self.assertEqual((count("attempt"), count("flaky: success")), (3, 1))

    def test_a_query_that_fails_in_an_atomic_block(self):
        duplicate.delay_sync()
        self.assertEqual([count(text) for text in ("before", "after", "duplicate: success")], [2, 1, 1])

    def test_an_error(self):
        with self.assertRaisesMessage(ConnectionError, "down"), self.assertLogs("gisila"):
            flaky.apply_async_sync([9], on_error=apologize.sig())
        self.assertEqual([count(text) for text in ("attempt", "flaky: failure", "sorry")], [3, 1, 1])

    def test_a_workflow(self):
        self.assertEqual(chord([plain.sig("x"), awaiting.sig("x")], total.sig()).apply_sync().get_sync(), 5)

    def test_a_command_stays_in_the_transaction(self):
        with self.assertLogs("gisila.django") as log:
            app.send_sync("django.manage", ["act", "note", "x"])
        self.assertEqual((count("x"), len(log.output)), (2, 2))

class NotInline(TransactionTestCase):
    def test_a_command_uses_the_test_database(self):
        with Harness(app) as harness:
            app.send_sync("django.manage", ["act", "note", "x"])
            with self.assertLogs("gisila.django"):
                harness.run_sync()
        self.assertEqual(count("x"), 1)

class Opened(TestCase):
    async def test_with_async_with(self):
        async with Harness(app, inline=True):
            await plain.delay("x")
        self.assertEqual(await Note.objects.filter(text__in=["startup", "x"]).acount(), 2)

    def test_with_a_beat(self):
        class WhenNoted(Schedule):
            def is_due(self, last, now):
                return last is None and count("go") > 0

        beat = Beat(app)
        beat.schedule("noted", "plain", WhenNoted(), ["x"])
        with Harness(app, beat=beat, inline=True) as harness:
            harness.advance_sync(1)
            self.assertEqual(count("x"), 0)
            Note.objects.create(text="go")
            harness.advance_sync(2)
        self.assertEqual(count("x"), 1)
"""


def test_tasks_run_in_the_transaction_of_a_plain_test_case(tmp_path):
    on_disk = 'DATABASES["default"]["TEST"] = {"NAME": "test.db"}'  # Django never closes a database in memory
    write_project(tmp_path, {"mysite/settings.py": on_disk, "orders/tasks.py": TASKS, "orders/tests.py": TESTS})
    run = subprocess.run(
        [sys.executable, "-W", "error", "-m", "django", "test", "-v2"],
        cwd=tmp_path,
        env=clean_environment(DJANGO_SETTINGS_MODULE="mysite.settings"),
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert run.returncode == 0, run.stderr
    assert f"Ran {TESTS.count('def test_')} tests" in run.stderr
    assert notes(tmp_path) == []
