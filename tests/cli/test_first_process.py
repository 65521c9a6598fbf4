"""In a container the command is process 1, for which the kernel drops a signal that has no handler."""

import subprocess
import sys

from testbed.command import clean_environment

AS_PROCESS_1 = """
import os, signal
from gisila.cli import main
os.getpid = lambda: 1
signal.signal(signal.SIGTERM, signal.SIG_IGN)
main()
"""


def test_a_pod_that_is_deleted_while_its_app_is_being_imported_leaves_at_once(tmp_path):
    (tmp_path / "slow.py").write_text("import signal\nsignal.raise_signal(signal.SIGTERM)\n")
    command = [sys.executable, "-c", AS_PROCESS_1, "worker", "slow:app"]
    assert subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True).returncode == 143
