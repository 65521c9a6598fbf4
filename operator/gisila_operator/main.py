"""What `gisila operator` runs: kopf with the handlers of handlers.py, and with Gisila's flags and log formats."""

import asyncio
import logging
from typing import Any, cast

import kopf

from gisila_operator import handlers  # noqa: F401  # importing them registers them with kopf
from gisila_operator.config import OperatorConfig
from gisila_operator.replica import Replica
from gisila_operator.runtime.logs import name_the_object


async def run(config: OperatorConfig) -> None:
    """Until SIGTERM or SIGINT."""
    root = logging.getLogger()
    for handler in root.handlers:
        handler.addFilter(name_the_object)
    if root.level > logging.DEBUG:
        logging.getLogger("kopf").setLevel(logging.WARNING)  # it logs a line for every event
    asyncio.get_running_loop().set_exception_handler(report_loop_error)
    replica = await Replica.open(config)  # before kopf starts, which would answer a mistake with a traceback
    await kopf.operator(
        memo=kopf.Memo(replica=replica),
        identity=cast(Any, "gisila"),  # or kopf asks for the name of a user who may have none
        clusterwide=not config.watch_namespaces,
        namespaces=config.watch_namespaces,
    )


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """kopf may leave a watch open as it stops. The loop then closes its nested generators at once, which can fail."""
    if getattr(context.get("asyncgen"), "__name__", "") != "infinite_watch":
        loop.default_exception_handler(context)
