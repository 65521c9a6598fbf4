"""The three Kubernetes resources. These models serve the CRDs, the operator, `gisila validate` and `gisila dev`."""

from gisila.resources.base import API_VERSION, GROUP, VERSION, Metadata, Resource, SpecError
from gisila.resources.pool import PoolResource
from gisila.resources.queue import QueueResource
from gisila.resources.schedule import TRIGGER_ANNOTATION, ScheduleResource

KINDS: dict[str, type[Resource]] = {model.kind: model for model in (QueueResource, PoolResource, ScheduleResource)}

__all__ = [
    "API_VERSION",
    "GROUP",
    "KINDS",
    "TRIGGER_ANNOTATION",
    "VERSION",
    "Metadata",
    "PoolResource",
    "QueueResource",
    "Resource",
    "ScheduleResource",
    "SpecError",
]
