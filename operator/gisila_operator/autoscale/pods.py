"""What the autoscaler reads from a pod. No I/O."""

from collections.abc import Iterable

from gisila_operator.kinds import Object, is_leaving
from gisila_operator.manifests.workers import CONTAINER


def active(pods: Iterable[Object]) -> list[Object]:
    """Those that count towards a Deployment's replicas."""
    ended = ("Failed", "Succeeded")
    return [pod for pod in pods if not is_leaving(pod) and pod.get("status", {}).get("phase") not in ended]


def name_of(pod: Object) -> str:
    return str(pod["metadata"]["name"])


def is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def worker_status(pod: Object) -> Object:
    containers = pod.get("status", {}).get("containerStatuses", [])
    return next((container for container in containers if container["name"] == CONTAINER), {})


def is_lost(pod: Object) -> bool:
    """When a node goes silent its pods are marked unready, but what it last said of their containers stays."""
    conditions = {each["type"]: each for each in pod.get("status", {}).get("conditions", [])}
    has_gates = conditions.get("Ready", {}).get("reason") == "ReadinessGatesNotReady"
    return conditions.get("ContainersReady", {}).get("status") == "True" and not is_ready(pod) and not has_gates


def restarts_of(pod: Object) -> int:
    return int(worker_status(pod).get("restartCount", 0))
