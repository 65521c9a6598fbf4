"""A real Redis on loopback."""

import socket
import subprocess

from testbed.tools import tool
from testbed.waiting import eventually_sync


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class RedisServer:
    def __init__(self, folder, *options, program=None):
        self.folder = folder
        self.options = options
        self.program = program or tool("redis-server")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", "", *self.options]
        self.process = subprocess.Popen([*command, "--logfile", "redis.log"], cwd=self.folder)
        eventually_sync(lambda: is_listening(self.port))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
