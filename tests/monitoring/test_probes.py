import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from gisila.monitoring.probes import serve_probes
from testbed.redis_server import free_port

CHECKS = {"live": lambda: None, "ready": lambda: None}


def status_at(host, port):
    with closing(HTTPConnection(host, port, timeout=30)) as connection:
        connection.request("GET", "/livez")
        with connection.getresponse() as response:
            return response.status


def loopback_addresses():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "::1"]


@pytest.mark.parametrize("host", loopback_addresses())
def test_probes_answer_on_each_ip_version_that_the_machine_has(host):
    port = free_port()
    with serve_probes(port, **CHECKS):
        assert status_at(host, port) == 200


def test_probes_start_without_ipv6_or_dns_and_free_their_port(monkeypatch):
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: False)
    monkeypatch.setattr(socket, "getfqdn", lambda *_: pytest.fail("the machine's name was looked up"))
    port = free_port()
    for _ in range(2):
        with serve_probes(port, **CHECKS):
            assert status_at("127.0.0.1", port) == 200
