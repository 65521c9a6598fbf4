"""Makes a fork of a worker behave as a fork of a plain program does.

A fork gets neither the worker's signal handlers nor its pipes, and it never goes on as a second worker.
"""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, Protocol
from weakref import WeakSet

from gisila.logs import running_task


class _Pipe(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


_REAP_SECONDS = 1.0
forked_from: object = None  # in a fork, the context of the run that made it
_handlers: dict[int, tuple[Any, Any]] = {}  # by signal: the worker's handler, and the one that it replaced
_pipes: WeakSet[_Pipe] = WeakSet()
_forking = threading.local()


def handle_signal(number: int, handler: Callable[..., object]) -> None:
    """Like `signal.signal`, but for this process alone."""
    replaced = signal.signal(number, handler)
    if replaced is None or (os.getpid() == 1 and number == signal.SIGTERM):  # only the first process needs one
        replaced = signal.SIG_DFL
    _handlers[number] = (handler, replaced)


def keep_private(*pipes: _Pipe) -> None:
    """Keeps pipes out of forks and programs. One that held an end open would hide that this process has died."""
    if hasattr(os, "fork"):
        for pipe in pipes:
            os.set_inheritable(pipe.fileno(), False)
            os.set_blocking(pipe.fileno(), True)  # gevent's sockets do not block
            _pipes.add(pipe)


def reap_group(group: int) -> None:
    """Collects the processes of a group that was killed. A worker that is PID 1 inherits them as orphans."""
    deadline = time.monotonic() + _REAP_SECONDS
    with suppress(ChildProcessError):
        while hasattr(os, "WNOHANG") and time.monotonic() < deadline:
            if not os.waitpid(-group, os.WNOHANG)[0]:
                time.sleep(0.005)


def exit_fork(error: BaseException | None) -> NoReturn:
    """Ends a fork that has left its handler, with the exit code that Python would give."""
    code = error.code if isinstance(error, SystemExit) else error
    try:
        if isinstance(code, BaseException):
            traceback.print_exception(code)
        elif not isinstance(code, int | None):
            print(code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code & 0xFF if isinstance(code, int) else int(code is not None))


async def await_in_own_process(awaitable: Awaitable[Any]) -> Any:
    """Awaits a handler. A fork of it ends here, before it can return to the event loop."""
    pid = os.getpid()
    try:
        value = await awaitable
    except BaseException as error:
        if os.getpid() != pid:
            exit_fork(error)
        raise
    if os.getpid() != pid:
        exit_fork(None)
    return value


def _block_signals() -> None:
    """Python drops a signal that reaches a fork before its hooks have run."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_handlers))


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _detach() -> None:
    global forked_from
    forked_from = running_task.get()
    for number, (ours, replaced) in _handlers.items():
        if signal.getsignal(number) is ours:
            signal.signal(number, replaced)
            signal.set_wakeup_fd(-1)  # or the worker's event loop would hear of the fork's signals
    _handlers.clear()
    for pipe in list(_pipes):
        with suppress(OSError):
            pipe.close()
    _unblock_signals()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_detach)
