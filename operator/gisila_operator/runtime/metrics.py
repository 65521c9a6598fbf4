"""What the operator shows at /metrics. Only pools appear by name, and their series go when they do."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import Metric

from gisila.monitoring.metric_families import gauge
from gisila_operator.kinds import POOL, QUEUE, SCHEDULE, Object
from gisila_operator.runtime.cache import Cache

LEADER = Gauge("gisila_operator_leader", "1 while this replica holds the Lease.")
RECONCILES = Counter("gisila_operator_reconciles", "Reconciles that ended.", ["reconciler", "result"])
RECONCILE_SECONDS = Histogram(
    "gisila_operator_reconcile_seconds",
    "How long reconciles took.",
    ["reconciler"],
    buckets=(0.001, 0.01, 0.05, 0.25, 1, 5, 30),
)
_SCALINGS = Counter("gisila_operator_scaling_decisions", "Times that autoscaling resized a pool.", ["direction"])
SCALED_OUT, SCALED_IN = _SCALINGS.labels("out"), _SCALINGS.labels("in")
_STATES = ("Stalled", "Ready", "Reconciling")


def resource_metrics(cache: Cache) -> Iterator[Metric]:
    """Runs in the probes' thread, so it works on copies."""
    resources = {kind: dict(cache.all(kind)) for kind in (QUEUE, POOL, SCHEDULE)}
    counts = Tally((kind.name, _state_of(body)) for kind, bodies in resources.items() for body in bodies.values())
    states = [((kind.name, state), counts[kind.name, state]) for kind in resources for state in _STATES]
    yield gauge("operator_resources", "Resources, by the condition that is true.", ("kind", "state"), states)
    pods = [
        ((ref.namespace, ref.name, state), body.get("status", {}).get(f"{state}Replicas", 0))
        for ref, body in resources[POOL].items()
        for state in ("desired", "ready")
    ]
    yield gauge("operator_pool_pods", "A pool's pods, as its status says.", ("pool_namespace", "pool", "state"), pods)


def _state_of(body: Object) -> str:
    true = {each["type"] for each in body.get("status", {}).get("conditions", ()) if each["status"] == "True"}
    return next((state for state in _STATES if state in true), "Reconciling")
