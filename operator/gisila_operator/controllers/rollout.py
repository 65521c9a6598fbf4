"""Says in words how a Deployment or StatefulSet and its pods are doing. No I/O."""

from collections.abc import Iterable

import msgspec

from gisila_operator.kinds import Object, is_terminating
from gisila_operator.manifests.common import TEMPLATE_ANNOTATION
from gisila_operator.runtime.conditions import Readiness, ready, stalled, updating, waiting, worst

_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_FIRST_SIGNAL_CODE = 128


def judge_rollout(workload: Object, pods: Iterable[Object], role: str, needed: int | None = None) -> Readiness:
    """`needed` is how many ready pods make it Ready; by default, all. Old pods count, so a rollout keeps it Ready."""
    status, desired = workload.get("status", {}), workload["spec"]["replicas"]
    available, updated = status.get("readyReplicas", 0), status.get("updatedReplicas", 0)
    enough = available >= (desired if needed is None else needed)
    counts = _counts(available, desired, role)
    if is_rolled_out(workload):
        return ready("Running", counts) if desired else ready("ScaledToZero", f"No {role} pods are wanted")

    # An old pod's fault is most likely what the new template mends.
    template = template_of(workload["spec"]["template"])
    faults = [fault for pod in pods if template_of(pod) == template and (fault := _pod_fault(pod))]
    if status.get("observedGeneration") == workload["metadata"]["generation"]:
        faults += _workload_faults(status)
    if faults:
        fault = worst(faults)
        return fault._replace(is_ready=enough and not fault.is_stalled)
    if not enough:
        return waiting("PodsNotReady", counts)
    return updating("Updating", f"{counts}, and {updated} run the latest template")


def is_rolled_out(workload: Object) -> bool:
    """Pods that are draining do not count: Kubernetes leaves them out of these figures."""
    status = workload.get("status", {})
    counts = {status.get(field, 0) for field in ("replicas", "readyReplicas", "updatedReplicas")}
    is_seen = status.get("observedGeneration") == workload["metadata"]["generation"]
    return is_seen and counts == {workload["spec"]["replicas"]}


def template_of(pod: Object) -> str | None:
    annotations: dict[str, str] = pod["metadata"].get("annotations", {})
    return annotations.get(TEMPLATE_ANNOTATION)


def _counts(available: int, desired: int, role: str) -> str:
    if available <= desired:
        return f"{available} of {desired} {role} pods are ready"
    return f"{available} {role} {'pod is' if available == 1 else 'pods are'} ready ({desired} wanted)"


def _workload_faults(status: Object) -> Iterable[Readiness]:
    conditions = {(each["type"], each["status"]): each.get("message", "") for each in status.get("conditions", [])}
    if message := conditions.get(("ReplicaFailure", "True")):
        yield stalled("PodRejected", message)
    if message := conditions.get(("Progressing", "False")):
        yield stalled("RolloutTimedOut", message)


def _pod_fault(pod: Object) -> Readiness | None:
    status = pod.get("status", {})
    if is_terminating(pod) or status.get("phase") in ("Failed", "Succeeded"):  # already replaced
        return None
    for each in status.get("conditions", []):
        if each["type"] == "PodScheduled" and each["status"] == "False":
            return waiting("Unschedulable", f"No node takes pod {pod['metadata']['name']}: {each.get('message', '')}")
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    return next(filter(None, map(_container_fault, containers)), None)


def _container_fault(container: Object) -> Readiness | None:
    if container.get("ready") or container.get("started"):
        return None
    name, state = container["name"], container.get("state", {})
    wait = state.get("waiting", {})
    if wait.get("reason") in _IMAGE_FAULTS:
        return stalled("ImagePullFailed", f"Cannot pull the image {container['image']}: {wait.get('message', '')}")
    if wait.get("reason") in ("CreateContainerConfigError", "CreateContainerError"):
        return waiting("ContainerNotCreated", f"Container {name} cannot start: {wait.get('message', '')}")
    ending = state.get("terminated") or container.get("lastState", {}).get("terminated")
    if not ending:
        return None
    if wait.get("reason") == "CrashLoopBackOff" or container.get("restartCount", 0) > 1:
        return stalled("CrashLoop", f"Container {name} keeps stopping: {_cause(ending)}")
    return waiting("Crashed", f"Container {name} stopped: {_cause(ending)}")


def _cause(ending: Object) -> str:
    code = ending.get("exitCode", 0)
    if ending.get("reason") == "OOMKilled":
        return "it ran out of memory (OOMKilled)"
    if code > _FIRST_SIGNAL_CODE:  # its last log line has nothing to do with that
        return f"it was ended by signal {code - _FIRST_SIGNAL_CODE}"
    words = _last_words(ending.get("message", ""))
    return f"{words} (exit code {code})" if words else f"exit code {code}"


def _last_words(log: str) -> str:
    line = log.strip().rpartition("\n")[2]
    try:
        record = msgspec.json.decode(line, type=dict[str, object])
    except msgspec.DecodeError:
        return line
    return str(record.get("exception") or record.get("message") or line).strip().rpartition("\n")[2]
