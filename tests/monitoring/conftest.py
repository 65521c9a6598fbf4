import io
import json
from typing import NamedTuple

import pytest

from gisila.cli import run
from gisila.store import Store
from tests.rose.conftest import rose, serve  # noqa: F401
from tests.support.desk import Desk


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


class Typed(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def desk(app):
    return Desk(app)


@pytest.fixture
def cli(monkeypatch, capsys, redis_url, namespace):
    """Runs a command in this process, with the variables that a beat pod has. `typed` is entered at a terminal."""
    monkeypatch.setenv("GISILA_REDIS_URL", redis_url)
    monkeypatch.setenv("GISILA_NAMESPACE", namespace)
    stores, connect = [], Store.connect

    def remembering(*arguments, **options):
        stores.append(connect(*arguments, **options))
        return stores[-1]

    monkeypatch.setattr(Store, "connect", remembering)

    def cli(*arguments, typed=None):
        monkeypatch.setattr("sys.stdin", io.StringIO() if typed is None else Typed(typed))
        capsys.readouterr()
        return Outcome(run(list(map(str, arguments))), *capsys.readouterr())

    def for_json(*arguments):
        outcome = cli(*arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    cli.json = for_json
    yield cli
    for store in stores:
        store.close_sync()
