import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testbed.command import clean_environment
from testbed.redis_server import free_port, is_listening
from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess

SERVERS = {
    "flask": "gunicorn web_app:wsgi --preload --workers 2 --threads 4 --bind 127.0.0.1:{port}",
    "fastapi": "uvicorn web_app:asgi --no-access-log --port {port}",
}


@pytest.mark.parametrize("framework", SERVERS)
def test_each_request_gets_its_own_result(framework, tmp_path, redis_url, namespace):
    shutil.copy(Path(__file__).with_name("web_app.py"), tmp_path)
    port = free_port()
    command = [sys.executable, "-W", "always::ResourceWarning", "-m", *SERVERS[framework].format(port=port).split()]
    environment = clean_environment(
        GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=namespace, CONNECT_BEFORE_FORK="1", HOME=str(tmp_path)
    )

    def ask(number):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{'async' if number % 2 else 'sync'}/{number}") as reply:
            return int(reply.read())

    with (
        WorkerProcess(tmp_path, "web_app:app", redis_url, namespace),
        subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(8) as clients,
    ):
        try:
            eventually_sync(lambda: is_listening(port), timeout=60)
            assert list(clients.map(ask, range(120))) == list(range(1, 121))
        finally:
            server.terminate()
        log = server.communicate()[1]
    assert "Traceback" not in log
    assert "unclosed Connection" not in log
