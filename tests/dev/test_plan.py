import pytest
import yaml

from gisila.dev.plan import find_module_folder, make_plan
from gisila.validation.manifests import load_manifests
from testbed.manifests import manifest


@pytest.mark.parametrize(
    ("spec", "workers"),
    [
        ({}, 1),
        ({"replicas": 0}, 0),
        ({"replicas": 50}, 3),
        ({"replicas": 50, "autoscale": {"maxReplicas": 9}}, 1),
        ({"autoscale": {"minReplicas": 2, "maxReplicas": 9}}, 2),
    ],
)
def test_a_pool_gets_as_many_workers_as_a_laptop_needs(tmp_path, spec, workers):
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(manifest("WorkerPool", "pool", **spec)))
    plans = make_plan(load_manifests([tmp_path]), max_workers=3)
    assert plans["default", "shop"].pools["pool"].workers == workers


@pytest.mark.parametrize(
    ("module", "file", "folder"),
    [
        ("shop", "repo/deploy/prod/shop.py", "repo/deploy/prod"),
        ("shop", "here/shop.py", "here"),
        ("shop.tasks", "repo/shop/tasks.py", "repo"),
        ("shop", "repo/src/shop/__init__.py", "repo/src"),
        ("shop", "shop.py", None),
        ("deploy", "repo/deploy/notes.txt", None),
    ],
)
def test_the_app_is_found_near_the_manifests_but_not_outside_their_repository(
    tmp_path, monkeypatch, module, file, folder
):
    for made in ("repo/.git", "repo/deploy/prod", "here"):
        (tmp_path / made).mkdir(parents=True)
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).touch()
    monkeypatch.chdir(tmp_path / "here")
    assert find_module_folder(module, tmp_path / "repo/deploy/prod") == (folder and tmp_path / folder)
