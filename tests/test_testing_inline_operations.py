"""An inline harness runs what follows from an operation, as it does for a call."""

import pytest

from gisila import GisilaQueue
from gisila.testing import Harness


@pytest.fixture
def shop():
    app = GisilaQueue.memory()
    app.stock, app.ended = [], []
    app.on_finished(lambda outcome: app.ended.append(outcome.state))
    app.task("take", lambda: app.stock.pop())
    return app


def test_the_blocking_forms(shop):
    with Harness(shop, inline=True):
        with pytest.raises(IndexError):
            shop.send_sync("take")
        [letter] = shop.dead_letters_sync()
        with pytest.raises(IndexError):
            shop.replay_sync(letter.id)
        shop.stock += [1, 2]
        assert shop.replay_sync(letter.id) == 1
        assert shop.ended == ["failure", "failure", "success"]
        shop.ended.clear()
        shop.pause_sync(queue="default")
        first, _ = shop.send_sync("take"), shop.send_sync("take")
        assert first.revoke_sync()
        assert shop.ended == ["revoked"]
        assert shop.purge_sync("default") == 1
        assert shop.ended == ["revoked"] * 2
        shop.send_sync("take")
        shop.resume_sync(queue="default")
        assert shop.stock == []


async def test_the_async_forms(shop):
    async with Harness(shop, inline=True):
        with pytest.raises(IndexError):
            await shop.send("take")
        shop.stock += [1, 2]
        assert await shop.replay((await shop.dead_letters())[0].id) == 1
        await shop.pause(queue="default")
        first, _ = await shop.send("take"), await shop.send("take")
        assert await first.revoke()
        assert shop.ended == ["failure", "success", "revoked"]
        await shop.resume(queue="default")
        assert shop.stock == []
