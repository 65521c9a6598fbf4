"""Lets the operator learn the id of a worker that was killed, so that it can recover that worker's tasks at once.

Kubernetes copies one file of a terminated container into the pod's status. A worker keeps its id there while it has a
lease. At any other time the file is empty, so that Kubernetes reports the end of the log instead.
"""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_MESSAGE = "worker {} was still holding its lease"
log = logging.getLogger("gisila.worker")


def worker_named_in(message: str) -> str | None:
    match = re.fullmatch(_MESSAGE.format("([0-9a-f]{32})"), message)
    return match[1] if match else None


@contextmanager
def naming_worker(path: Path | None) -> Iterator[Callable[[str], None]]:
    """Returns the function to call with each new lease's worker id."""

    def write(text: str) -> None:
        try:
            if path:
                path.write_text(text, encoding="utf-8")
        except OSError as error:
            log.warning("if this process is killed, its tasks will wait out the lease: %s", error)

    try:
        yield lambda worker_id: write(_MESSAGE.format(worker_id))
    finally:
        write("")
