"""Enqueues periodic tasks. `Beat` fires entries in code, and `MirroredBeat` those of BeatSchedule resources."""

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
