"""Work of every shape, stopped midway in format 1.

midway.json is what the release that wrote format 1 stored for it. With a checkout of that release, this writes it:
`PYTHONPATH=<checkout> python tests/store/migration/midway.py`
"""

import asyncio
import json
import socket
import tempfile
from pathlib import Path

from gisila import GisilaQueue, chain, chord, group
from gisila.times import to_epoch_ms
from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of
from tests.faults.stored_data import WRITTEN_AT, dump

DUMP = Path(__file__).with_suffix(".json")
LARGE = "x" * 8200


def shop(url, now):
    """`app.ran` lists the arguments of each run of `note`."""
    app = GisilaQueue.redis(url, "shop")
    app.store.clock = lambda: to_epoch_ms(now)
    app.ran = []
    app.task("add", lambda a, b: a + b)
    app.task("total", lambda numbers: sum(numbers))
    app.task("echo", lambda value=None: value)
    app.task("note", lambda *values: app.ran.append(values))
    app.task("fails_at_first", lambda *_: 1 // (now - WRITTEN_AT).days)
    app.task("keeps_no_result", lambda: 1 // (now - WRITTEN_AT).days, results=False)
    return app


async def _stop_workflows_midway(app):
    """Nobody serves the queue `later`."""
    sig = app.sig

    def later(*arguments):
        return sig(*arguments).set(queue="later")

    ones = [sig("add", 1)] * 24  # too many for a message to carry
    workflows = {
        "nested": chord(
            [sig("add", 1, 1), chain(sig("add", 1, 2), later("add", 3)), group([sig("echo", 7), later("echo", 8)])],
            sig("echo"),
        ),
        "group ahead": chain(later("add", 1, 1), group([sig("add", 1), sig("add", 2)]), sig("total")),
        "empty group ahead": chain(later("echo"), group([]), sig("echo")),
        "options ahead": chain(later("echo", 1), sig("echo", value="own").set(max_retries=3).immutable()),
        "long, at a step": chain(sig("add", 0, 0), *ones[:3], later("add", 1), *ones),
        "long, at its first group": chain(group([sig("echo", 1), later("echo", 2)]), sig("total"), *ones),
        "long, at a later group": chain(
            sig("echo", 1), sig("echo"), group([sig("add", 1), later("add", 2)]), sig("total"), *ones
        ),
        "long member": chord([chain(later("echo", 0), *ones), sig("echo", 100)], sig("total")),
        "large member": chord([later("echo", LARGE), sig("echo", "y")], sig("echo")),
        "failed before a group": chain(sig("fails_at_first"), group([sig("add", 1), sig("add", 2)]), sig("total")),
        "failed member": chord([sig("fails_at_first"), later("note", "beside a failure")], sig("note")),
        "revoked step": chain(later("note", "before a revoked step"), sig("note"), sig("note")),
        "revoked member": chord([later("note", "revoked"), sig("echo")], sig("note")),
    }
    handles = {name: await workflow.apply() for name, workflow in workflows.items()}
    await handles["revoked step"].steps[1].revoke()
    return handles


async def _fill(app, client):
    async def work(**options):
        await app.worker(**options).work(with_hooks=False, until_idle=True)

    client.rpush("{shop}:ready:default", "not a message")
    handles = await _stop_workflows_midway(app)
    [member] = [each for each in client.lrange("{shop}:ready:later", 0, -1) if '["revoked"]' in each]
    await app.result(json.loads(member)["id"]).revoke()
    handles |= {
        "none": await app.send("echo"),
        "large result": await app.send("echo", [{"text": "é" * 100, "number": 2**60}]),
        "large letter": await app.send("fails_at_first", [LARGE]),
        "revoked letter": await app.send("keeps_no_result"),
        "discarded": await app.send("fails_at_first"),
        "purged": await app.send("echo", queue="purged"),
    }
    await work(pool="first")
    await handles["revoked letter"].revoke()
    await app.discard(handles["discarded"].id)
    await app.purge("purged")

    for task in ("gisila.join", "note"):
        await app.pause(task=task)
    handles |= {
        "complete group": await chord([app.sig("echo", 1), app.sig("echo", 2)], app.sig("total")).apply(),
        "failed group": await chord([app.sig("fails_at_first"), app.sig("echo")], app.sig("note")).apply(),
        "large and delayed": await app.send("echo", [LARGE], countdown=60),
        "revoked and delayed": await app.send("note", ["revoked"], countdown=60, dedupe_key="free"),
        "deduped": await app.send("echo", [1], countdown=60, dedupe_key="held"),
    }
    for value in ("held first", LARGE, "held last"):
        await app.send("note", [value])
    handles["revoked and held"] = await app.send("note", ["revoked"])
    app.task("moved", lambda: None, queue="later")
    await work(pool="second")
    for name in ("revoked and delayed", "revoked and held"):
        await handles[name].revoke()
    client.rpush("{shop}:ready:default", '{"id":"' + "0" * 32 + '","task":')
    await app.close()
    return {name: handle.id for name, handle in handles.items()}


if __name__ == "__main__":
    socket.gethostname = lambda: "host"
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server, client_of(server) as client:
        ids, keys = asyncio.run(_fill(shop(server.url, WRITTEN_AT), client)), dump(client)
    assert keys["{shop}:format"] == {"string": "1"}
    keys = {key: stored for key, stored in keys.items() if not key.startswith("{shop}:history:")}
    text = json.dumps({"ids": ids, "keys": keys}, indent=1, ensure_ascii=False)
    DUMP.write_text(text.replace(str(DUMP.parents[2]), "/app") + "\n", encoding="utf-8")  # paths in tracebacks
