"""A migration in a small Redis, as the user that docs/redis.md shows. That user may not run CONFIG."""

import base64
import re

import pytest
from redis.exceptions import OutOfMemoryError

from gisila.errors import StoreFull
from gisila.protocol.message import new_id
from gisila.store.migration.migrate import migrate
from gisila.store.tasks import results
from testbed.redis_server import RedisServer
from testbed.redis_setups import RELEASES, ask, release
from tests.faults.rig import documented_user
from tests.faults.stored_data import dump, load
from tests.store.migration.support import MIDWAY, Migration, compact, message, push, store_results

MIB = 1 << 20


@pytest.fixture
def program():
    return "redis-8"


@pytest.fixture(params=["+info", "-info"])
def info(request):
    return request.param


@pytest.fixture
def server(tmp_path, program, info):
    with RedisServer(tmp_path, program=release(program)) as server:
        documented_user(server)
        ask(server, "ACL", "SETUSER", "gisila", info)
        server.url = f"redis://gisila:PASSWORD@127.0.0.1:{server.port}/0"
        yield server


@pytest.fixture
def app(app, client):
    """One migration first: Redis allocates for each script and command that it meets, which a small one would feel."""
    load(client, MIDWAY["keys"])
    app.store.run_sync(migrate())
    client.flushall()
    client.set("{shop}:format", 1)
    return app


def used(client):
    memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"]


def limit(client, size):
    client.config_set("maxmemory", int(size))
    return size


def migrate_and_watch(app, client):
    """Gives what it reports, and the most memory that Redis used between two requests."""
    migration, most = Migration(app.store), 0
    while migration.advance():
        most = max(most, used(client))
    return migration.migrated, most


def count_kept(app, ids):
    pages = (app.store.run_sync(results.watch(new_id(), ids[at : at + 1000])) for at in range(0, len(ids), 1000))
    return sum(outcome != results.UNKNOWN for page in pages for outcome in page.values())


@pytest.mark.parametrize("program", RELEASES)
def test_the_documented_user_has_the_rights(app, client):
    load(client, MIDWAY["keys"])
    push(client, [message() for _ in range(100)])
    assert app.store.run_sync(migrate()).dead_letters == 6
    denied = [dict(zip(entry[::2], entry[1::2], strict=True)) for entry in client.execute_command("ACL", "LOG")]
    assert {each["object"] for each in denied} <= {"info"}


# Format 1's workers stored results however far past the limit that took Redis.
@pytest.mark.parametrize(("info", "past_the_limit"), [("-info", 1), ("+info", 2)])
def test_a_redis_that_is_full_of_results_migrates(app, client, past_the_limit):
    ids = store_results(client, 30_000)
    push(client, [message() for _ in range(500)])
    before = used(client)
    limit(client, before / past_the_limit)
    with pytest.raises(OutOfMemoryError, match="maxmemory"):
        client.set("one more", 1)
    migrated, most = migrate_and_watch(app, client)
    assert (migrated.tasks, migrated.results) == (500, len(ids))
    assert most < 1.1 * before
    if past_the_limit == 1:
        assert not migrated.has_evicted
        assert count_kept(app, ids) == len(ids)
    app.send_sync("echo")


def test_results_make_way_for_a_backlog(app, client):
    older, newer = (store_results(client, 4000, "x" * 1000, hours * 3_600_000) for hours in (1, 23))
    ids = push(client, [message() for _ in range(20_000)])
    maxmemory = limit(client, used(client))
    migrated, most = migrate_and_watch(app, client)
    assert migrated.has_evicted
    assert most < 1.1 * maxmemory
    assert client.lrange("{shop}:ready:default", 0, -1) == ids
    assert 0 < count_kept(app, older) < len(older)
    assert count_kept(app, newer) == len(newer)


def _chain():
    return message(then=[{"type": "step", "id": new_id(), "task": "note"} for _ in range(10)])


BACKLOGS = {
    "small": lambda: [message() for _ in range(20_000)],
    "rounded up": lambda: [message(args=["x" * 1000]) for _ in range(7000)],
    "chains": lambda: [_chain() for _ in range(1500)],
}


@pytest.mark.parametrize("backlog", BACKLOGS)
def test_a_backlog_that_would_not_fit_changes_nothing_and_fits_into_the_room_that_is_asked_for(app, client, backlog):
    ids = push(client, BACKLOGS[backlog]())
    size, before = used(client), dump(client)
    maxmemory = limit(client, size + MIB // 2)
    with pytest.raises(StoreFull, match="Nothing was changed") as refusal:
        app.store.run_sync(migrate())
    assert dump(client) == before
    client.connection_pool.disconnect()  # which frees its buffers

    asked = int(re.search(r"needs (\d+) MiB more", str(refusal.value))[1]) * MIB
    maxmemory = limit(client, maxmemory + asked)
    migrated, _ = migrate_and_watch(app, client)
    assert migrated.tasks == len(ids)
    assert maxmemory - 3 * MIB < used(client) <= maxmemory


def test_a_backlog_that_grows_past_the_room_meanwhile_is_noticed(app, client):
    push(client, [message()])
    migration = Migration(app.store)
    migration.advance_until(lambda: migration.is_at("drain"))
    push(client, [message() for _ in range(20_000)])
    limit(client, used(client) + MIB // 2)
    with pytest.raises(StoreFull, match="20,001 waiting tasks"):
        migration.finish()
    assert client.get("{shop}:format") == "1"


def test_a_redis_that_is_full_of_dead_letters_migrates(app, client):
    error = {"type": "ValueError", "message": "no", "traceback": "Traceback\n" * 200}
    letter = {"task": "note", "queue": "default", "reason": "failed", "error": error, "at": 1}
    messages = [message() for _ in range(2000)]
    letters = {each["id"]: encode_letter(letter, each) for each in messages}
    client.hset("{shop}:dead:letters", mapping=letters)
    client.zadd("{shop}:dead", dict.fromkeys(letters, 1))
    limit(client, used(client) - MIB // 2)
    assert app.store.run_sync(migrate()).dead_letters == 2000
    app.send_sync("echo")


def encode_letter(letter, failed):
    return compact(letter | {"id": failed["id"], "message": base64.b64encode(compact(failed).encode()).decode()})
