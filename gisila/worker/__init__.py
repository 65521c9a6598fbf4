"""Runs tasks.

`fetcher.py` claims a task, `admission.py` checks that it may start, and `executors/` runs its handler. If the run
fails, `retry.py` decides what follows. `completer.py` records how the run ended, for the fetcher's next round trip.
"""

from gisila.worker.settings import WorkerOptions
from gisila.worker.worker import Worker

__all__ = ["Worker", "WorkerOptions"]
