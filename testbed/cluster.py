"""Talks to the cluster that a kubeconfig names: through kubectl and helm as a user would, and by HTTP to poll."""

import json
import os
import subprocess
import uuid

import requests
import yaml
from kubernetes import client, config

from testbed.tools import tool
from testbed.waiting import eventually_sync

GROUPS = {
    "gisilaqueues": "/apis/gisila.dev/v1alpha1",
    "workerpools": "/apis/gisila.dev/v1alpha1",
    "beatschedules": "/apis/gisila.dev/v1alpha1",
    "deployments": "/apis/apps/v1",
    "replicasets": "/apis/apps/v1",
    "statefulsets": "/apis/apps/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "customresourcedefinitions": "/apis/apiextensions.k8s.io/v1",
}


class Refused(AssertionError):
    """kubectl, helm or the API server said no. The message is theirs."""


class Cluster:
    """With `namespace`, every call is made in that namespace. `kind` is a lower-case plural, such as `pods`."""

    def __init__(self, kubeconfig, namespace=None):
        self.kubeconfig = str(kubeconfig)
        self.namespace = namespace
        self.settings = client.Configuration()
        config.load_kube_config(self.kubeconfig, client_configuration=self.settings)

    def new_namespace(self, prefix="test"):
        """The same cluster, in a fresh namespace that enforces Pod Security `restricted`."""
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        return Cluster(self.kubeconfig, name)

    def kubectl(self, *arguments, stdin=None):
        return self._run("kubectl", arguments, stdin)

    def helm(self, *arguments):
        return self._run("helm", arguments, None)

    def apply(self, *manifests, flags=()):
        """`kubectl apply` of dicts or YAML text."""
        texts = [text if isinstance(text, str) else yaml.safe_dump(text) for text in manifests]
        return self.kubectl("apply", *flags, "-f", "-", stdin="\n---\n".join(texts))

    def create(self, kind, body):
        return self.request("POST", self.path(kind), body)

    def get(self, kind, name):
        """The object, or None."""
        return self.request("GET", self.path(kind, name))

    def list(self, kind, labels=None):
        return self.request("GET", self.path(kind), labelSelector=labels)["items"]

    def patch(self, kind, name, changes):
        """A merge patch. `name` may end in a subresource, as in `shop/status`."""
        return self.request("PATCH", self.path(kind, name), changes)

    def delete(self, kind, name, **options):
        self.request("DELETE", self.path(kind, name), **options)

    def events(self, name, reason=None):
        about = [each for each in self.list("events") if each["involvedObject"]["name"] == name]
        return [each for each in about if reason in (None, each["reason"])]

    def condition(self, kind, name, type_="Ready"):
        """That condition of the object's current generation, or {}."""
        found = self.get(kind, name) or {}
        status = found.get("status", {})
        if status.get("observedGeneration") != found.get("metadata", {}).get("generation"):
            return {}
        return next((each for each in status.get("conditions", []) if each["type"] == type_), {})

    def wait_for(self, kind, name, type_="Ready", timeout=30, **expected):
        """Waits until the condition has the `expected` fields, by default status="True", and returns it."""
        wanted = (expected or {"status": "True"}).items()
        try:
            return eventually_sync(
                lambda: wanted <= (found := self.condition(kind, name, type_)).items() and found, timeout, 0.05
            )
        except AssertionError:
            status = (self.get(kind, name) or {}).get("status")
            raise AssertionError(f"{kind}/{name} never had {type_} {dict(wanted)}: {json.dumps(status)}") from None

    def path(self, kind, name=None):
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{GROUPS.get(kind, '/api/v1')}{scope}/{kind}" + (f"/{name}" if name else "")

    def request(self, method, path, body=None, **query):
        settings = self.settings
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        headers |= {each["key"]: each["value"] for each in settings.auth_settings().values()}
        reply = requests.request(
            method,
            settings.host + path,
            json=body,
            params=query,
            headers=headers,
            verify=settings.ssl_ca_cert,
            cert=(settings.cert_file, settings.key_file) if settings.cert_file else None,
            timeout=60,
        )
        if reply.status_code == 404 and method in ("GET", "DELETE"):
            return None
        if not reply.ok:
            raise Refused(reply.text)
        return reply.json()

    def _run(self, program, arguments, stdin):
        scope = ["--namespace", self.namespace] if self.namespace else []
        done = subprocess.run(
            [tool(program), *scope, *map(str, arguments)],
            input=stdin,
            env=os.environ | {"KUBECONFIG": self.kubeconfig},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise Refused(done.stderr + done.stdout)
        return done.stdout
