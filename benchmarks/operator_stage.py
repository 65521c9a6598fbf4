"""What the operator's benchmarks share: a real API server with the chart's RBAC, and a real Redis, on loopback."""

import asyncio
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from subprocess import Popen

import redis
from kubernetes.aio import client, config

from gisila.store import Store
from gisila.store.workers.catalog import KnownTask, publish_catalog
from gisila_operator.kinds import POOL, QUEUE, SCHEDULE, Kind, Object
from gisila_operator.runtime.client import ApiClient, Credentials
from testbed.api_server import ApiServer
from testbed.manifests import manifest
from testbed.operator_process import install_chart
from testbed.redis_server import RedisServer

REQUESTS_AT_ONCE = 16


class Stage:
    def __init__(self, server: ApiServer, redis_server: RedisServer) -> None:
        self.server = server
        self.cluster = server.cluster.new_namespace("bench")
        self.redis_url = redis_server.url
        self.redis = redis.Redis(port=redis_server.port)

    def add_queues(self, count: int) -> None:
        """Each with a pool that has published its task, so that its schedules can be Ready."""
        names = [f"queue-{number}" for number in range(count)]
        settings = {"redis": {"url": self.redis_url}, "beat": {"replicas": 0}}
        self.create(QUEUE, [manifest("GisilaQueue", name, **settings) for name in names])
        self.create(POOL, [manifest("WorkerPool", name, queueRef={"name": name}, replicas=0) for name in names])
        for name in names:
            store = Store.connect(self.redis_url, f"{self.cluster.namespace}.{name}")
            store.run_sync(publish_catalog(name, {"health.ping": KnownTask("default")}))
            store.close_sync()

    def add_schedules(self, count: int, queues: int) -> None:
        self.create(SCHEDULE, [nightly(f"nightly-{number}", number % queues, number) for number in range(count)])

    def create(self, kind: Kind, bodies: list[Object]) -> None:
        for body in bodies:
            body["metadata"]["namespace"] = self.cluster.namespace
        for_each(self.cluster.kubeconfig, bodies, lambda kube, body: kube.create(kind, body))

    def is_mirrored(self, name: str, queue: str = "queue-0") -> bool:
        return self.redis.hexists(f"{{{self.cluster.namespace}.{queue}}}:beat:entries", f"resource/{name}")

    def count_ready(self) -> int:
        statuses = [each["status"] for each in self.cluster.list("beatschedules")]
        return sum(
            each["type"] == "Ready" and each["status"] == "True" for it in statuses for each in it.get("conditions", [])
        )


@contextmanager
def staged() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory() as name, ApiServer(Path(name)) as server, RedisServer(name) as redis_server:
        install_chart(server.cluster)
        server.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield Stage(server, redis_server)


def nightly(name: str, queue: int = 0, number: int = 0) -> Object:
    timing = {"every": ..., "cron": f"{number % 60} {number // 60 % 24} * * *", "timeZone": "Europe/Berlin"}
    return manifest("BeatSchedule", name, queueRef={"name": f"queue-{queue}"}, kwargs={"number": number}, **timing)


def for_each(kubeconfig: Path, items: list[Object], request: Callable[[ApiClient, Object], Awaitable[object]]) -> None:
    """A bare client: `request(kube, item)` for every item, several at once."""

    async def run() -> None:
        configuration = client.Configuration()
        await config.load_kube_config(str(kubeconfig), client_configuration=configuration)
        remaining = iter(items)

        async def drain() -> None:
            for item in remaining:
                await request(kube, item)

        async with aclosing(ApiClient(Credentials(configuration))) as kube:
            await asyncio.gather(*(drain() for _ in range(REQUESTS_AT_ONCE)))

    asyncio.run(run())


def cpu_seconds(process: Popen[bytes]) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(process: Popen[bytes]) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) * 1024 / 1e6


def say(line: str) -> None:
    print(f"{line}  [load {os.getloadavg()[0]:.1f}]", flush=True)
