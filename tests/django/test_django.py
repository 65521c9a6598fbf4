import re
import subprocess
import sys

from testbed.command import clean_environment
from tests.support.workers import WorkerProcess

PROJECT = {
    "mysite/__init__.py": "",
    "mysite/settings.py": """
INSTALLED_APPS = ["orders"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "CONN_MAX_AGE": 1}}
""",
    "orders/__init__.py": "",
    "orders/models.py": """
from django.db import models

class Order(models.Model):
    receipts = models.IntegerField(default=0)
""",
    "orders/tasks.py": """
from django.db import connection
from django.db.backends.signals import connection_created
from django.db.models import F

from mysite.queue import app
from orders.models import Order

opened = []
connection_created.connect(lambda connection, **_: opened.append(connection), weak=False)

@app.task("receipt")
def send_receipt(order_id: int) -> int:
    return Order.objects.filter(pk=order_id).update(receipts=F("receipts") + 1)

@app.task("count.async")
async def count_async() -> int:
    return await Order.objects.acount()

@app.task("count.process", process=True)
def count_in_child() -> int:
    return Order.objects.count()

@app.task("connections")
def connections() -> list[int]:
    Order.objects.count()
    return [len(opened), sum(each.connection is not None for each in set(opened))]
""",
    "view.py": """
import time

import django
import pytest
from django.db import connection, transaction

import gisila.django
from gisila import ArgumentError
from mysite.queue import app

django.setup()
from orders.models import Order
from orders.tasks import connections, count_async, count_in_child, send_receipt

with connection.schema_editor() as editor:
    editor.create_model(Order)
count_async.delay_sync().get_sync(60)  # the worker is up

with pytest.raises(KeyError), transaction.atomic():
    rolled_back = send_receipt.delay_on_commit(Order.objects.create().pk)
    raise KeyError
with transaction.atomic():
    order = Order.objects.create()
    committed = gisila.django.delay_on_commit(send_receipt, order.pk)
    with pytest.raises(ArgumentError):
        send_receipt.delay_on_commit(order)
    time.sleep(0.2)
    assert committed.state_sync() == "pending"
assert (committed.get_sync(30), rolled_back.state_sync()) == (1, "pending")
assert send_receipt.apply_on_commit([order.pk], countdown=0.01).get_sync(30) == 1
assert Order.objects.get().receipts == 2
assert count_async.delay_sync().get_sync(30) == count_in_child.delay_sync().get_sync(60) == 1

opened, still_open = connections.delay_sync().get_sync(30)
assert still_open == 1, "an async run left its connection open"
time.sleep(1.1)
assert connections.delay_sync().get_sync(30) == [opened + 1, 1], "a connection past CONN_MAX_AGE was used"
print("all checked")
""",
}


def test_a_django_project(tmp_path, pytestconfig, redis_url, namespace):
    guide = (pytestconfig.rootpath / "docs/django.md").read_text()
    queue_module = re.search(r"```py\n(# mysite/queue.py.*?)```", guide, re.DOTALL)[1]
    for name, text in {**PROJECT, "mysite/queue.py": queue_module}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    environment = clean_environment(GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=namespace)
    with WorkerProcess(tmp_path, "mysite.queue:app", redis_url, namespace, "--concurrency", "1") as worker:
        view = subprocess.run(
            [sys.executable, "view.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert view.stdout == "all checked\n", view.stderr + worker.log
