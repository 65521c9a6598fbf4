import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess
from tests.worker.lease_support import record_of


@pytest.fixture
def start_worker(tmp_path, app):
    """Starts `gisila worker` on lease_app.py, with a lease of one second."""
    shutil.copy(Path(__file__).with_name("lease_app.py"), tmp_path)
    with ExitStack() as stack:

        def start(*flags, lease="1s", waits=True):
            flags = ("--lease", lease, *flags)
            worker = stack.enter_context(
                WorkerProcess(tmp_path, "lease_app:app", app.store.endpoint.url, app.store.namespace, *flags)
            )
            if waits:
                eventually_sync(lambda: record_of(app, worker), timeout=60)
            return worker

        yield start
