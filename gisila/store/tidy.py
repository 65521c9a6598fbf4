"""Removes what has expired: old dead letters, abandoned workflows and notices, unused queues and old routes."""

from gisila.store.request import Op, Script

_MOST_ROUNDS = 20  # the caller has other work, and comes again within seconds
_TIDY = Script("tidy")


def tidy() -> Op[None]:
    """Anyone may call this, as often as they like."""
    for _ in range(_MOST_ROUNDS):
        if not (yield _TIDY()):
            return
