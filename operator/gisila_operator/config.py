"""How one replica of the operator is set up. The chart's values end up here."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import click

from gisila.cli.operator_options import operator_options


@dataclass(frozen=True, kw_only=True)
class OwnImage:
    """The operator's image, which also runs the pods that need none of the user's code."""

    name: str
    pull_policy: str | None = None
    pull_secrets: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OperatorConfig:
    """Durations are in seconds. `gisila operator --help` describes each field."""

    image: OwnImage
    watch_namespaces: tuple[str, ...]  # empty for all
    lease_namespace: str
    lease_name: str
    lease_duration: float
    watch_timeout: float
    poll_period: float
    resync_period: float
    http_port: int | None

    @classmethod
    def from_options(
        cls,
        *,
        image: str,
        image_pull_policy: str | None,
        image_pull_secrets: str,
        watch_namespaces: str,
        lease_namespace: str,
        lease_name: str,
        lease_duration: timedelta,
        watch_timeout: timedelta,
        poll_period: timedelta,
        resync_period: timedelta,
        http_port: int | None,
    ) -> Self:
        if min(lease_duration, watch_timeout) < timedelta(seconds=2) or not (poll_period and resync_period):
            raise ValueError("--lease-duration and --watch-timeout must be at least 2s, and the periods above zero")
        return cls(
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

    @classmethod
    def from_environment(cls) -> Self:
        """From the GISILA_ variables of those options, such as GISILA_IMAGE."""
        try:
            return cls.from_options(**operator_options.make_context("operator", []).params)
        except click.UsageError as error:
            raise ValueError(error.format_message()) from None


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))
