"""`gisila operator`."""

import asyncio
import logging
from datetime import timedelta
from typing import Annotated, Literal

import typer

from gisila.cli.options import HttpPort, LogFormat, LogLevel, duration_option
from gisila.cli.output import CommandError
from gisila.logs import configure_logging


def command(
    image: Annotated[str, typer.Option(help="The image that beat pods run: the operator's own.")],
    image_pull_policy: Annotated[
        Literal["Always", "IfNotPresent", "Never"] | None, typer.Option(help="For that image.")
    ] = None,
    image_pull_secrets: Annotated[
        str, typer.Option(metavar="A,B", help="Secrets for pulling it, by their names in each queue's namespace.")
    ] = "",
    watch_namespaces: Annotated[
        str, typer.Option(metavar="A,B", help="The Kubernetes namespaces to look after.", show_default="all")
    ] = "",
    lease_namespace: Annotated[str, typer.Option(help="Where the replicas' Lease is.")] = "gisila-system",
    lease_name: Annotated[str, typer.Option(help="The name of that Lease.")] = "gisila-operator",
    lease_duration: Annotated[
        timedelta, duration_option("How long a standby waits for a silent leader.", "15s")
    ] = timedelta(seconds=15),
    watch_timeout: Annotated[
        timedelta, duration_option("The longest that a dead watch can hide a change.", "30s")
    ] = timedelta(seconds=30),
    poll_period: Annotated[
        timedelta, duration_option("How often each queue's Secrets and Redis health are read.", "15s")
    ] = timedelta(seconds=15),
    resync_period: Annotated[
        timedelta, duration_option("How often everything is listed and compared again.", "2m")
    ] = timedelta(minutes=2),
    http_port: HttpPort = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Reconcile the three resources, in the cluster that this pod runs in or that KUBECONFIG names."""
    try:
        from gisila_operator import kube, main
        from gisila_operator.settings import OwnImage, Settings
    except ModuleNotFoundError as error:
        raise CommandError(f"the operator needs {error.name}: install gisila[operator]") from None

    if min(lease_duration, watch_timeout) < timedelta(seconds=2) or not (poll_period and resync_period):
        raise CommandError("--lease-duration and --watch-timeout must be at least 2s, and the periods above zero")
    settings = Settings(
        image=OwnImage(name=image, pull_policy=image_pull_policy, pull_secrets=_names(image_pull_secrets)),
        watch_namespaces=_names(watch_namespaces),
        lease_namespace=lease_namespace,
        lease_name=lease_name,
        lease_duration=lease_duration.total_seconds(),
        watch_timeout=watch_timeout.total_seconds(),
        poll_period=poll_period.total_seconds(),
        resync_period=resync_period.total_seconds(),
        http_port=http_port,
    )
    configure_logging(log_format, log_level)
    if log_level != "debug":
        logging.getLogger("kopf").setLevel(logging.WARNING)  # it logs a line for every event
    try:
        asyncio.run(main.run(settings))
    except kube.ConfigError as error:
        raise CommandError(f"no cluster to connect to: {error}") from None


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))
