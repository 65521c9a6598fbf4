import pytest

from testbed.cluster import Refused
from testbed.manifests import manifest
from testbed.waiting import eventually_sync
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_pool,
    pod_spec,
    report_pods,
    wait_for_object,
    wait_for_polls,
    wait_for_status,
    writes_in,
)

pytestmark = [ONE_CONTROL_PLANE, pytest.mark.usefixtures("operator", "queue")]


def environment(deployment):
    return {each["name"]: each.get("value") for each in pod_spec(deployment)["containers"][0]["env"]}


def test_a_pool_becomes_a_deployment_that_kubectl_scale_resizes(cluster):
    add_pool(cluster, replicas=2, queues=["mail", "default"], concurrency=4, drainTimeout="10m")
    deployment = wait_for_object(cluster, "deployments", "workers")
    assert pod_spec(deployment)["containers"][0]["command"] == ["gisila", "worker", "shop:app"]
    assert environment(deployment).items() >= {"GISILA_QUEUES": "mail,default", "GISILA_CONCURRENCY": "4"}.items()
    assert pod_spec(deployment)["terminationGracePeriodSeconds"] == 615
    report_pods(cluster, "workers")
    cluster.wait_for("workerpools", "workers", status="True", message="2 of 2 worker pods are ready")

    cluster.kubectl("scale", "gwp", "workers", "--replicas=5")

    resized = wait_for_object(cluster, "deployments", "workers", lambda found: found["spec"]["replicas"] == 5)
    assert resized["spec"]["template"] == deployment["spec"]["template"]
    cluster.wait_for("workerpools", "workers", status="False", message="2 of 5 worker pods are ready")
    scale = cluster.get("workerpools", "workers/scale")["status"]
    assert scale["replicas"] == 2
    assert dict(pair.split("=") for pair in scale["selector"].split(",")) == resized["spec"]["selector"]["matchLabels"]


def test_a_pod_template_passes_through_whole(cluster):
    given = {
        "serviceAccountName": "reports",
        "imagePullSecrets": [{"name": "private"}],
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "batch", "operator": "Exists"}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "priorityClassName": "low",
    }
    mounts = [{"name": "scratch", "mountPath": "/scratch"}]
    containers = [{"name": "proxy", "image": "proxy:1"}, {"name": "worker", "volumeMounts": mounts}]
    template = {"metadata": {"labels": {"team": "shop"}}, "spec": given | {"containers": containers}}
    tracked = {"labels": {"app.kubernetes.io/instance": "argo-app"}}
    env = [{"name": "REGION", "value": "eu"}, {"name": "GISILA_LOG_FORMAT", "value": "text"}]
    add_pool(cluster, metadata=tracked, template=template, env=env, envFrom=[{"secretRef": {"name": "database"}}])

    deployment = wait_for_object(cluster, "deployments", "workers")

    assert {key: pod_spec(deployment)[key] for key in given} == given
    worker, proxy = pod_spec(deployment)["containers"]
    assert (worker["image"], worker["volumeMounts"], proxy["image"]) == ("shop:dev", mounts, "proxy:1")
    assert worker["envFrom"] == [{"secretRef": {"name": "database"}}]
    assert environment(deployment).items() >= {"REGION": "eu", "GISILA_LOG_FORMAT": "text"}.items()
    assert deployment["spec"]["template"]["metadata"]["labels"]["team"] == "shop"
    assert "app.kubernetes.io/instance" not in deployment["metadata"]["labels"]


def test_someone_elses_deployment_is_left_alone(control_plane, cluster):
    cluster.kubectl("create", "deployment", "workers", "--image=theirs")
    theirs = cluster.get("deployments", "workers")

    add_pool(cluster)
    add_pool(cluster, "fine")

    message = cluster.wait_for("workerpools", "workers", "Stalled", status="True", reason="NameTaken")["message"]
    assert "Deployment workers is not this resource's" in message
    wait_for_object(cluster, "deployments", "fine")
    assert cluster.get("deployments", "workers") == theirs
    assert "patch deployments/workers" not in writes_in(control_plane, cluster)

    cluster.delete("deployments", "workers")
    assert pod_spec(wait_for_object(cluster, "deployments", "workers"))["containers"][0]["image"] == "shop:dev"


def test_a_pool_cannot_take_the_name_of_a_queues_beat(cluster):
    beat = wait_for_object(cluster, "deployments", "shop-beat")
    add_pool(cluster, "shop-beat")
    cluster.wait_for("workerpools", "shop-beat", reason="NameTaken")
    assert cluster.get("deployments", "shop-beat") == beat


@pytest.mark.parametrize(
    "edit",
    [
        "set image deployment/workers worker=other",
        "set env deployment/workers ADDED=1 GISILA_CONCURRENCY=99",
        "scale deployment/workers --replicas=7",
        "rollout pause deployment/workers",
        'patch deployment/workers -p {"spec":{"template":{"spec":{"containers":[{"name":"x","image":"x"}]}}}}',
        "label deployment/workers app.kubernetes.io/managed-by-",
        "delete deployment/workers",
    ],
)
def test_a_deployment_that_was_changed_by_hand_is_repaired(cluster, edit):
    def essence(deployment):
        return deployment["spec"], deployment["metadata"]["labels"]

    add_pool(cluster)
    before = wait_for_object(cluster, "deployments", "workers")

    cluster.kubectl(*edit.split())

    after = wait_for_object(cluster, "deployments", "workers", lambda found: essence(found) == essence(before))
    assert after["metadata"]["resourceVersion"] != before["metadata"]["resourceVersion"]


def test_a_rollout_restart_is_not_undone(cluster):
    add_pool(cluster)
    wait_for_object(cluster, "deployments", "workers")
    cluster.kubectl("rollout", "restart", "deployment/workers")

    cluster.kubectl("scale", "gwp", "workers", "--replicas=3")

    deployment = wait_for_object(cluster, "deployments", "workers", lambda found: found["spec"]["replicas"] == 3)
    assert "kubectl.kubernetes.io/restartedAt" in deployment["spec"]["template"]["metadata"]["annotations"]


def test_an_orphaned_deployment_is_adopted_without_a_rollout(cluster):
    add_pool(cluster)
    before = wait_for_object(cluster, "deployments", "workers")
    cluster.delete("workerpools", "workers")
    cluster.patch("deployments", "workers", {"metadata": {"ownerReferences": None}})

    uid = add_pool(cluster)["metadata"]["uid"]

    after = wait_for_object(cluster, "deployments", "workers", lambda found: "ownerReferences" in found["metadata"])
    assert after["metadata"]["ownerReferences"][0]["uid"] == uid
    assert after["metadata"]["generation"] == before["metadata"]["generation"]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"spec": {"nodeSelectr": {"disk": "ssd"}}}, "nodeSelectr"),
        ({"spec": {"containers": [{"name": "no-image"}]}}, "image: Required value"),
        ({"spec": {"containers": "worker"}}, "containers"),
        ({"spec": {"containers": [{"name": ["x"]}]}}, "name"),
        ({"spec": "none"}, "spec"),
        ({"metadata": {"labels": {"a": "not a label"}}}, "not a label"),
    ],
)
def test_a_template_that_the_api_rejects_stalls_that_pool_alone(cluster, template, words):
    add_pool(cluster, template=template)
    add_pool(cluster, "fine")

    assert words in cluster.wait_for("workerpools", "workers", "Stalled", status="True", reason="Rejected")["message"]
    wait_for_object(cluster, "deployments", "fine")

    cluster.patch("workerpools", "workers", {"spec": {"template": None}})
    cluster.wait_for("workerpools", "workers", "Stalled", status="False")


def test_the_longest_name_works_and_a_longer_one_is_refused_at_apply(cluster):
    add_pool(cluster, "p" * 63)
    wait_for_object(cluster, "deployments", "p" * 63)
    with pytest.raises(Refused, match="at most 63 characters"):
        add_pool(cluster, "p" * 253)


def test_a_pool_stays_ready_during_a_rollout_and_events_mark_only_transitions(cluster, raw_redis):
    add_pool(cluster, replicas=2)
    report_pods(cluster, "workers")
    since = cluster.wait_for("workerpools", "workers")["lastTransitionTime"]

    cluster.patch("workerpools", "workers", {"spec": {"image": "shop:next"}})
    cluster.wait_for("workerpools", "workers", "Reconciling", status="True", reason="Updating")
    report_pods(cluster, "workers", replicas=3, updatedReplicas=1)
    wait_for_status(cluster, "workerpools", "workers", lambda status: status["updatedReplicas"] == 1)
    report_pods(cluster, "workers")
    cluster.wait_for("workerpools", "workers", "Reconciling", status="False")

    assert cluster.condition("workerpools", "workers")["lastTransitionTime"] == since
    wait_for_polls(raw_redis)
    eventually_sync(lambda: len(cluster.events("workers", "Running")) == 2)
    assert len(cluster.events("workers", "Updating")) == 1


def test_a_second_apply_writes_nothing(control_plane, cluster, raw_redis):
    manifests = [manifest("WorkerPool", "workers", resources={"requests": {"cpu": 0.5}}), manifest("BeatSchedule")]
    cluster.apply(*manifests)
    cluster.wait_for("beatschedules", "shop", reason="NoWorkerYet")
    report_pods(cluster, "workers")
    cluster.wait_for("workerpools", "workers")
    wait_for_polls(raw_redis)
    before = writes_in(control_plane, cluster)
    assert "patch deployments/workers" in before

    cluster.apply(*manifests)
    cluster.apply(*manifests, flags=["--server-side"])
    wait_for_polls(raw_redis)

    assert writes_in(control_plane, cluster) == before
