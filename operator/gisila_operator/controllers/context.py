"""What every reconciler works with. One lives as long as one term of leadership."""

from dataclasses import dataclass

from gisila_operator.autoscale.watcher import DemandWatcher
from gisila_operator.kinds import COMPONENT_LABEL, DEPLOYMENT, POD, Object, Ref, is_leaving
from gisila_operator.manifests.common import Component
from gisila_operator.manifests.pods import image_in
from gisila_operator.runtime.apply import Children
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import Kube
from gisila_operator.runtime.connections import Links
from gisila_operator.runtime.lease import Lease
from gisila_operator.runtime.reporter import Reporter
from gisila_operator.settings import OperatorConfig, OwnImage


@dataclass(frozen=True)
class Context:
    settings: OperatorConfig
    lease: Lease  # `kube` checks it by itself; call `lease.check()` before a write to Redis
    kube: Kube
    cache: Cache
    children: Children
    reporter: Reporter
    links: Links
    demand: DemandWatcher

    def find(self, ref: Ref) -> Object | None:
        """The resource, unless it is gone or being deleted. What a deletion removes must not be made again."""
        body = self.cache.get(ref)
        return None if body is None or is_leaving(body) else body

    def image_for(self, queue: Ref, component: Component) -> OwnImage:
        """The operator's own, once it has read the queue's Redis. Until then, that image may not know the format."""
        deployment = self.cache.children(queue, DEPLOYMENT).get(component.name)
        if self.links.get(queue) or not deployment:
            return self.settings.image
        return image_in(deployment, component.role, self.settings.image)

    def pods_of(self, owner: Ref, role: str) -> list[Object]:
        pods = self.cache.children(owner, POD).values()
        return [pod for pod in pods if pod["metadata"]["labels"].get(COMPONENT_LABEL) == role]
