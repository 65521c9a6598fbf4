"""What each process did, in a file of its own. It does not depend on Redis, and each line outlasts SIGKILL."""

import os
import time
from pathlib import Path

_file = None


def write(*words):
    global _file
    _file = _file or os.open(f"{os.environ['CHAOS_NAME']}.ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(_file, f"{time.monotonic():.4f} {' '.join(map(str, words))}\n".encode())  # one clock for all processes


def read(folder, names="*"):
    """Gives the process's name, the time and the words of each line."""
    for path in Path(folder).glob(f"{names}.ledger"):
        with path.open() as lines:
            for line in lines:
                if line.endswith("\n"):
                    at, *words = line.split()
                    yield path.stem, float(at), words
