"""Connections: logins and TLS either work or name the cause, and none is left open."""

import asyncio
import gc
import time
from urllib.parse import quote

import pytest

from gisila import GisilaQueue
from gisila.errors import StoreDenied, StoreUnavailable
from testbed.redis_server import RedisServer
from testbed.redis_setups import Authority, ask, tls_server
from testbed.waiting import eventually
from tests.support.workers import running


@pytest.fixture
def locked(tmp_path):
    def start(password):
        ask(server, "CONFIG", "SET", "requirepass", password)
        return f"127.0.0.1:{server.port}/0"

    with RedisServer(tmp_path) as server:
        yield start


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


@pytest.mark.parametrize(
    ("password", "written"),
    [("p@s/s:w?o#d", "p@s/s:w?o#d"), ("100%@/ é\n", quote("100%@/ é\n", safe=""))],
    ids=["as it is", "escaped"],
)
async def test_a_password_may_hold_any_character_and_the_url_may_end_in_a_newline(locked, connect, password, written):
    rig = connect(f"redis://:{written}@{locked(password)}\n")
    rig.note.delay_sync(1)
    assert (await rig.demand()).ready == 1


@pytest.mark.parametrize(
    ("password", "login", "cause"),
    [
        ("swordfish", ":swordfish\n@", "ends with a newline"),
        ("sword%41fish", ":sword%41fish@", "% as %25"),
        ("swordfish", "swordfish@", "has no password"),
        ("swordfish", "", "has no password"),
    ],
)
def test_a_refused_login_names_the_cause_and_not_the_password(locked, connect, password, login, cause):
    with pytest.raises(StoreDenied, match=cause) as raised:
        connect(f"redis://{login}{locked(password)}").note.delay_sync(1)
    assert "fish" not in str(raised.value)


async def test_the_database_number_is_used(server, connect):
    await connect(server.url[:-1] + "3").note.delay(1)
    assert list(ask(server, "INFO", "keyspace")) == ["db3"]


@pytest.mark.parametrize("option", ["ssl_ca_data", "ssl_ca_certs", "ssl_cert_reqs"])
async def test_tls_with_a_private_ca(tmp_path, authority, connect, option):
    value = {"ssl_ca_data": quote(authority.pem), "ssl_ca_certs": authority.file, "ssl_cert_reqs": "none"}[option]
    with tls_server(tmp_path, authority) as server:
        rig = connect(f"rediss://127.0.0.1:{server.port}?{option}={value}")
        async with running(rig.app):
            assert await rig.note.delay_sync(1).get(20) == 1


async def test_tls_with_a_client_certificate(tmp_path, authority, connect):
    with tls_server(tmp_path, authority, "--tls-auth-clients", "yes") as server:
        with pytest.raises(StoreUnavailable):
            connect(server.url, timeout=0.2).note.delay_sync(1)
        rig = connect(f"{server.url}&ssl_certfile={authority.identity}")
        rig.note.delay_sync(1)
        assert (await rig.demand()).ready == 1


async def test_an_unknown_ca_is_refused_at_once(tmp_path, authority, connect):
    with tls_server(tmp_path, authority) as server:
        rig, started = connect(server.url.partition("?")[0], timeout=60), time.monotonic()
        with pytest.raises(StoreDenied, match="name its CA"):
            rig.note.delay_sync(1)
        with pytest.raises(StoreDenied, match="name its CA"):
            await rig.note.delay(1)
        assert time.monotonic() - started < 30


def test_a_certificate_for_another_host_is_refused_unless_the_check_is_off(tmp_path, connect):
    with tls_server(tmp_path, Authority(tmp_path, "redis.example")) as server:
        with pytest.raises(StoreDenied, match="ssl_check_hostname=false"):
            connect(server.url).note.delay_sync(1)
        assert connect(server.url + "&ssl_check_hostname=false").note.delay_sync(1).state_sync() == "pending"


def test_a_plain_url_for_a_tls_server_gets_a_hint(tmp_path, authority, connect):
    with tls_server(tmp_path, authority) as server, pytest.raises(StoreUnavailable, match="start the URL with rediss"):
        connect(f"redis://127.0.0.1:{server.port}", timeout=0.3).note.delay_sync(1)


@pytest.mark.parametrize("in_thread", [False, True])
async def test_an_app_that_is_dropped_closes_its_connections_without_a_warning(server, recwarn, in_thread):
    app = GisilaQueue.redis(server.url)
    app.task("t", lambda: 1).delay_sync()
    await app.send("t")
    app.itself = app  # so that the collector finalizes all of it at once, in no set order
    del app
    await asyncio.sleep(0)
    await asyncio.to_thread(gc.collect) if in_thread else gc.collect()
    await eventually(lambda: ask(server, "INFO")["connected_clients"] == 1)
    assert [str(each.message) for each in recwarn] == []
