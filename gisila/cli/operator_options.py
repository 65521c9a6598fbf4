"""The options of `gisila operator`. Under `kopf run`, the operator reads the same ones from their variables."""

import click

from gisila.cli.options import DURATION, option, probes_option


@click.command(add_help_option=False)
@option("--image", required=True, help="The image that beat pods run: the operator's own.")
@option("--image-pull-policy", type=click.Choice(["Always", "IfNotPresent", "Never"]), help="For that image.")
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
def operator_options() -> None:
    """Only parses. `OperatorConfig.from_options` takes the values."""
