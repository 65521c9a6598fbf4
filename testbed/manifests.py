"""The smallest valid manifest of each kind, for tests to add to."""

SMALLEST = {
    "GisilaQueue": {},
    "WorkerPool": {"queueRef": {"name": "shop"}, "image": "shop:dev", "app": "shop:app"},
    "BeatSchedule": {"queueRef": {"name": "shop"}, "task": "health.ping", "every": "5s"},
}


def manifest(kind, name="shop", metadata=None, **spec):
    """A field that is given as `...` is left out."""
    return {
        "apiVersion": "gisila.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        "spec": {key: value for key, value in (SMALLEST[kind] | spec).items() if value is not ...},
    }
