import yaml

from testbed.manifests import manifest
from tests.dev.test_dev import READY, send
from tests.support.dev import Dev

APP = """
import os
from gisila import GisilaQueue

app = GisilaQueue.from_env()
app.task("pid", lambda: os.getpid(), process=True)
"""


def test_a_pool_replaces_its_children_as_its_manifest_says(tmp_path):
    (tmp_path / "shop.py").write_text(APP)
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump(manifest("WorkerPool", maxTasksPerChild=2)))
    with Dev(tmp_path) as dev:
        dev.wait_for(READY)
        first, second, third = (send(dev, "pid").get_sync(30) for _ in range(3))
    assert first == second != third
