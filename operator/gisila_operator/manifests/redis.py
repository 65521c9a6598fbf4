"""The Redis that the operator runs for a GisilaQueue that names none."""

from gisila.resources import QueueResource
from gisila.resources.queue import ManagedRedis
from gisila_operator.kinds import SERVICE, STATEFUL_SET, VOLUME_CLAIM, Object
from gisila_operator.manifests.common import Component, part_of
from gisila_operator.manifests.pods import READ_ONLY, pod_template, secret_variable
from gisila_operator.manifests.secrets import PASSWORD_KEY

PORT = 6379
DEFAULT_RESOURCES = {"requests": {"cpu": "25m", "memory": "128Mi"}, "limits": {"memory": "640Mi"}}
_USER = 999  # `redis` in the official image

# The password goes in on standard input, where no process list shows it. redis-cli reads the same variable.
_START = """\
exec redis-server - "$@" <<END
requirepass "$REDISCLI_AUTH"
END
"""


def redis_of(queue: QueueResource) -> Component:
    return part_of(queue, "redis")


def redis_url(queue: QueueResource) -> str:
    return f"redis://{redis_of(queue).name}.{queue.metadata.namespace}.svc:{PORT}/0"


def max_memory(volume_bytes: int, memory_bytes: int | None) -> int:
    """Accepted work may take Redis 10% past this, and Redis and its allocator add about as much again.

    While Redis rewrites its file, it may need all of that twice, and disk for the old file, its tail and the new.
    """
    return min(volume_bytes // 4, memory_bytes * 2 // 5) if memory_bytes else volume_bytes // 4


def redis_volume(queue: QueueResource, managed: ManagedRedis) -> Object:
    """Not a volumeClaimTemplate, because those cannot be edited to grow the volume."""
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": managed.storage}}}
    if managed.storage_class_name:
        spec["storageClassName"] = managed.storage_class_name
    return redis_of(queue).manifest(VOLUME_CLAIM, outlives_owner=True, spec=spec)


def redis_service(queue: QueueResource) -> Object:
    # With a cluster IP, so that clients find a new pod at once and not when their DNS cache expires.
    redis = redis_of(queue)
    return redis.manifest(SERVICE, spec={"selector": redis.selector, "ports": [{"name": "redis", "port": PORT}]})


def redis_stateful_set(queue: QueueResource, managed: ManagedRedis, memory: int, revision: str) -> Object:
    redis = redis_of(queue)
    options = {
        "dir": "/data",
        "save": "",
        "appendonly": "yes",
        "appendfsync": "always",  # a task is on disk before its producer hears that it was accepted
        "auto-aof-rewrite-min-size": str(min(memory // 2, 64 * 2**20)),
        "maxmemory": str(memory),
        "maxmemory-policy": "noeviction",
    }
    container = {
        "name": "redis",
        "image": managed.image,
        "command": ["sh", "-c", _START, "redis-server"],
        "args": [word for option, value in options.items() for word in (f"--{option}", value)],
        "env": [secret_variable("REDISCLI_AUTH", redis.name, PASSWORD_KEY)],
        "ports": [{"name": "redis", "containerPort": PORT}],
        "resources": DEFAULT_RESOURCES if managed.resources is None else managed.resources,
        "securityContext": READ_ONLY,
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        # The port opens before the file is loaded, so ask. No liveness probe: a restart never helps a busy Redis.
        "startupProbe": {
            "exec": {"command": ["sh", "-c", "redis-cli ping | grep -q PONG"]},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": 1800,
        },
        "readinessProbe": {"tcpSocket": {"port": "redis"}, "periodSeconds": 5, "timeoutSeconds": 5},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod = {
        "containers": [container],
        "securityContext": {"runAsUser": _USER, "fsGroup": _USER, "fsGroupChangePolicy": "OnRootMismatch"},
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": redis.name}}],
    }
    spec = {
        "replicas": 1,
        "serviceName": redis.name,
        "podManagementPolicy": "Parallel",  # with the default, a pod that never got ready blocks its own correction
        "selector": {"matchLabels": redis.selector},
        "template": pod_template(redis, pod, revision),
    }
    return redis.manifest(STATEFUL_SET, spec=spec)
