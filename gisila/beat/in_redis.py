"""What the Redis lock and the Redis state store have in common."""

from collections.abc import Mapping
from typing import Any

from gisila.errors import ArgumentError
from gisila.names import DEFAULT_NAMESPACE
from gisila.store import Store
from gisila.store.connection.endpoint import Address, Endpoint


class InRedis:
    namespace: str | None

    def __init__(
        self,
        url: str | Store | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 6379,
        options: Mapping[str, Any] | None = None,
        prefix: str = DEFAULT_NAMESPACE,
    ) -> None:
        """Give a URL, or a host and port with `options` out of db, username, password and tls.

        `prefix` is the namespace. An app's `store` will also do, and is left open.
        """
        if url is not None and (options or (host, port) != ("127.0.0.1", 6379)):
            raise ArgumentError("give either a URL, or a host, port and options")
        self._owns_store = not isinstance(url, Store)
        self.store = url if isinstance(url, Store) else Store.connect(url or _url(host, port, options), prefix)
        self.namespace = self.store.namespace

    def is_in(self, store: Store) -> bool:
        """Whether the scripts that run on `store` can reach these keys."""
        ours = self.store
        return (str(ours.endpoint), ours.namespace, ours.embedded) == (
            str(store.endpoint),
            store.namespace,
            store.embedded,
        )

    async def close(self) -> None:
        if self._owns_store:
            await self.store.close()


def _url(host: str, port: int, options: Mapping[str, Any] | None) -> str:
    if unknown := set(options or ()) - {"db", "username", "password", "tls"}:
        raise ArgumentError(f"the options are db, username, password and tls, not {', '.join(sorted(unknown))}")
    return Endpoint((Address(host, port),), **(options or {})).url
