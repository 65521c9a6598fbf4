"""Enqueues periodic tasks. `Beat` fires entries in code, and `MirroredBeat` fires BeatSchedule resources.

`leader.py` elects one beat. That beat's `scheduler.py` fires each slot, which is a time at which a schedule is due.
"""

from gisila.beat.backends import (
    BeatLock,
    BeatStateStore,
    NoopBeatLock,
    NoopBeatStateStore,
    RedisBeatLock,
    RedisBeatStateStore,
)
from gisila.beat.beat import Beat, MirroredBeat

__all__ = [
    "Beat",
    "BeatLock",
    "BeatStateStore",
    "MirroredBeat",
    "NoopBeatLock",
    "NoopBeatStateStore",
    "RedisBeatLock",
    "RedisBeatStateStore",
]
