from contextlib import ExitStack

import pytest

from gisila.rose.server import serve_rose
from gisila.rose.settings import RoseSettings
from tests.rose.support import Visitor
from tests.support.desk import Desk


@pytest.fixture
def desk(app):
    return Desk(app)


@pytest.fixture
def serve(desk):
    with ExitStack() as stack:

        def serve(store=desk.store, **settings):
            return Visitor(stack.enter_context(serve_rose(store, RoseSettings(port=0, **settings))))

        yield serve


@pytest.fixture
def rose(serve):
    return serve()
