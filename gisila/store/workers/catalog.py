"""The tasks that each pool's workers know. A WorkerPool's catalog outlives its workers, so it may be at zero.

_routes.lua says which catalog counts while there are several.
"""

import hashlib

import msgspec
from msgspec import Struct

from gisila.store.request import Op, Script, pairs
from gisila.tasks.signature import StoredSignature

_PUBLISH = Script("workers/catalog")
_READ = Script("workers/read")


class KnownTask(Struct, omit_defaults=True):
    queue: str
    shared_limit: bool = False  # more workers would not run its backlog sooner
    parameters: StoredSignature | None = None


Catalog = dict[str, KnownTask]


def revision_of(pool: str, catalog: Catalog) -> tuple[str, str, bytes]:
    """Its name, the pool and the catalog, as scripts take them."""
    text = msgspec.json.encode(catalog, order="deterministic")
    return hashlib.blake2b(b"%b %b" % (pool.encode(), text), digest_size=12).hexdigest(), pool, text


def publish_catalog(pool: str, catalog: Catalog) -> Op[None]:
    """As if a worker had come and gone."""
    yield _PUBLISH(*revision_of(pool, catalog))


def forget_catalog(pool: str) -> Op[None]:
    yield _PUBLISH("", pool)


def read_catalogs() -> Op[dict[str, Catalog]]:
    """By pool. Workers outside any pool are under `local:` and their queues, while they live."""
    return {pool: msgspec.json.decode(text, type=Catalog) for pool, text in pairs((yield _READ("catalogs"))).items()}
