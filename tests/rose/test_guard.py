import pytest

from gisila.errors import ArgumentError
from gisila.rose.actions import ACTIONS
from gisila.rose.server import CannotListen, serve_rose
from gisila.rose.settings import RoseSettings
from tests.rose.support import PAGES

PASSWORD = "correct: horse ünd battery"
FIRE = {"task": "math.add", "args": "[1]"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "rose.example.com", "localhost.example.com"])
def test_only_loopback_does_without_a_password(host):
    with pytest.raises(ArgumentError, match="GISILA_ROSE_PASSWORD"):
        RoseSettings(host=host)
    assert PASSWORD not in repr(RoseSettings(host=host, password=PASSWORD))


def test_the_password_covers_pages_files_and_actions(serve, desk):
    rose = serve(password=PASSWORD)
    wrong = [{}, {"auth": ("a", "wrong")}, {"auth": (PASSWORD.encode(), "")}, {"headers": {"Authorization": "Basic é"}}]

    for path in (*PAGES, "static/rose.js", "missing"):
        assert {rose.get(path, **attempt).status_code for attempt in wrong} == {401}
    assert (rose.post("fire", FIRE).status_code, desk.queue().ready) == (401, 0)
    assert rose.post("fire", FIRE, auth=("anyone", PASSWORD.encode())).ok
    assert desk.queue().ready == 1


def test_a_host_name_that_is_not_ours_is_refused(serve):
    rose = serve(allowed_hosts=["Rose.example.com"])

    for host in ("localhost:8000", "127.0.0.1", "[::1]:5555", "rose.example.com", "ROSE.example.com:443"):
        assert rose.get(headers={"Host": host}).status_code == 200
    for host in ("other.example.com", "localhost.example.com", "127.0.0.1.example.com", "[", ""):
        assert rose.get(headers={"Host": host}).status_code in (400, 421)


def test_only_our_own_pages_may_act(serve, desk):
    rose = serve(allowed_hosts=["rose.example.com"])
    others = ["null", "http://other.example.com", "http://127.0.0.1:1", "http://127.0.0.1", rose.url[:-1] + "0", "//["]

    for headers in ({}, *({"Origin": origin} for origin in others)):
        assert rose.post("fire", FIRE, headers).status_code == 403
    assert (
        rose.post("fire", FIRE, {"Host": "rose.example.com", "Origin": "https://rose.example.com:8443"}).status_code
        == 403
    )
    assert rose.get("actions/fire").status_code == 405
    assert desk.queue().ready == 0

    assert rose.post("fire", FIRE, {"Host": "rose.example.com", "Origin": "https://rose.example.com"}).ok
    assert rose.post("fire", FIRE, {"Origin": "https://rose.example.com"}).ok  # through a proxy that rewrites Host
    assert desk.queue().ready == 2


def test_read_only_refuses_every_action_offers_none_and_writes_nothing(serve, desk, raw_redis, namespace):
    desk.schedule("nightly")
    with desk.working():
        [letter] = desk.fail("no stamp")
    desk.add.delay_sync(1)
    before = {key: raw_redis.dump(key) for key in raw_redis.keys(f"{{{namespace}}}:*") if b":wakeup:" not in key}
    rose = serve(read_only=True)

    assert {rose.post(action, FIRE).status_code for action in ACTIONS} == {403}
    for path in (*PAGES, "queue?name=default", "schedule?id=nightly", f"task?id={letter}"):
        page = rose.get(path)
        assert (page.status_code, "data-action" in page.text) == (200, False)
    assert {
        key: raw_redis.dump(key) for key in raw_redis.keys(f"{{{namespace}}}:*") if b":wakeup:" not in key
    } == before


def test_pages_forbid_foreign_scripts_frames_and_caches(rose):
    headers = rose.get().headers
    assert {"default-src 'self'", "frame-ancestors 'none'"} <= set(headers["Content-Security-Policy"].split("; "))
    assert headers["Cache-Control"] == "no-store"


def test_a_port_that_is_taken_is_named(rose, desk):
    port = int(rose.url.strip("/").rpartition(":")[2])
    with (
        pytest.raises(CannotListen, match=f"port {port}: Address already in use$"),
        serve_rose(desk.store, RoseSettings(port=port)),
    ):
        pass
