"""What an operation asks of Redis, for tests that bound the work of one script."""

from typing import NamedTuple

from gisila.store.request import Request


class Call(NamedTuple):
    script: str
    size: int  # the bytes sent and received
    request: Request


def record_calls(store):
    """Gives a list that grows with each request that the store answers from now on."""
    calls, run, run_sync = [], store.run, store.run_sync

    def recorded(op):
        reply = None
        while True:
            try:
                request = op.send(reply)
            except StopIteration as done:
                return done.value
            reply = yield request
            name = request.script.name.rpartition("/")[2] if request.script else request.args[0]
            calls.append(Call(name, _size([request.args, reply]), request))

    store.run = lambda op: run(recorded(op))
    store.run_sync = lambda op: run_sync(recorded(op))
    return calls


def alone(request):
    """The operation that makes just that request."""
    return (yield request)


def _size(value):
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return len(value) if isinstance(value, bytes | str) else 0
