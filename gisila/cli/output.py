"""What commands print: users' text stays text, and passwords stay out."""

import re
import sys

_PASSWORD_IN_URL = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|([?&][a-z_]*password=)[^\s&]*")


class CommandError(Exception):
    """Ends the command with this one line and exit status 1."""


def hide_passwords(text: str) -> str:
    return _PASSWORD_IN_URL.sub(r"\1\2***", text)


def printable(text: str) -> str:
    """One line with no password, in which control characters are shown instead of obeyed."""
    text = hide_passwords(text)
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_error(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)
