"""Runs tasks. `worker.py` names the steps; each has its own file."""

from gisila.worker.settings import WorkerOptions
from gisila.worker.worker import Worker

__all__ = ["Worker", "WorkerOptions"]
