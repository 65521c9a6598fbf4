"""The error with which a command fails."""

import sys

from gisila.terminal import printable


class CommandError(Exception):
    """Ends the command with this one line and exit status 1."""


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)
