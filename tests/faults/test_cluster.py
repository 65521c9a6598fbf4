"""Redis Cluster."""

import asyncio

import pytest

from gisila.errors import StoreUnavailable
from testbed.redis_setups import RedisCluster, ask
from testbed.waiting import eventually
from tests.support.workers import running

BATCH = [(number,) for number in range(10_000)]


async def test_a_large_batch_survives_resharding(tmp_path, connect):
    with RedisCluster(tmp_path, "{shop}") as cluster:
        first, second, third = cluster.nodes
        rig = connect(cluster.url, timeout=30)
        async with running(rig.app), rig.beating():
            await rig.next_slots(1)
            handles = await rig.wait_at_gate.delay_many(BATCH)
            await eventually(lambda: rig.runs)
            moving = cluster.move_slot(second, third)
            next(moving)
            rig.gate.set()
            with pytest.raises(StoreUnavailable, match="moving the namespace's slot"):
                await connect(cluster.url, timeout=0.2).note.delay(-1)
            during = asyncio.create_task(rig.echo(10_000))
            for _ in moving:
                await asyncio.sleep(0.03)
            assert await asyncio.gather(*(handle.get(60) for handle in handles)) == list(range(10_000))
            await asyncio.gather(during, rig.next_slots())
            assert (ask(first, "DBSIZE"), ask(second, "DBSIZE")) == (0, 0)
        rig.assert_each_slot_ran_once()
        assert sorted(rig.runs) == list(range(10_001))


@pytest.mark.long
async def test_work_goes_on_after_a_failover(tmp_path, connect):
    with RedisCluster(tmp_path, "{shop}") as cluster:
        owner = cluster.nodes[1]
        replica = cluster.add_replica(owner)
        rig = connect(cluster.url, timeout=30)
        async with running(rig.app), rig.beating():
            await asyncio.gather(rig.echo(0), rig.next_slots())
            offset = ask(owner, "INFO")["master_repl_offset"]
            await eventually(lambda: ask(replica, "INFO")["master_repl_offset"] >= offset)
            owner.kill()
            await rig.echo(1)
            await rig.next_slots()
        assert rig.runs == [0, 1]
