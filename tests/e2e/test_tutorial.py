"""The tutorial's second half. tests/docs/test_tutorial.py runs the first.

This stands in for `pip wheel`, `docker build` and `kind load`: the cluster must have the images already. `make
tutorial-context` runs the page's `pip wheel` and writes its files, and .ci/run builds hello:dev from them.

Every other command runs as it is written, with two differences in the setting. kubectl's default namespace is a fresh
one. And the tests share one release of the chart, so the page's `helm upgrade --install` finds it installed.
"""

from pathlib import Path

from testbed.pods import eventually
from testbed.tools import tool
from tests.docs.tutorial import at_the_cluster_half, shows


def test_from_the_images_to_a_schedule_on_a_cluster(cluster, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.touch(0o600)
    kubeconfig.write_text(cluster.kubectl("config", "view", "--minify", "--flatten"))
    reader = at_the_cluster_half(tmp_path, KUBECONFIG=str(kubeconfig))
    reader.add_program_folder(Path(tool("kubectl")).parent)
    reader.shell(f"kubectl config set-context --current --namespace={cluster.namespace}")

    reader.save_next("Dockerfile")
    reader.next_commands("pip wheel")
    reader.next_commands("docker build -t hello:dev")
    reader.run_next("helm upgrade --install")
    reader.check_next("kubectl apply")

    read_logs, greeting = reader.next_commands("kubectl logs"), reader.next_output()
    eventually(lambda: shows(reader.shell(read_logs), greeting))
    reader.check_next("kubectl exec")

    reader.run_next("kubectl delete")
    eventually(lambda: not cluster.list("deployments") and not cluster.list("statefulsets"))
    assert cluster.list("persistentvolumeclaims")
    assert not reader.remaining
