"""Where Rose listens, and for whom."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field

from gisila.errors import ArgumentError

USUAL_PORT = 5555
SHORTEST_PASSWORD = 12  # nothing limits guesses


@dataclass(frozen=True)
class RoseSettings:
    host: str = "127.0.0.1"
    port: int = USUAL_PORT
    password: str = field(default="", repr=False)
    allowed_hosts: Sequence[str] = ()  # names that browsers use, besides localhost and addresses
    read_only: bool = False

    def __post_init__(self) -> None:
        if self.password and len(self.password) < SHORTEST_PASSWORD:
            raise ArgumentError(f"Rose's password needs at least {SHORTEST_PASSWORD} characters")
        if not self.password and not is_loopback(self.host):
            raise ArgumentError(f"on {self.host!r} other machines can reach Rose, so it needs GISILA_ROSE_PASSWORD")
        for name in self.allowed_hosts:
            if not name.replace("-", "").replace(".", "").isalnum():
                raise ArgumentError(f"an allowed host is a bare name like rose.example.com, not {name!r}")

    def answers_to(self, name: str) -> bool:
        """A page elsewhere can point a name of its own at this server, but it cannot be served from an address."""
        return name in ("localhost", self.host.lower()) or self.lists(name) or _address(name) is not None

    def lists(self, name: str) -> bool:
        return name in map(str.lower, self.allowed_hosts)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
