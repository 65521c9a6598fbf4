"""How one operator process is set up. The chart's values end up here."""

from dataclasses import dataclass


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
