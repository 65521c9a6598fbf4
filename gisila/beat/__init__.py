"""Enqueues periodic tasks. `Beat` fires entries in code, and `MirroredBeat` those of BeatSchedule resources."""

from gisila.beat.beat import Beat
from gisila.beat.locks import BeatLock, NoopBeatLock, RedisBeatLock
from gisila.beat.mirrored import MirroredBeat
from gisila.beat.state_stores import BeatStateStore, NoopBeatStateStore, RedisBeatStateStore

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
