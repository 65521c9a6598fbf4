"""Samples the queues from a thread, so that plots show a backlog growing while no worker runs. It tidies too."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gisila.errors import StoreError
from gisila.store import Store
from gisila.store.history.samples import RESOLUTIONS, take_samples
from gisila.store.tidy import tidy


@contextmanager
def sampling(store: Store) -> Iterator[None]:
    own, stop = store.sibling(timeout=1), threading.Event()

    def sample() -> None:
        while not stop.wait(RESOLUTIONS[0].step / 1000):
            with suppress(StoreError):
                own.run_sync(tidy())
                own.run_sync(take_samples())
        own.close_sync()

    thread = threading.Thread(target=sample, name="gisila-sampler", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(0.5)
