"""Picks a queue from a task's name."""

import fnmatch
import re
from collections.abc import Mapping
from typing import Self

from gisila.names import check_name

Pattern = str | re.Pattern[str]


class Router:
    """Picks a queue from a task's name. The first rule that matches wins.

    A string is a glob for the whole name. A regex matches from the start of the name.
    """

    def __init__(self, rules: Mapping[Pattern, str] | Mapping[str, str] | None = None) -> None:
        self._rules: list[tuple[re.Pattern[str], str]] = []
        for pattern, queue in (rules or {}).items():
            self.add(pattern, queue)

    def add(self, pattern: Pattern, queue: str) -> Self:
        """Adds a rule after the others, and returns this router."""
        compiled = re.compile(fnmatch.translate(pattern)) if isinstance(pattern, str) else pattern
        self._rules.append((compiled, check_name(queue, "queue")))
        return self

    def route(self, task_name: str) -> str | None:
        """Returns the queue of the first rule that matches, or None."""
        for pattern, queue in self._rules:
            if pattern.match(task_name):
                return queue
        return None
