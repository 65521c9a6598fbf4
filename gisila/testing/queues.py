"""Finds the queues that a harness has to serve."""

from gisila.client.base import Client
from gisila.store.tasks import demand


async def all_queues(app: Client) -> list[str]:
    used = (await app.store.run(demand.read_demand())).queues
    return sorted({*used, *map(app.route, app.registry)})
