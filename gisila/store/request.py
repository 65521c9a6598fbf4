"""Operations are generators that yield requests and do no I/O, so async and sync callers share each one."""

import hashlib
import re
from collections.abc import Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Argument = bytes | str | int | float
LUA_ROOT = Path(__file__).parent


class Script:
    """<name>.lua in this package. It may be sent more than once, so it has to be idempotent.

    A file whose name starts with an underscore is no script: `--include` pastes it into others, once.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def source(self) -> str:
        included: set[str] = set()

        def expand(name: str) -> str:
            if name in included:
                return ""
            included.add(name)
            text = (LUA_ROOT / f"{name}.lua").read_text(encoding="utf-8")
            return re.sub(r"^ *--include ([\w/]+)$", lambda line: expand(line[1]), text, flags=re.MULTILINE)

        return expand("_base") + expand(self.name)

    @cached_property
    def sha(self) -> str:
        return hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    def __call__(
        self, *args: Argument, bells: Sequence[str] = (), wait: float = 0, now: int | None = None
    ) -> "Request":
        """`args` start at ARGV[2]. With `bells`, Redis first waits up to `wait` seconds for one of them to ring.

        Redis ends such a wait on its own 100 ms tick: for a precise one, keep a timer and `ring`.
        `now` replaces Redis's clock for this call.
        """
        return Request(self, args, bells, wait, now)


class Request(NamedTuple):
    script: Script | None  # None: `args` is a plain command
    args: Sequence[Argument]
    bells: Sequence[str] = ()
    wait: float = 0
    now: int | None = None
    key: str = ""  # a plain command's first argument, without the namespace's prefix


Op = Generator[Request, Any, T]
_RING = Script("wake")


def ring(bell: str) -> Op[None]:
    yield _RING(bell)


def pairs(flat: Sequence[bytes]) -> dict[str, bytes]:
    """A hash, as Redis returns it."""
    return {field.decode(): value for field, value in zip(flat[::2], flat[1::2], strict=True)}
