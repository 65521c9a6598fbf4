"""Three sentinels with a private CA."""

import asyncio
import signal

import pytest
from redis import ResponseError

from gisila.errors import StoreDenied, StoreError, StoreUnavailable
from testbed.redis_setups import Sentinels
from testbed.waiting import eventually
from tests.support.workers import running


@pytest.fixture
def setup(tmp_path):
    with Sentinels(tmp_path) as setup:
        yield setup


@pytest.mark.long  # the operator's tests have a failover with a dead sentinel
async def test_all_recover_from_a_failover_while_the_first_sentinel_is_down(setup, connect):
    setup.sentinels[0].process.send_signal(signal.SIGSTOP)  # worse than dead: it accepts and never answers
    rig = connect(setup.url, timeout=60)
    async with running(rig.app), rig.beating():
        waiting = await rig.wait_at_gate.delay(0)
        await asyncio.gather(rig.echo(1), rig.next_slots())
        setup.wait_for_replication()
        setup.master.kill()
        await asyncio.gather(rig.echo(2, timeout=60), asyncio.to_thread(rig.note.delay_sync, 3))
        await rig.next_slots()
        rig.gate.set()
        assert await waiting.get(20) == 0
        await eventually(lambda: 3 in rig.runs)
    assert sorted(rig.runs) == [0, 1, 2, 3]


async def test_clients_leave_a_deposed_master_and_outlast_the_sentinels(setup, connect):
    with pytest.raises(StoreDenied, match=r"the sentinel at .* has no option sentinel_password"):
        connect(setup.url.replace(f"sentinel_password={setup.SENTINEL_PASSWORD}&", "")).note.delay_sync(0)
    with pytest.raises(StoreUnavailable, match="knows no service 'mian'"):
        connect(setup.url.replace("/main/", "/mian/"), timeout=0.5).note.delay_sync(0)
    with pytest.raises(StoreError, match=r"if it is a sentinel, write redis\+sentinel"):
        connect(f"rediss://:{setup.SENTINEL_PASSWORD}@{setup.hosts}?{setup.authority.query}").note.delay_sync(0)

    def fail_over():
        try:
            return setup.ask(setup.sentinels[0], "SENTINEL", "FAILOVER", "main")
        except ResponseError as error:
            assert "NOGOODSLAVE" in str(error)  # noqa: PT017

    async def writes_to_the_new_master():
        handle = await rig.note.apply_async([1], countdown=3600)
        return setup.ask(setup.replica, "HEXISTS", "{shop}:tasks", handle.id)

    rig = connect(setup.url)
    await rig.note.delay(0)
    await eventually(fail_over, interval=0.2)
    await eventually(lambda: setup.ask(setup.replica, "ROLE")[0] == "master")
    await eventually(writes_to_the_new_master, interval=0.1)
    assert setup.ask(setup.master, "ROLE")[0] == "master"  # it has not heard yet, and still accepts writes

    for sentinel in setup.sentinels:
        sentinel.kill()
    await asyncio.sleep(1.1)
    assert await writes_to_the_new_master()
