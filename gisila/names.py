"""Names become parts of Redis keys, log lines and metric labels, so they keep to a safe alphabet."""

import re

from gisila.errors import ArgumentError

DEFAULT_QUEUE = "default"
DEFAULT_NAMESPACE = "gisila"
MAX_NAME_LENGTH = 320  # fits `<Kubernetes namespace>.<resource name>`
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.:/-]*$"
_is_name = re.compile(NAME_PATTERN).fullmatch


def check_name(name: str, kind: str) -> str:
    """Returns `name` if it may name a task, queue, schedule or namespace. `kind` says which, for the error."""
    if not isinstance(name, str):
        raise TypeError(f"a {kind} name must be a string, not {type(name).__name__}")
    if len(name) > MAX_NAME_LENGTH:
        raise ArgumentError(f"a {kind} name has at most {MAX_NAME_LENGTH} characters, not {len(name)}")
    if not _is_name(name):
        raise ArgumentError(
            f"{name!r} is not a valid {kind} name: start with an ASCII letter, digit or _, then use those and . : / -"
        )
    return name
