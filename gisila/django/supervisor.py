"""Runs the program in its arguments, and kills it once standard input has data or closes.

The worker holds the other end of that pipe, so the program ends even if the worker is killed. This file runs as a
script, in a process group of its own, and imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # a signal to every process of a service is the worker's to act on
        signal.signal(number, lambda *_: None)
    program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)

    def kill() -> None:
        if sys.platform == "win32":
            program.kill()
            return
        try:
            os.killpg(program.pid, signal.SIGKILL)
        except (ProcessLookupError, PermissionError):
            return

    def kill_on_input() -> None:
        os.read(0, 1)
        kill()

    threading.Thread(target=kill_on_input, daemon=True).start()
    code = program.wait()
    kill()  # what it has left running would keep the output open
    sys.exit(code if code >= 0 else 128 - code)  # as a shell reports a signal


if __name__ == "__main__":
    main()
