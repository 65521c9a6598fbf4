"""A small Django project, written into a test's folder."""

import sqlite3
from contextlib import closing

FILES = {
    "mysite/__init__.py": "",
    "mysite/settings.py": """
INSTALLED_APPS = ["orders", "django.contrib.sessions"]
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
SECRET_KEY = "test"
TIME_ZONE = "Asia/Tokyo"
""",
    "mysite/queue.py": """
import gisila.django
from gisila import GisilaQueue

app = GisilaQueue.from_env()
gisila.django.setup(app, "mysite.settings", commands=["clearsessions", "act"])
""",
    "orders/__init__.py": "",
    "orders/models.py": """
from django.db import models

class Note(models.Model):
    text = models.TextField()
""",
    "orders/tasks.py": "",
    "orders/management/commands/act.py": """
import fcntl, os, subprocess, sys, time
from django.core.management.base import BaseCommand, CommandError
from orders.models import Note

class Command(BaseCommand):
    def add_arguments(self, parser):
        parser.add_argument("action")
        parser.add_argument("words", nargs="*")

    def handle(self, action, words, **options):
        if action == "note":
            Note.objects.bulk_create(Note(text=word) for word in words)
            self.stdout.write(f"noted in {os.getpid()}")
            self.stderr.write("a complaint")
        elif action == "flood":
            sys.stdout.buffer.write(b"\\xff" + b"x" * 200_000 + b"the end")
        elif action == "refuse":
            raise CommandError("no such order", returncode=3)
        elif action == "hang":  # it and a program that it starts hold a lock for as long as either lives
            lock = os.open("alive", os.O_CREAT)
            fcntl.flock(lock, fcntl.LOCK_SH)
            subprocess.Popen(["sleep", "100"], pass_fds=[lock])
            self.stdout.write("hanging")
            time.sleep(100)
""",
}


def write_project(folder, additions=None):
    """`additions` maps a file's name to the text that goes at its end."""
    additions = additions or {}
    for name in FILES.keys() | additions.keys():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(FILES.get(name, "") + additions.get(name, ""))
    query(folder, "create table orders_note (id integer primary key, text)")


def query(folder, statement):
    with closing(sqlite3.connect(folder / "site.db")) as database, database:
        return [row[0] for row in database.execute(statement)]


def notes(folder):
    return query(folder, "select text from orders_note order by id")
