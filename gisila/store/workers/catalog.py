"""The tasks that each pool's workers know. A catalog outlives its workers, so a pool may be at zero."""

import msgspec
from msgspec import Struct

from gisila.outline import Outline
from gisila.store.request import Op, Script, pairs

_PUBLISH = Script("workers/catalog")
_READ = Script("workers/read_catalogs")


class KnownTask(Struct, omit_defaults=True):
    queue: str
    shared_limit: bool = False  # more workers would not run its backlog sooner
    parameters: Outline | None = None


Catalog = dict[str, KnownTask]


def publish_catalog(pool: str, catalog: Catalog) -> Op[None]:
    yield _PUBLISH(pool, msgspec.json.encode(catalog, order="deterministic"))


def forget_catalog(pool: str) -> Op[None]:
    yield _PUBLISH(pool, "")


def read_catalogs() -> Op[dict[str, Catalog]]:
    """By pool. Workers outside any pool publish under `local:` and their queues."""
    return {pool: msgspec.json.decode(text, type=Catalog) for pool, text in pairs((yield _READ())).items()}
