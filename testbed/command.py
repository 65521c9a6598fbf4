"""Runs the `gisila` command as a user would."""

import os
import subprocess
import sys

GISILA = (sys.executable, "-P", "-m", "gisila")  # -P: like the installed script, with no working directory on the path


def clean_environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("GISILA_")} | variables


def gisila(*arguments, cwd=None, stdin="", **variables):
    command, environment = [*GISILA, *map(str, arguments)], clean_environment(**variables)
    return subprocess.run(command, cwd=cwd, input=stdin, env=environment, capture_output=True, text=True, timeout=100)
