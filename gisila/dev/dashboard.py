"""Rose for each queue of `gisila dev`."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from gisila.rose.server import CannotListen, serve_rose
from gisila.rose.settings import RoseSettings
from gisila.store import Store


def open_dashboard(stack: ExitStack, store: Store, settings: RoseSettings) -> str:
    """Returns the dashboard's URL. If the port is taken, as by an earlier queue's, any free one will do."""
    with suppress(CannotListen):
        return stack.enter_context(serve_rose(store, settings))
    return stack.enter_context(serve_rose(store, replace(settings, port=0)))
