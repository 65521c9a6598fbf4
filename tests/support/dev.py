"""A running `gisila dev`, and what it has printed."""

import re
import signal
import subprocess
import threading

from testbed.command import GISILA, clean_environment
from testbed.waiting import eventually_sync


class Dev:
    def __init__(self, *arguments, program=GISILA, cwd=None, stdin="", **variables):
        self.lines = []
        self.process = subprocess.Popen(
            [*program, "dev", *map(str, arguments)],
            cwd=cwd,
            env=clean_environment(**{"GISILA_STORE_PORT": "0", "GISILA_ROSE_PORT": "0", **variables}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        with self.process.stdin:
            self.process.stdin.write(stdin)
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    @property
    def output(self):
        return "".join(self.lines)

    def wait_for(self, pattern, count=1):
        """Waits until the pattern has been printed `count` times, and returns that match."""

        def matches():
            is_running = self._reader.is_alive()
            found = list(re.finditer(pattern, self.output))
            assert is_running or found[count - 1 :]
            return found[count - 1 :]

        try:
            return eventually_sync(matches, timeout=60)[0]
        except AssertionError:
            raise AssertionError(f"{pattern!r} was not printed {count} times:\n{self.output}") from None

    def connection(self):
        """The URL and the namespace that it tells producers to use."""
        return self.wait_for(r"export GISILA_REDIS_URL=(\S+) GISILA_NAMESPACE=(\S+)").groups()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)

    def finish(self):
        """Waits for the end, and returns the exit status."""
        status = self.process.wait(60)
        self._reader.join()
        return status

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.append(line)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()  # its workers notice and follow
        self.finish()
