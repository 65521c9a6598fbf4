"""`gisila operator`."""

import asyncio
from typing import Any

import click

from gisila.cli.operator_options import operator_options
from gisila.cli.options import log_format_option, log_level_option
from gisila.cli.output import CommandError
from gisila.logs import configure_logging


@click.command(params=list(operator_options.params))
@log_format_option
@log_level_option
def command(log_format: str, log_level: str, **options: Any) -> None:
    """Reconcile the three resources, in the cluster that this pod runs in or that KUBECONFIG names."""
    try:
        from gisila_operator import main
        from gisila_operator.config import OperatorConfig
        from gisila_operator.runtime.client import ConfigError
    except ModuleNotFoundError as error:
        raise CommandError(f"the operator needs {error.name}: install gisila[operator]") from None

    try:
        config = OperatorConfig.from_options(**options)
    except ValueError as error:
        raise CommandError(str(error)) from None
    configure_logging(log_format, log_level)
    try:
        asyncio.run(main.run(config))
    except ConfigError as error:
        raise CommandError(f"no cluster to connect to: {error}") from None
