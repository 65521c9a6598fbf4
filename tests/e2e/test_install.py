"""The product as users get it: installed outside the checkout, without the operator extra. No cluster is needed."""

import shutil
import subprocess
import sys

import pytest
import requests

from testbed.tools import ROOT
from tests.support.dev import Dev

pytestmark = pytest.mark.timeout(600)


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def built_wheel(folder):
    """By way of the source distribution, so that a file missing from either shows."""
    run(sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT)
    (wheel,) = (folder / "dist").glob("*.whl")
    return wheel


def git_url(folder):
    """The last commit, whatever the working tree holds."""
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_gisila_validates_and_runs_the_example(tmp_path, source):
    shop = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop")
    programs = tmp_path / "venv/bin"
    run(sys.executable, "-m", "venv", programs.parent)
    run(programs / "python", "-m", "pip", "install", "--constraint", ROOT / "constraints.txt", source(tmp_path))

    assert run(programs / "python", "-c", "import gisila; print(gisila.__file__)", cwd=shop).startswith(str(tmp_path))
    assert run(programs / "gisila", "validate", shop).endswith("5 resources, 0 errors, 0 warnings\n")
    with Dev("shop", program=[programs / "gisila"], cwd=tmp_path) as dev:
        dev.wait_for(r'success +health.ping\[\w+\] +"pong"')
        rose = dev.wait_for(r"the dashboard is at (\S+)")[1]
        for path in ("schedules", "static/vendor/uplot/uPlot.iife.min.js", "static/vendor/uplot/LICENSE"):
            assert requests.get(rose + path, timeout=30).ok
        dev.interrupt()
        assert dev.finish() == 0
