import shutil
import tomllib

import pytest
import yaml

from testbed.api_server import ApiServer
from testbed.cluster import Cluster, Refused
from testbed.operator_process import CHART, SYSTEM, install_chart
from testbed.tools import ROOT
from testbed.waiting import eventually_sync
from tests.operator.support import ONE_CONTROL_PLANE, add_pool, pod_spec

pytestmark = ONE_CONTROL_PLANE


def rendered(cluster, *values):
    text = cluster.helm("template", "trial", CHART, "--set=crds.install=false", *(f"--set={each}" for each in values))
    return list(filter(None, yaml.safe_load_all(text)))


def operator_may(cluster, verb, resource, group=""):
    resource, _, subresource = resource.partition("/")
    action = {"namespace": "default", "verb": verb, "group": group, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": f"system:serviceaccount:{SYSTEM}:gisila-operator", "resourceAttributes": action}}
    return cluster.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"]["allowed"]


@pytest.mark.parametrize("value", ["replica=3", "image.tags=dev", "timing.pollPeriod=10", "watchNamespaces={Shop}"])
def test_a_mistyped_value_is_refused(cluster, value):
    with pytest.raises(Refused, match="schema"):
        rendered(cluster, value)


def test_the_chart_and_the_package_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_every_option_gives_objects_that_the_server_takes_and_a_restricted_pod(cluster):
    objects = rendered(
        cluster,
        "serviceMonitor.enabled=true,serviceMonitor.labels.release=prometheus",
        "networkPolicy.enabled=true,networkPolicy.metricsFrom[0].namespaceSelector.matchLabels.team=monitoring",
        "nodeSelector.disk=ssd,podLabels.team=platform,tolerations[0].operator=Exists",
        "imagePullSecrets[0].name=ours,beat.imagePullSecrets[0].name=a,beat.imagePullSecrets[1].name=b",
        f"image.digest=sha256:{'0' * 64}",
    )
    by_kind = {each["kind"]: each for each in objects}
    built_in = [each for each in objects if not each["apiVersion"].startswith("monitoring")]
    cluster.apply(*built_in, flags=["--dry-run=server"])

    assert {"PodDisruptionBudget", "NetworkPolicy", "ServiceMonitor", "PodMonitor"} <= by_kind.keys()
    assert by_kind["ServiceMonitor"]["metadata"]["labels"]["release"] == "prometheus"
    assert (
        by_kind["ServiceMonitor"]["spec"]["selector"]["matchLabels"].items()
        <= by_kind["Service"]["metadata"]["labels"].items()
    )
    spec = pod_spec(by_kind["Deployment"])
    cluster.request("POST", cluster.path("pods"), {"metadata": {"name": "operator"}, "spec": spec}, dryRun="All")
    environment = {each["name"]: each["value"] for each in spec["containers"][0]["env"]}
    assert environment["GISILA_IMAGE_PULL_SECRETS"] == "a,b"
    assert environment["GISILA_IMAGE"] == spec["containers"][0]["image"] == f"gisila:0.1.0@sha256:{'0' * 64}"


def test_watching_namespaces_needs_no_cluster_wide_object(cluster):
    objects = rendered(cluster, "watchNamespaces={shop,billing}")
    assert {each["metadata"].get("namespace") for each in objects} == {"shop", "billing", cluster.namespace}


def test_the_operator_cannot_list_secrets_edit_a_spec_delete_a_volume_or_enter_a_pod(cluster):
    assert operator_may(cluster, "patch", "workerpools/status", "gisila.dev")
    denied = [
        ("list", "secrets"),
        ("watch", "secrets"),
        ("patch", "workerpools", "gisila.dev"),
        ("update", "workerpools/scale", "gisila.dev"),
        ("delete", "persistentvolumeclaims"),
        ("create", "pods/exec"),
        ("get", "configmaps"),
    ]
    assert [action for action in denied if operator_may(cluster, *action)] == []


@pytest.mark.parametrize(("role", "may_write"), [("view", False), ("edit", True)])
def test_the_built_in_roles_select_ours(control_plane, role, may_write):
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
    (selector,) = control_plane.cluster.request("GET", f"{path}/{role}")["aggregationRule"]["clusterRoleSelectors"]
    ours = control_plane.cluster.request("GET", f"{path}/gisila-{role}")
    assert selector["matchLabels"].items() <= ours["metadata"]["labels"].items()
    assert ("patch" in ours["rules"][0]["verbs"]) is may_write


def test_an_upgrade_brings_a_new_field_and_resources_outlast_an_uninstall(tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    definition = older / "templates/crds/workerpools.yaml"
    definition.write_text(definition.read_text().replace(" drainTimeout:", " formerTimeout:"))

    with ApiServer(tmp_path) as server:
        release = install_chart(server.cluster, chart=older)
        cluster = Cluster(server.cluster.kubeconfig, "default")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        assert "drainTimeout" not in add_pool(cluster, drainTimeout="5m")["spec"]

        install_chart(server.cluster)
        change = {"spec": {"drainTimeout": "5m"}}
        pool = eventually_sync(
            lambda: "drainTimeout" in (found := cluster.patch("workerpools", "workers", change))["spec"] and found
        )

        release.helm("uninstall", "gisila")
        assert release.list("deployments") == []
        install_chart(server.cluster)
        assert cluster.get("workerpools", "workers") == pool
