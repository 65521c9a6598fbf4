"""Turns operations into round trips: finds the server, loads scripts, and resends after a fault."""

import time
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from redis import exceptions

from gisila.errors import LeaseLost, NewerFormat, StoreDenied, StoreError, StoreFull, StoreUnavailable
from gisila.store.endpoint import Address, Endpoint
from gisila.store.request import Argument, Op, Request, T

ATTEMPT_SECONDS = 3.0
_LONGEST_PAUSE = 0.25
_PASSING_ERRORS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.ReadOnlyError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterDownError,
    OSError,
)
# Inside a script, Redis 6 wraps an error in other text, so these are found by their words.
_PASSING_WORDS = ("read only replica", "Redis is busy", "UNBLOCKED", "Not enough good replicas")
_DENIAL_WORDS = ("ACL failure", "user executing the script", "no permissions")


class Server(NamedTuple):
    address: Address
    is_sentinel: bool = False


class Trip(NamedTuple):
    """Sleep for `pause`, send the commands, and answer with the last reply or with the exception."""

    server: Server
    commands: list[tuple[Argument, ...]]
    timeout: float
    pause: float


Trips = Generator[Trip, Any, T]


class Dispatcher:
    def __init__(self, endpoint: Endpoint, namespace: str, patience: float) -> None:
        self.endpoint = endpoint
        self.patience = patience
        self.clock: Callable[[], int] | None = None
        self._prefix = f"{{{namespace}}}:"
        # The second key never exists. While a Cluster moves the slot, Redis therefore answers TRYAGAIN,
        # and a script never meets a namespace that is half on another node.
        self._keys = (2, f"{self._prefix}format", f"{self._prefix}absent")
        self._seed = 0
        self._server: Server | None = None

    def trips(self, op: Op[T]) -> Trips[T]:
        try:
            request = next(op)
            while True:
                try:
                    reply = yield from self._deliver(request)
                except StoreError as error:
                    request = op.throw(error)
                else:
                    request = op.send(reply)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]

    def _deliver(self, request: Request) -> Trips[Any]:
        deadline = time.monotonic() + self.patience + request.wait
        timeout = min(ATTEMPT_SECONDS, self.patience)
        failures, pause, send_source = 0, 0.0, False
        while True:
            reply = server = self._server or (yield from self._locate(timeout, pause))
            if isinstance(server, Server):
                commands = self._commands(request, send_source)
                reply = yield Trip(server, commands, timeout + request.wait, 0 if self.endpoint.service else pause)
            if not isinstance(reply, Exception):
                return reply
            request = request._replace(bells=(), wait=0)
            if isinstance(reply, exceptions.NoScriptError):
                send_source = True
                continue
            if not _is_passing(reply):
                raise _explain(reply, self.endpoint) from None
            failures += 1
            remaining = deadline - time.monotonic()
            # The first failure never ends it: the caller's own loop may have been blocked all that time.
            if remaining <= 0 and failures > 1:
                cause = str(reply) or "timed out"
                raise StoreUnavailable(f"no answer from {self.endpoint} within {self.patience:g} s: {cause}") from None
            timeout = min(ATTEMPT_SECONDS, max(remaining, 0.5))
            pause = min(0.01 * 2 ** min(failures, 8), _LONGEST_PAUSE) if failures > 1 else 0
            self._move_on(server, reply)

    def _commands(self, request: Request, send_source: bool) -> list[tuple[Argument, ...]]:
        script, args, bells, wait, now = request
        if script is None:
            return [tuple(args)]
        if now is None and self.clock:
            now = self.clock()
        name = ("EVAL", script.source) if send_source else ("EVALSHA", script.sha)
        call = (*name, *self._keys, "" if now is None else now, *args)
        if not bells or wait <= 0:
            return [call]
        return [("BLPOP", *[f"{self._prefix}bell:{bell}" for bell in bells], f"{max(wait, 0.01):.3f}"), call]

    def _locate(self, timeout: float, pause: float) -> Trips[Server | Exception]:
        address = self.endpoint.addresses[self._seed % len(self.endpoint.addresses)]
        if service := self.endpoint.service:
            question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service)
            reply = yield Trip(Server(address, is_sentinel=True), [question], timeout, pause)
            if isinstance(reply, Exception):
                return reply
            if not reply:
                return exceptions.ConnectionError(f"the sentinel at {address} knows no service {service!r}")
            address = Address(reply[0].decode(), int(reply[1]))
        self._server = Server(address)
        return self._server

    def _move_on(self, failed: Server | Exception, error: Exception) -> None:
        if isinstance(failed, Server) and isinstance(error, exceptions.MovedError):
            self._server = Server(Address(error.host or failed.address.host, error.port))
        elif isinstance(error, exceptions.AskError | exceptions.TryAgainError):
            pass  # the slot's owner says MOVED once the move is complete
        elif self._server in (failed, None):  # otherwise a concurrent call has moved on already
            self._server = None
            self._seed += 1


def _is_passing(error: Exception) -> bool:
    if isinstance(error, exceptions.AuthenticationError):
        return False
    return isinstance(error, _PASSING_ERRORS) or any(words in str(error) for words in _PASSING_WORDS)


def _explain(error: Exception, endpoint: Endpoint) -> StoreError:
    text = str(error)
    if "GISILA_LEASE" in text:
        return LeaseLost("this worker's lease was taken")
    if "GISILA_FORMAT" in text:
        return NewerFormat(f"{text.partition('GISILA_FORMAT ')[2]}; upgrade gisila to use it")
    if "used memory > 'maxmemory'" in text:
        return StoreFull(f"{endpoint} is at its maxmemory limit; it accepts tasks again once workers have drained some")
    if isinstance(error, exceptions.AuthenticationError):
        return StoreDenied(f"{endpoint} refused the login (in a URL, write a password's % as %25): {text}")
    if isinstance(error, exceptions.NoPermissionError) or any(words in text for words in _DENIAL_WORDS):
        return StoreDenied(f"the Redis user lacks a right on {endpoint}: {text}")
    return StoreError(f"{endpoint} answered: {text}")
