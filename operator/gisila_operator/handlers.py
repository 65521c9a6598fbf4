"""kopf's entry. `gisila operator` runs these handlers, and so does `kopf run -A -m gisila_operator.handlers`.

The operator is level-triggered. A handler only puts the object into the cache. On the leader, each change in the cache
queues a reconciler (controllers/manager.py), which compares all that is wanted with all that there is.

Every handler is an `on.event` that returns None. With any other sort, kopf would write to the user's resources: an
annotation for `on.create` and `on.update`, and a finalizer for `on.delete`, timers and daemons.
"""

import itertools
from typing import Any, cast

import kopf

from gisila_operator.config import OperatorConfig
from gisila_operator.kinds import (
    DEPLOYMENT,
    POD,
    POOL,
    QUEUE,
    SCHEDULE,
    SERVICE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    WATCHED,
    Object,
)
from gisila_operator.replica import Replica
from gisila_operator.runtime.client import PAGE_SIZE


@kopf.on.startup(errors=kopf.ErrorsMode.PERMANENT)
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    """Waits for the CRDs. kopf looks for them once, after this, because watching for them needs a ClusterRole."""
    if "replica" not in memo:  # `gisila operator` brings one, set up by its flags
        config = OperatorConfig.from_environment()
        if settings.peering.clusterwide == bool(config.watch_namespaces):
            raise kopf.PermanentError("Pass -A, or name the same namespaces with -n and in GISILA_WATCH_NAMESPACES")
        memo.replica = await Replica.open(config)
    _configure_kopf(settings, memo.replica.config)
    await memo.replica.start()


@kopf.on.login()
async def log_in(memo: kopf.Memo, **_: Any) -> kopf.AiohttpSession:
    replica: Replica = memo.replica
    return kopf.AiohttpSession(server=replica.server, aiohttp_session=replica.informer.new_watch_session())


@kopf.on.cleanup(errors=kopf.ErrorsMode.PERMANENT)
async def clean_up(memo: kopf.Memo, **_: Any) -> None:
    """Stops reconciling, and releases the Lease so that a standby takes over at once."""
    await memo.replica.stop()


@kopf.on.event(QUEUE.api_version, QUEUE.plural)
async def on_queue(event: kopf.RawEvent, memo: kopf.Memo, logger: kopf.Logger, **_: Any) -> None:
    """controllers/queue/ turns a GisilaQueue into a Redis, a connection Secret and a beat Deployment."""
    _observe(event, memo.replica, logger)


@kopf.on.event(POOL.api_version, POOL.plural)
async def on_pool(event: kopf.RawEvent, memo: kopf.Memo, logger: kopf.Logger, **_: Any) -> None:
    """controllers/pool/ turns a WorkerPool into a Deployment, and sizes it."""
    _observe(event, memo.replica, logger)


@kopf.on.event(SCHEDULE.api_version, SCHEDULE.plural)
async def on_schedule(event: kopf.RawEvent, memo: kopf.Memo, logger: kopf.Logger, **_: Any) -> None:
    """controllers/schedule/ mirrors a BeatSchedule into Redis, and reports its runs."""
    _observe(event, memo.replica, logger)


@kopf.on.event(DEPLOYMENT.api_version, DEPLOYMENT.plural)
@kopf.on.event(STATEFUL_SET.api_version, STATEFUL_SET.plural)
@kopf.on.event(POD.api_version, POD.plural)
@kopf.on.event(SERVICE.api_version, SERVICE.plural)
@kopf.on.event(VOLUME_CLAIM.api_version, VOLUME_CLAIM.plural)
async def on_generated_object(event: kopf.RawEvent, memo: kopf.Memo, logger: kopf.Logger, **_: Any) -> None:
    """The GisilaQueue or WorkerPool that the object was generated for is reconciled again."""
    _observe(event, memo.replica, logger)


def _observe(event: kopf.RawEvent, replica: Replica, logger: kopf.Logger) -> None:
    body = cast(Object, event["object"])
    logger.debug("%s at resourceVersion %s", event["type"] or "LISTED", body["metadata"]["resourceVersion"])
    replica.informer.observe(body, is_deleted=event["type"] == "DELETED")


def _configure_kopf(settings: kopf.OperatorSettings, config: OperatorConfig) -> None:
    settings.peering.standalone = True  # kopf's peering is no lock; the Lease is
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.queueing.idle_timeout = 0.1  # kopf keeps a task for each object that long
    settings.queueing.exit_timeout = 0.2
    settings.networking.connect_timeout = 5
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = itertools.repeat(2)  # outlast an outage, instead of crashing
    # The server ends each watch a little before we would. One that a proxy holds open is then known to be dead.
    settings.watching.client_timeout = config.watch_timeout
    settings.watching.server_timeout = max(1, int(config.watch_timeout * 0.85))
    settings.watching.chunk_size = PAGE_SIZE
    for kind, selector in WATCHED.items():
        if selector:
            settings.watching.label_selectors[kind.api_version, kind.plural] = selector


class _NoDiffBase(kopf.DiffBaseStorage):
    """Spares kopf a deep copy of every object, for a comparison that nothing here uses."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None
