"""Puts the address of a user's own Redis together from the spec and the Secrets that it names."""

import base64
from dataclasses import replace

from gisila.resources import QueueResource, SpecError
from gisila.resources.base import blaming
from gisila.resources.queue import SecretKeyRef
from gisila.store.connection.endpoint import Address, Endpoint, holds_certificate, parse_url
from gisila_operator.kinds import SECRET, Object, Ref
from gisila_operator.runtime.client import ApiClient
from gisila_operator.runtime.conditions import NotReady, stalled, waiting


async def read_endpoint(api: ApiClient, ref: Ref, queue: QueueResource) -> Endpoint:
    redis = queue.spec.redis
    url = await _read(api, ref, redis.url_secret_ref) if redis.url_secret_ref else redis.url or ""
    with blaming("spec.redis.urlSecretRef" if redis.url_secret_ref else "spec.redis.url", "InvalidUrl"):
        endpoint = parse_url(url, allow_files=False)
    if redis.password_secret_ref:
        endpoint = replace(endpoint, password=await _read(api, ref, redis.password_secret_ref))
    if redis.ca_secret_ref:
        if not endpoint.tls:
            raise SpecError("spec.redis.caSecretRef", "needs TLS: start the URL with rediss", "InvalidUrl")
        authority = _certificates(await _read(api, ref, redis.ca_secret_ref))
        endpoint = replace(endpoint, options=endpoint.options | {"ssl_ca_data": authority})
    return replace(endpoint, addresses=tuple(qualified(address, ref.namespace) for address in endpoint.addresses))


def qualified(address: Address, namespace: str) -> Address:
    """A short name would otherwise be looked up in the operator's own namespace."""
    if "." in address.host or ":" in address.host or address.host == "localhost":
        return address
    return address._replace(host=f"{address.host}.{namespace}.svc")


def secret_value(secret: Object, key: str) -> str:
    """Without the line break that `echo` or an editor leaves at the end."""
    name, data = secret["metadata"]["name"], secret.get("data", {})
    if key not in data:
        raise NotReady(waiting("SecretNotFound", f"Waiting for the key {key} in the Secret {name}"))
    try:
        return base64.b64decode(data[key]).decode().rstrip("\r\n")
    except UnicodeDecodeError:
        raise NotReady(stalled("InvalidSecret", f"The key {key} in the Secret {name} is not UTF-8 text")) from None


async def _read(api: ApiClient, queue: Ref, reference: SecretKeyRef) -> str:
    secret = await api.get(queue.sibling(SECRET, reference.name))
    if not secret:
        raise NotReady(waiting("SecretNotFound", f"Waiting for the Secret {reference.name}"))
    return secret_value(secret, reference.key)


def _certificates(pem: str) -> str:
    if not holds_certificate(pem):
        raise SpecError("spec.redis.caSecretRef", "does not hold a PEM certificate", "InvalidSecret")
    return pem
