"""`gisila worker` as a child of `gisila dev`: `python -m gisila.cli.dev_worker MODULE:APP PARENT_PID`."""

import os
import sys
import threading
import time

from gisila.app import GisilaQueue
from gisila.cli import run
from gisila.cli.loading import load
from gisila.cli.output import CommandError, print_error
from gisila.logs import configure_logging
from gisila.store.connection.endpoint import parse_url


def main(target: str, parent: int) -> int:
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()
    configure_logging("json", os.environ["GISILA_LOG_LEVEL"])
    try:
        _check_store(target)
    except CommandError as error:
        print_error(str(error))
        return 1
    return run(["worker", target])


def _end_with(parent: int) -> None:
    """A parent that was killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _check_store(target: str) -> None:
    """An app that names its own Redis would take tasks from there, and that may be the one in production."""
    store = load(target, GisilaQueue).store
    given = parse_url(os.environ["GISILA_REDIS_URL"]), os.environ["GISILA_NAMESPACE"]
    if (store.endpoint, store.namespace) != given:
        raise CommandError(
            f"{target} uses the namespace {store.namespace} on {store.endpoint}, not the queue in the manifests: "
            "create it with GisilaQueue.from_env()"
        )


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2])))
