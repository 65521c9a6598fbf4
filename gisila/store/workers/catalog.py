"""Catalogs. A catalog lists the tasks that one pool's workers know.

A WorkerPool's catalog outlives its workers, so the pool may scale to zero. If a pool has several catalogs during a
rollout, _routes.lua decides which one counts.
"""

import hashlib

import msgspec
from msgspec import Struct

from gisila.store.request import Op, Script, pairs
from gisila.tasks.signature import StoredSignature

LOCAL = "local:"  # workers outside any pool publish their tasks under this and their queues
_PUBLISH = Script("workers/catalog")
_READ = Script("workers/read")


class KnownTask(Struct, omit_defaults=True):
    queue: str
    shared_limit: bool = False  # more workers would not run its backlog sooner
    parameters: StoredSignature | None = None


Catalog = dict[str, KnownTask]


def revision_of(pool: str, catalog: Catalog) -> tuple[str, str, bytes]:
    """Returns the revision's name, the pool and the catalog's JSON, in the order in which scripts take them."""
    text = msgspec.json.encode(catalog, order="deterministic")
    return hashlib.blake2b(b"%b %b" % (pool.encode(), text), digest_size=12).hexdigest(), pool, text


def publish_catalog(pool: str, catalog: Catalog) -> Op[None]:
    """For tests and benchmarks: stores a catalog as if a worker had registered with it and then stopped."""
    yield _PUBLISH(*revision_of(pool, catalog))


def forget_catalog(pool: str) -> Op[None]:
    yield _PUBLISH("", pool)


def read_catalogs() -> Op[dict[str, Catalog]]:
    """Returns the catalog of each pool. Live workers outside any pool are listed under `local:` and their queues."""
    return {pool: msgspec.json.decode(text, type=Catalog) for pool, text in pairs((yield _READ("catalogs"))).items()}
