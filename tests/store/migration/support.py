"""Format 1's data, and a migration that a test takes through one request at a time."""

import json

from gisila.errors import StoreError
from gisila.protocol.message import new_id
from gisila.store.migration.migrate import migrate
from tests.faults.stored_data import FOLDER
from tests.store.migration.midway import DUMP
from tests.support.recording import alone

EVERY_KEY = json.loads((FOLDER / "1.json").read_text(encoding="utf-8"))
MIDWAY = json.loads(DUMP.read_text(encoding="utf-8"))
DAY = 86_400_000


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def message(task="note", args=(), **fields):
    return {"id": new_id(), "task": task, "args": args, **fields, "at": 1}


def push(client, messages, queue="default"):
    """Gives their ids."""
    client.sadd("{shop}:queues", queue)
    for first in range(0, len(messages), 100):  # so that Redis keeps no large buffer
        client.rpush(f"{{shop}}:ready:{queue}", *map(compact, messages[first : first + 100]))
    return [each["id"] for each in messages]


def store_results(client, count, value=None, ttl=DAY):
    """Gives their ids."""
    ids, text = [new_id() for _ in range(count)], compact({"state": "success", "task": "echo", "value": value})
    with client.pipeline(transaction=False) as pipeline:
        for task_id in ids:
            pipeline.set(f"{{shop}}:result:{task_id}", text, px=ttl)
        pipeline.execute()
    return ids


class Migration:
    def __init__(self, store, progress=None):
        self.store = store
        self.op = migrate(progress)
        self.request = next(self.op)  # None once it has ended
        self.migrated = None

    def send(self):
        """The next request, whose reply is lost."""
        return self.store.run_sync(alone(self.request._replace(wait=0)))

    def advance(self):
        """Gives whether there is more to do."""
        try:
            try:
                reply = self.send()
            except StoreError as error:
                self.request = self.op.throw(error)
            else:
                self.request = self.op.send(reply)
        except StopIteration as done:
            self.request, self.migrated = None, done.value
        return self.request is not None

    def advance_until(self, condition):
        while not condition():
            assert self.advance(), "the migration has ended"

    def finish(self):
        while self.request:
            self.advance()
        return self.migrated

    def is_at(self, script):
        return self.request.script is not None and self.request.script.name == f"migration/{script}"
