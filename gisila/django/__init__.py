"""Django projects: set-up, discovery of each app's `tasks.py`, and database connections that never go stale."""

import os
from collections.abc import Collection
from contextlib import nullcontext

import django
from django.apps import apps
from django.utils.module_loading import autodiscover_modules

from gisila.app import GisilaQueue
from gisila.django.bridge import DatabaseScope, DjangoBridge
from gisila.django.commands import register_commands
from gisila.taskref import TaskRef

delay_on_commit = TaskRef.delay_on_commit
"""`delay_on_commit(task, ...)` is the same as `task.delay_on_commit(...)`."""


def setup(app: GisilaQueue, settings: str | None = None, *, commands: Collection[str] = ()) -> None:
    """Call it where the app is made. `settings` is the default for DJANGO_SETTINGS_MODULE.

    `commands` names the management commands that the task `django.manage` may run, each in a fresh process.
    """
    if settings:
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings)
    app.hooks.note_caller()
    # Not now: in a web process, it is Django's own set-up that imports the app.
    app.hooks.loaders.append(_load)
    # An inline harness runs handlers in the test's transaction, whose connection must stay open.
    app.hooks.around.append(lambda _: nullcontext() if app.inline else DatabaseScope())
    app.hooks.bridge = DjangoBridge()
    if commands:
        register_commands(app, commands)


def _load() -> None:
    if not apps.ready:
        django.setup()
    autodiscover_modules("tasks")
