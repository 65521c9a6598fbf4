"""What format 1 stored means the same afterwards. tests/faults/test_formats.py covers schedules, stats and history."""

import json

import pytest

from gisila.errors import ResultExpired, TaskFailed, TaskRevoked
from gisila.store.migration.migrate import migrate
from testbed.waiting import eventually
from tests.faults.stored_data import key_names, load
from tests.store.migration.midway import LARGE
from tests.store.migration.support import DAY, EVERY_KEY, MIDWAY, compact, message, push, store_results
from tests.support.recording import record_calls
from tests.support.workers import running

IDS = MIDWAY["ids"]


@pytest.fixture
def midway(app, client):
    load(client, MIDWAY["keys"])
    app.store.run_sync(migrate())
    return app


async def test_work_that_was_midway_goes_on(midway, client):
    app = midway
    for task in ("gisila.join", "note"):
        await app.resume(task=task)
    replayed = ("large letter", "revoked letter")
    [first_step] = [each.id for each in await app.dead_letters() if b'"fork"' in each.message]
    assert await app.replay(first_step, *(IDS[name] for name in replayed)) == 3
    expected = {
        "nested": [2, 6, [7, 8]],
        "group ahead": 7,
        "empty group ahead": [],
        "options ahead": "own",
        "long, at a step": 28,
        "long, at its first group": 27,
        "long, at a later group": 29,
        "long member": 124,
        "large member": [LARGE, "y"],
        "failed before a group": 5,
        "complete group": 3,
        "large and delayed": LARGE,
        "large letter": 1,
        "deduped": 1,
    }
    async with running(app, queues=["default", "later"], concurrency=1):
        assert {name: await app.result(IDS[name]).get(20) for name in expected} == expected
        await eventually(lambda: client.hlen("{shop}:tasks") == int(client.hget("{shop}:dead:totals", "letters")))
    notes = [value for (value,) in app.ran]
    assert [each for each in notes if each.startswith(("held", "x"))] == ["held first", LARGE, "held last"]
    assert sorted(notes) == ["before a revoked step", "beside a failure", "held first", "held last", LARGE]
    left = sorted(each.reason for each in await app.dead_letters())
    assert left == ["failed"] * 2 + ["malformed"] * 2  # the two members whose groups had failed
    assert not [key for kind in ("group:", "members:", "payloads", "dedupe") for key in client.keys(f"*}}:{kind}*")]


def test_outcomes_are_kept(midway):
    def outcome(name):
        return midway.result(IDS[name]).get_sync(0)

    assert outcome("none") is None
    assert outcome("large result") == {"text": "é" * 100, "number": 2**60}
    for name in ("discarded", "large letter", "failed before a group", "failed member", "failed group"):
        with pytest.raises(TaskFailed, match="ZeroDivisionError"):
            outcome(name)
    for name in ("revoked step", "revoked member", "revoked and delayed", "revoked and held", "purged"):
        with pytest.raises(TaskRevoked):
            outcome(name)


def test_dead_letters_keep_their_errors_and_arguments(midway):
    before = [json.loads(text) for text in MIDWAY["keys"]["{shop}:dead:letters"]["hash"].values()]
    letters = {each.id: each for each in midway.dead_letters_sync()}
    assert len(letters) == len(before) == 6
    for old in before:
        new = letters[old["id"]]
        assert (new.task, new.queue, new.reason, new.at) == (old["task"], old["queue"], old["reason"], old["at"])
        assert (new.error.message, new.error.traceback) == (old["error"]["message"], old["error"].get("traceback", ""))
    assert json.loads(letters[IDS["large letter"]].message)["args"] == [LARGE]
    assert [each.message for each in letters.values() if each.reason == "malformed"] == [b"not a message"]


def test_a_dedupe_key_stays_held_unless_its_task_was_revoked(midway):
    assert midway.send_sync("echo", dedupe_key="held").id == IDS["deduped"]
    assert midway.send_sync("note", dedupe_key="free").id != IDS["revoked and delayed"]


def test_the_catalog_that_decided_a_route_still_does(app, client):
    catalogs = {pool: compact({"echo": {"queue": pool}}) for pool in "abc"}
    client.hset("{shop}:catalogs", mapping=catalogs)
    client.hset("{shop}:routes", "echo", "b")
    app.store.run_sync(migrate())
    assert (client.hgetall("{shop}:catalogs"), client.hget("{shop}:routes", "echo")) == (catalogs, "b")


@pytest.mark.parametrize("stored", [EVERY_KEY, MIDWAY], ids=["every key", "midway"])
def test_only_keys_of_format_2_are_left(app, client, stored):
    load(client, stored["keys"])
    client.delete("{shop}:leases")  # so nobody is waited for
    client.delete("none", *client.keys("{shop}:worker:*"), *client.keys("{shop}:claimed:*"))
    client.rpush("{shop}:sequel:of-a-lost-chain", "step")
    client.set("{shopping}:result:1", "another namespace's")
    app.store.run_sync(migrate())
    names = key_names()
    starts = tuple(name for name in names if name.endswith(":"))
    left = {key.removeprefix("{shop}:") for key in client.scan_iter()}
    assert {key for key in left if key not in names and not key.startswith(starts)} == {
        "format",
        "{shopping}:result:1",
    }


@pytest.mark.parametrize("value", [None, "x" * 100], ids=["in its bucket", "apart"])
async def test_a_result_expires_when_it_would_have(app, client, value):
    [lasting], [brief] = store_results(client, 1, value, 3 * DAY), store_results(client, 1, value, 500)
    await app.store.run(migrate())
    await eventually(lambda: _has_expired(app, brief), interval=0.1)
    assert await app.result(lasting).get(0) == value
    assert 3 * DAY - 120_000 < max(map(client.pttl, client.keys("{shop}:results:*"))) < 3.2 * DAY


async def _has_expired(app, task_id):
    try:
        await app.result(task_id).get(0)
    except ResultExpired:
        return True
    return False


async def test_a_task_that_was_stored_twice_runs_once(app, client):
    twice = message(args=[1])
    push(client, [twice, message(args=[2]), twice])
    await app.store.run(migrate())
    await app.worker(concurrency=1).work(with_hooks=False, until_idle=True)
    assert app.ran == [(1,), (2,)]


async def test_what_cannot_be_read_becomes_a_dead_letter_with_its_bytes(app, client):
    texts = [b"", b"\xff\n\n", compact(message("no such name")).encode(), b"a letter", b"a group"]
    push(client, [message(args=["sound"])])
    client.lpush("{shop}:ready:default", *texts[:3])
    client.zadd("{shop}:dead", {"0" * 32: 1})
    client.hset("{shop}:dead:letters", "0" * 32, texts[3])
    client.hset("{shop}:join:" + "1" * 32, mapping={"missing": 1, "body": texts[4]})
    await app.store.run(migrate())
    await app.worker().work(with_hooks=False, until_idle=True)
    assert app.ran == [("sound",)]
    assert sorted(each.message for each in await app.dead_letters()) == sorted(texts)


def test_no_request_grows_with_the_namespace(app, client):
    steps = [{"type": "step", "id": f"{number:032x}", "task": "note"} for number in range(2000)]
    ids = push(client, [message(args=["x" * 2000]) for _ in range(3000)])
    client.rpush("{shop}:sequel:" + steps[-1]["id"], *(f"{each['id']} {compact(each)}" for each in steps[1:]))
    ids += push(client, [message(then=steps[:1], sequel=[steps[-1]["id"], "note", len(steps)])])
    store_results(client, 3000)
    calls = record_calls(app.store)
    assert app.store.run_sync(migrate()) == (3001, 0, 3000, False)
    assert max(call.size for call in calls if call.request.script) < 300_000
    assert max(len(call.request.args) for call in calls) < 1300
    assert [call.script for call in calls].count("sweep") > 3000 / 400
    assert client.lrange("{shop}:ready:default", 0, -1) == ids
    assert client.hlen("{shop}:tasks") == 5001
