"""`gisila operator`."""

import asyncio
import logging
from datetime import timedelta
from typing import Literal, get_args

import click

from gisila.cli.options import DURATION, log_format_option, log_level_option, option, probes_option
from gisila.cli.output import CommandError
from gisila.logs import configure_logging

PullPolicy = Literal["Always", "IfNotPresent", "Never"]


@click.command()
@option("--image", required=True, help="The image that beat pods run: the operator's own.")
@option("--image-pull-policy", type=click.Choice(get_args(PullPolicy)), help="For that image.")
@option(
    "--image-pull-secrets",
    default="",
    metavar="A,B",
    help="Secrets for pulling it, by their names in each queue's namespace.",
)
@option(
    "--watch-namespaces", default="", show_default="all", metavar="A,B", help="The Kubernetes namespaces to look after."
)
@option("--lease-namespace", default="gisila-system", help="Where the replicas' Lease is.")
@option("--lease-name", default="gisila-operator", help="The name of that Lease.")
@option("--lease-duration", type=DURATION, default="15s", help="How long a standby waits for a silent leader.")
@option("--watch-timeout", type=DURATION, default="30s", help="The longest that a dead watch can hide a change.")
@option("--poll-period", type=DURATION, default="15s", help="How often each queue's Secrets and Redis health are read.")
@option("--resync-period", type=DURATION, default="10m", help="How often everything is listed and compared again.")
@probes_option("--http-port")
@log_format_option
@log_level_option
def command(
    image: str,
    image_pull_policy: PullPolicy | None,
    image_pull_secrets: str,
    watch_namespaces: str,
    lease_namespace: str,
    lease_name: str,
    lease_duration: timedelta,
    watch_timeout: timedelta,
    poll_period: timedelta,
    resync_period: timedelta,
    http_port: int | None,
    log_format: str,
    log_level: str,
) -> None:
    """Reconcile the three resources, in the cluster that this pod runs in or that KUBECONFIG names."""
    try:
        from gisila_operator import main
        from gisila_operator.runtime import client as kube
        from gisila_operator.settings import OperatorConfig, OwnImage
    except ModuleNotFoundError as error:
        raise CommandError(f"the operator needs {error.name}: install gisila[operator]") from None

    if min(lease_duration, watch_timeout) < timedelta(seconds=2) or not (poll_period and resync_period):
        raise CommandError("--lease-duration and --watch-timeout must be at least 2s, and the periods above zero")
    settings = OperatorConfig(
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
