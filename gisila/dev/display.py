"""Prints the output of `gisila dev`, one line for each event. Users' text is never treated as markup."""

import json
import logging
import os
import signal
from datetime import datetime

from rich.console import Console
from rich.text import Text

from gisila.protocol.ids import short_id
from gisila.terminal import printable

_STYLES = {
    **dict.fromkeys(("success", "ready"), "green"),
    **dict.fromkeys(("failure", "error", "critical"), "bold red"),
    **dict.fromkeys(("retry", "revoked", "waiting", "missed", "skipped", "warning"), "yellow"),
    **dict.fromkeys(("running", "schedule", "reload"), "cyan"),
}
_INDENT = " " * len("00:00:00 schedule ")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The reader has gone, as `head` does. Exiting here would end only the thread that was printing."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        signal.raise_signal(signal.SIGTERM)


class Display:
    """Safe to use from any thread."""

    def __init__(self) -> None:
        self._console = _Console(highlight=False, soft_wrap=True)

    def show(self, label: str, subject: str, text: str = "", aside: str = "") -> None:
        """Further lines of `text` are indented, so that none can pass for a line of ours."""
        first, *rest = (printable(line.expandtabs()) for line in text.rstrip().split("\n"))
        line = Text.assemble(
            (f"{datetime.now().astimezone():%H:%M:%S} ", "dim"),
            (f"{printable(label):8} ", _STYLES.get(label, "dim")),
            (subject and f"{printable(subject)}  ", "bold"),
            first and f"{first}  ",
            (printable(aside), "dim"),
        )
        line.rstrip()
        self._console.print(line + Text("".join(f"\n{_INDENT}{each}" for each in rest)))

    def show_output(self, pool: str, line: str) -> None:
        """A line from a worker: a log record as JSON, or whatever its code printed."""
        try:
            record = json.loads(line)
            level, logger, message = str(record["level"]), str(record["logger"]), str(record["message"])
        except (ValueError, LookupError, TypeError, RecursionError):
            self.show("output", pool, line)
            return
        task_id = str(record.get("task_id", ""))
        if logger == "gisila.worker" and (level == "info" or (task_id and message.startswith("retry "))):
            return  # events tell these
        if logger == "gisila.worker" and task_id and message.startswith("failed: "):
            if "\n" not in message:
                return
            message = message.partition("\n")[2]  # the traceback, which no event carries
        text = f"{message}\n{record.get('exception', '')}"
        self.show(level, task_label(str(record.get("task_name")), task_id) if task_id else pool, text)

    def log_handler(self) -> logging.Handler:
        """For the records of this process, which come from the beat."""
        return _Handler(self)


class _Handler(logging.Handler):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        self._display.show(record.levelname.lower(), "", self.format(record))


def task_label(task: str, task_id: str) -> str:
    return f"{task}[{short_id(task_id)}]"
