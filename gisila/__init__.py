"""Background and periodic Python tasks on Kubernetes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `gisila --help` does not wait for the Redis client.
_MODULES = {
    "app": ("GisilaQueue",),
    "beat": (
        "Beat",
        "BeatLock",
        "BeatStateStore",
        "NoopBeatLock",
        "NoopBeatStateStore",
        "RedisBeatLock",
        "RedisBeatStateStore",
    ),
    "canvas": ("Signature", "Workflow", "chain", "chord", "group"),
    "context": ("TaskContext",),
    "entry": ("BeatEntry",),
    "errors": (
        "ArgumentError",
        "FormatException",
        "GisilaError",
        "MigrationNeeded",
        "NewerFormat",
        "NotConfigured",
        "ResultExpired",
        "ResultTimeout",
        "RetryTask",
        "StoreDenied",
        "StoreError",
        "StoreFull",
        "StoreUnavailable",
        "TaskFailed",
        "TaskRevoked",
        "TimeLimitExceeded",
    ),
    "message": ("DeadLetter", "Event", "State"),
    "ratelimit": ("RateLimit", "SlidingWindowLimiter"),
    "result": ("AsyncResult",),
    "routing": ("Router",),
    "schedule": ("CronSchedule", "DailySchedule", "IntervalSchedule", "Schedule"),
    "task": ("Task",),
    "taskref": ("TaskRef",),
}
_MODULE_OF = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from gisila.app import GisilaQueue as GisilaQueue
    from gisila.beat import Beat as Beat
    from gisila.beat import BeatLock as BeatLock
    from gisila.beat import BeatStateStore as BeatStateStore
    from gisila.beat import NoopBeatLock as NoopBeatLock
    from gisila.beat import NoopBeatStateStore as NoopBeatStateStore
    from gisila.beat import RedisBeatLock as RedisBeatLock
    from gisila.beat import RedisBeatStateStore as RedisBeatStateStore
    from gisila.canvas import Signature as Signature
    from gisila.canvas import Workflow as Workflow
    from gisila.canvas import chain as chain
    from gisila.canvas import chord as chord
    from gisila.canvas import group as group
    from gisila.context import TaskContext as TaskContext
    from gisila.entry import BeatEntry as BeatEntry
    from gisila.errors import *  # noqa: F403
    from gisila.message import DeadLetter as DeadLetter
    from gisila.message import Event as Event
    from gisila.message import State as State
    from gisila.ratelimit import RateLimit as RateLimit
    from gisila.ratelimit import SlidingWindowLimiter as SlidingWindowLimiter
    from gisila.result import AsyncResult as AsyncResult
    from gisila.routing import Router as Router
    from gisila.schedule import CronSchedule as CronSchedule
    from gisila.schedule import DailySchedule as DailySchedule
    from gisila.schedule import IntervalSchedule as IntervalSchedule
    from gisila.schedule import Schedule as Schedule
    from gisila.task import Task as Task
    from gisila.taskref import TaskRef as TaskRef
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gisila' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"gisila.{_MODULE_OF[name]}"), name)
        return globals()[name]
