"""The faults of a chaos run. Each is a generator that yields the seconds until its next step."""

import math
import signal
import time
from collections import defaultdict

from tests.chaos.judge import Harm
from tests.support.redis_setups import ask


class Faults:
    def __init__(self, crew, server, proxy, lease, choices):
        self.harms = defaultdict(list)
        self._crew, self._server, self._proxy = crew, server, proxy
        self._lease = lease
        self._choices = choices
        self._stopped = set()

    def kill_worker(self):
        process = yield from self._choose("worker")
        began = time.monotonic()
        self._crew.replace(process)
        self.harms[process.name].append(Harm(began, math.inf))

    def kill_beat(self):
        self._crew.replace((yield from self._choose("beat")))

    def kill_producer(self):
        self._crew.replace((yield from self._choose("producer")))

    def stop_worker(self):
        process = yield from self._choose("worker")
        began = time.monotonic()
        yield from self._stop(process, self._lease + self._choices.uniform(1, 3))
        self.harms[process.name].append(Harm(began, time.monotonic()))

    def stop_beat(self):
        yield from self._stop((yield from self._choose("beat")), self._choices.uniform(1, 4))

    def stop_producer(self):
        yield from self._stop((yield from self._choose("producer")), self._choices.uniform(0.5, 4))

    def reset_connections(self):
        self._proxy.reset()
        yield 0

    def silence_connections(self):
        self._proxy.silence()
        yield 0

    def lose_replies(self):
        """To an enqueue, an ack, a firing and a claim."""
        traps = [self._proxy.lose_reply(request) for request in (b'"task":"plain"', b'"success"', b'"task":"slot"')]
        yield from self._wait_for([*traps, self._proxy.lose_reply(holding=b'"args"')])

    def delay_requests(self):
        traps = [self._proxy.hold_request(each) for each in (b'"task":"plain"', b'"success"', b'"task":"slot"')]
        yield from self._wait_for(traps)
        yield self._choices.uniform(0, 2)
        for trap in traps:
            self._proxy.deliver(trap)

    def flush_scripts(self):
        ask(self._server, "SCRIPT", "FLUSH")
        yield 0

    def restart_redis(self):
        self._server.kill()
        time.sleep(self._choices.uniform(0, 1))
        self._server.start()
        yield 0

    def _choose(self, role):
        """One that is at work, so that the fault hurts."""
        pick = self._choices.random()
        while not (candidates := [each for each in self._crew.at_work(role) if each not in self._stopped]):
            yield 0.05
        return candidates[int(pick * len(candidates))]

    def _stop(self, process, seconds):
        self._stopped.add(process)
        process.send_signal(signal.SIGSTOP)
        yield seconds
        process.send_signal(signal.SIGCONT)
        self._stopped.remove(process)

    def _wait_for(self, traps):
        while not all(trap.sprung.is_set() for trap in traps):
            yield 0.05


KINDS = tuple(name for name in vars(Faults) if not name.startswith("_"))
