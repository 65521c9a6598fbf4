"""Merges a user's pod template over a generated one, much as `kubectl patch` would."""

from typing import Any

from gisila_operator.kinds import Object

_LIST_KEYS = {
    "containers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "ports": "name",
    "volumeMounts": "mountPath",
    "volumes": "name",
}
_PROBE_HANDLERS = {"exec", "grpc", "httpGet", "tcpSocket"}


def merged(base: Object, override: Object) -> Object:
    """Maps are merged and `null` removes a key. The lists above are merged by key, and others are replaced."""
    result = dict(base)
    if _PROBE_HANDLERS & base.keys() and _PROBE_HANDLERS & override.keys():  # a probe may have only one
        result = {key: value for key, value in base.items() if key in override or key not in _PROBE_HANDLERS}
    for key, value in override.items():
        old = result.get(key)
        if value is None:
            result.pop(key, None)
        elif isinstance(old, dict) and isinstance(value, dict):
            result[key] = merged(old, value)
        elif old and key == "envFrom" and are_objects(value):
            result[key] = old + value
        elif old and key in _LIST_KEYS and are_objects(value):
            result[key] = _merged_list(key, old, value)
        else:
            result[key] = value  # if it is malformed, the API server says so
    return result


def are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _merged_list(field: str, base: list[Object], override: list[Object]) -> list[Object]:
    key = _LIST_KEYS[field]
    result = list(base)
    positions = {item[key]: position for position, item in enumerate(base) if isinstance(item.get(key), str)}
    for item in override:
        position = positions.get(str(item.get(key)))
        if position is None:
            result.append(item)
        else:
            # Other items are replaced whole: a variable with both `value` and `valueFrom` would be refused.
            result[position] = merged(result[position], item) if field == "containers" else item
    return result
