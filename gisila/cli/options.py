"""Options that several commands take."""

import os
from datetime import timedelta
from typing import Annotated, Any, Literal

import typer

from gisila.durations import parse_duration
from gisila.names import check_name


def _export_url(url: str | None) -> str | None:
    return _export("GISILA_REDIS_URL", url)


def _export_namespace(namespace: str | None) -> str | None:
    try:
        return _export("GISILA_NAMESPACE", namespace and check_name(namespace, "namespace"))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _export(variable: str, value: str | None) -> str | None:
    """The user's `GisilaQueue.from_env()`, and any child process, must see what the flag says."""
    if value:
        os.environ[variable] = value
    return value or None


def _parse_duration(value: str | timedelta) -> timedelta:
    try:
        return value if isinstance(value, timedelta) else parse_duration(value)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def duration_option(description: str, default: str | bool = False) -> Any:
    """For a `timedelta` that is written like `1h30m`. `default` is what the help shows."""
    return typer.Option(parser=_parse_duration, metavar="DURATION", help=description, show_default=default)


RedisUrl = Annotated[
    str | None,
    typer.Option(envvar="GISILA_REDIS_URL", callback=_export_url, metavar="URL", help="Like redis://127.0.0.1:6379/0."),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        envvar="GISILA_NAMESPACE", callback=_export_namespace, metavar="NAME", help="The prefix of Redis keys."
    ),
]
LogFormat = Annotated[Literal["text", "json"], typer.Option(case_sensitive=False, help="For people or for programs.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], typer.Option(case_sensitive=False, help="The least that is logged.")
]
HttpPort = Annotated[
    int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Serve /livez, /readyz and /metrics on this port.")
]
