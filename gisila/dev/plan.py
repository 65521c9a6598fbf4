"""Turns manifests into a plan of the queues, worker processes and schedules to run on this machine."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gisila.resources import Metadata, PoolResource, QueueResource, ScheduleResource
from gisila.times import format_duration, parse_duration
from gisila.validation.manifests import Manifests

LONGEST_DRAIN_SECONDS = 30


@dataclass(frozen=True)
class PoolPlan:
    name: str
    app: str
    folder: Path | None  # where the app's module is, unless it is installed
    awaited: tuple[Path, ...]  # if it is not found, the files that it might yet become
    workers: int
    queues: tuple[str, ...]
    settings: dict[str, str]
    env: dict[str, str]
    unavailable_env: tuple[str, ...]  # what only a cluster can fill in


@dataclass
class QueuePlan:
    resource: QueueResource
    pools: dict[str, PoolPlan] = field(default_factory=dict)
    schedules: dict[str, ScheduleResource] = field(default_factory=dict)


def make_plan(manifests: Manifests, max_workers: int) -> dict[tuple[str, str], QueuePlan]:
    """By each queue's Kubernetes namespace and name. Of two resources with one name the last counts, as in an apply."""
    latest = {(each.resource.kind, *_key(each.resource.metadata)): each for each in manifests.valid}
    plans = {_key(each.resource.metadata): QueuePlan(each.resource) for each in manifests.of_kind(QueueResource)}

    def plan_of(key: tuple[str, str]) -> QueuePlan:
        """A queue that the files do not define has the defaults."""
        return plans.setdefault(key, QueuePlan(QueueResource(metadata=Metadata(namespace=key[0], name=key[1]))))

    for manifest in latest.values():
        resource, name = manifest.resource, manifest.resource.metadata.name
        if isinstance(resource, PoolResource):
            plan_of(resource.queue_key).pools[name] = _plan_pool(resource, manifest.origin.path, max_workers)
        elif isinstance(resource, ScheduleResource):
            plan_of(resource.queue_key).schedules[name] = resource
    return plans


def _key(metadata: Metadata) -> tuple[str, str]:
    return metadata.namespace, metadata.name


def _plan_pool(pool: PoolResource, manifest: Path, max_workers: int) -> PoolPlan:
    spec = pool.spec
    wanted = max(spec.autoscale.min_replicas, 1) if spec.autoscale else spec.replicas
    drain = min(parse_duration(spec.drain_timeout).total_seconds(), LONGEST_DRAIN_SECONDS)
    unavailable = [variable.name for variable in spec.env if variable.value_from and variable.name not in os.environ]
    module, beside = spec.app.partition(":")[0], manifest.absolute().parent
    folder = find_module_folder(module, beside)
    return PoolPlan(
        name=pool.metadata.name,
        app=spec.app,
        folder=folder,
        awaited=() if folder else tuple(file for _, file in _places_of(module, beside)),
        workers=min(wanted, max_workers),
        queues=spec.queues,
        settings=pool.worker_settings() | {"GISILA_DRAIN_TIMEOUT": format_duration(drain)},
        env={variable.name: variable.value or "" for variable in spec.env if not variable.value_from},
        unavailable_env=(*unavailable, *(["envFrom"] if spec.env_from else [])),
    )


def find_module_folder(module: str, beside: Path) -> Path | None:
    return next((folder for folder, file in _places_of(module, beside) if file.is_file()), None)


def _places_of(module: str, beside: Path) -> Iterator[tuple[Path, Path]]:
    """Folders and files: beside the manifest, in the working directory, then above it up to its repository's root."""
    lineage = [beside.resolve(), *beside.resolve().parents]
    root = next((index for index, folder in enumerate(lineage) if (folder / ".git").exists()), 1)
    relative = Path(*module.split("."))
    for base in (lineage[0], Path.cwd(), *lineage[1 : root + 1]):
        for folder in (base, base / "src"):
            yield folder, folder / f"{relative}.py"
            yield folder, folder / relative / "__init__.py"
