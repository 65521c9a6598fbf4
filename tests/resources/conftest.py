import pytest
import requests

from testbed.tools import ROOT


@pytest.fixture(scope="session")
def with_crds(api_server):
    api_server.cluster.kubectl("apply", "-f", ROOT / "crds")
    api_server.cluster.kubectl("wait", "--for=condition=Established", "--timeout=60s", "-f", ROOT / "crds")
    return api_server.cluster


@pytest.fixture
def cluster(with_crds, monkeypatch):
    with requests.Session() as session:  # these tests make a thousand requests, and a TLS handshake costs more than one
        monkeypatch.setattr(requests, "request", session.request)
        yield with_crds.new_namespace()
