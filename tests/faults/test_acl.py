"""A Redis user that is limited to one namespace."""

import re

import pytest

from gisila import chord
from gisila.errors import StoreDenied
from gisila.store.connection.rights import rights_check
from gisila.store.health import read_health
from testbed.redis_server import RedisServer
from testbed.redis_setups import RELEASES, ask, release
from testbed.tools import ROOT
from tests.faults.rig import documented_user
from tests.support.workers import running


@pytest.fixture(params=RELEASES)
def server(request, tmp_path):
    with RedisServer(tmp_path, program=release(request.param)) as server:
        server.url = documented_user(server)
        yield server


def deny(server, *rules):
    ask(server, "ACL", "SETUSER", "gisila", *rules)


async def test_the_documented_line_is_enough(server, connect):
    rig = connect(server.url, events=True)
    total = rig.app.task("total", lambda numbers: sum(numbers))
    async with running(rig.app), rig.beating():
        assert await (await chord([rig.note.sig(1), rig.note.sig(2)], total.sig()).apply()).get(20) == 3
        await rig.next_slots()
    assert (await rig.app.store.run(read_health())).version
    assert ask(server, "ACL", "LOG") == []
    assert ask(server, "EXISTS", "{shop}:absent", db=1) == 0


def test_a_missing_right_is_named_before_anything_is_written(server, connect):
    for right in [*(name.lower() for name in rights_check().args), "evalsha"]:
        deny(server, f"-{right}")
        with pytest.raises(StoreDenied, match=rf"it needs \+{right}$|'{right}'"):
            connect(server.url).note.delay_sync(1)
        deny(server, f"+{right}")
    assert ask(server, "DBSIZE", db=1) == 0


def test_a_right_that_is_taken_away_later_is_named(server, connect):
    rig = connect(server.url)
    rig.note.delay_sync(1)
    deny(server, "-zadd", "-lpop")
    with pytest.raises(StoreDenied, match=r"it needs \+lpop \+zadd$"):
        rig.note.delay_sync(2)


def test_a_denied_wait_is_an_error_and_not_a_busy_loop(server, connect):
    deny(server, "-blpop")
    with pytest.raises(StoreDenied, match="blpop"):
        connect(server.url).note.delay_sync(1).get_sync(5)


def test_a_user_for_other_keys_is_told_which_it_needs(server, connect):
    deny(server, "resetkeys", "~shop:*")
    with pytest.raises(StoreDenied, match=re.escape("~{shop}:*")):
        connect(server.url).note.delay_sync(1)


def test_the_check_knows_every_command_that_a_script_names(raw_redis):
    lua = "".join(path.read_text() for path in (ROOT / "gisila/store").rglob("*.lua"))
    words = set(re.findall(r"'([A-Z]+)'", lua))
    commands = {name.upper() for name in raw_redis.command()}
    assert words & commands == set(rights_check().args)
