"""Claims a namespace for its owner, and reads the Redis settings that decide whether tasks are safe there."""

from typing import NamedTuple

from gisila.store.request import Op, Request, Script

_CLAIM = Script("claim_namespace")


class Ownership(NamedTuple):
    owner: str
    was_unowned: bool  # a first claim, or Redis came back empty


class RedisHealth(NamedTuple):
    version: str
    used_memory: int
    maxmemory: int  # zero: no limit
    eviction_policy: str
    is_append_only: bool


def claim_namespace(claimant: str, *, take_over: bool = False) -> Op[Ownership]:
    owner, was_unowned = yield _CLAIM(claimant, int(take_over))
    return Ownership(owner.decode(), bool(was_unowned))


def read_health() -> Op[RedisHealth]:
    """From INFO, since managed services deny CONFIG. Raises StoreDenied if the user may not run INFO either."""
    text = (yield Request(None, ["INFO"])).decode()
    info = dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
    return RedisHealth(
        version=info.get("redis_version", ""),
        used_memory=int(info.get("used_memory", 0)),
        maxmemory=int(info.get("maxmemory", 0)),
        eviction_policy=info.get("maxmemory_policy", ""),
        is_append_only=info.get("aof_enabled") == "1",
    )
