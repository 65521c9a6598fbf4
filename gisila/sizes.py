"""Reads amounts of memory, written as Kubernetes writes them."""

import re

from gisila.errors import FormatException

PATTERN = r"^([1-9][0-9]{0,8}(\.[0-9]{1,9})?|0\.[1-9][0-9]{0,8})([MGT]i?)$"  # valid in Python and in Go


def parse_size(text: str) -> int:
    """In bytes. The unit is required, because Celery reads a bare number as kilobytes and Kubernetes as bytes."""
    if not (found := re.fullmatch(PATTERN, text)):
        raise FormatException(f"{text[:40]!r} is not a size: write it like 512Mi, 1.5Gi or 500M")
    number, _, unit = found.groups()
    return int(float(number) * (1024 if unit.endswith("i") else 1000) ** (2 + "MGT".index(unit[0])))
