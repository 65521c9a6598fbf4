"""Seeded loads for the autoscaling simulation. Times are in seconds."""

import math
from random import Random
from typing import NamedTuple

HOUR = 3600
CRON_PERIOD = 900
LONGEST_RUN = 240  # at its defaults, KEDA would interrupt a task of over 330 s in an empty queue again and again


class Task(NamedTuple):
    arrives: float
    run_time: float


class Load(NamedTuple):
    name: str
    seconds: float
    tasks: list[Task]  # in order of arrival
    is_scheduled: bool = False  # the tasks come from schedules, so their times are known beforehand


def _run_time(random: Random, mean: float) -> float:
    """Log-normal: half of the tasks take under 0.6 of the mean, and one in a hundred over six times the mean."""
    return min(random.lognormvariate(math.log(mean) - 0.5, 1), LONGEST_RUN)


def _poisson(random: Random, rate: float, seconds: float) -> list[float]:
    moments = [random.expovariate(rate)]
    while moments[-1] < seconds:
        moments.append(moments[-1] + random.expovariate(rate))
    return moments[:-1]


def _load(name: str, random: Random, seconds: float, moments: list[float], mean: float, **options: bool) -> Load:
    return Load(name, seconds, [Task(moment, _run_time(random, mean)) for moment in sorted(moments)], **options)


def steady(random: Random, seconds: float = 2 * HOUR) -> Load:
    return _load("steady", random, seconds, _poisson(random, 5, seconds), mean=10)


def bursty(random: Random, seconds: float = 2 * HOUR) -> Load:
    moments = _poisson(random, 0.1, seconds)
    for start in _poisson(random, 1 / 480, seconds - 120):
        moments += [start + random.uniform(0, 2) for _ in range(random.randint(100, 600))]
    return _load("bursty", random, seconds, moments, mean=3)


def daily_wave(random: Random, seconds: float = 4 * HOUR) -> Load:
    """One day, compressed."""
    moments = [at for at in _poisson(random, 8, seconds) if random.random() < math.sin(math.pi * at / seconds) ** 4]
    return _load("daily wave", random, seconds, moments, mean=10)


def cron_spike(random: Random, seconds: float = 2 * HOUR) -> Load:
    slots = range(CRON_PERIOD // 2, int(seconds), CRON_PERIOD)
    moments = [float(slot) for slot in slots for _ in range(200)]
    return _load("cron spike", random, seconds, moments, mean=20, is_scheduled=True)


LOADS = (steady, bursty, daily_wave, cron_spike)
