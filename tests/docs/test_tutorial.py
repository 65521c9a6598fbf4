"""The tutorial's first half. tests/e2e/test_tutorial.py runs the second.

This stands in for three things on the page:
- Making and activating a virtual environment, and `pip install`. It uses the environment that runs the tests, and
  tests/e2e/test_install.py tests a real installation.
- The default ports of `gisila dev`, which may be in use. It takes free ones.
- The `export` line as the page shows it. It uses the line that `gisila dev` prints, as the page says to.
"""

import shlex
import shutil

from tests.docs.tutorial import Reader
from tests.support.dev import Dev


def test_from_an_empty_folder_to_a_schedule_on_this_machine(tmp_path):
    reader = Reader("On your machine", tmp_path)
    reader.next_commands("mkdir hello")
    reader.save_next("tasks.py")
    reader.save_next("app.yaml")

    program, _, *arguments = shlex.split(reader.next_commands("gisila dev"))
    with Dev(*arguments, program=[shutil.which(program, path=reader.environment["PATH"])], cwd=reader.folder) as dev:
        for line in reader.next_output():
            dev.wait_for(line)

        url, namespace = dev.connection()
        assert f"GISILA_NAMESPACE={namespace}\n" in reader.next_commands(". .venv/bin/activate")
        reader.environment |= {"GISILA_REDIS_URL": url, "GISILA_NAMESPACE": namespace}
        reader.check_next("python -c")

        reader.save_next("schedule.yaml")
        for line in reader.next_output():
            dev.wait_for(line)

        reader.check_next("gisila validate")
        dev.interrupt()
        assert dev.finish() == 0
    assert not reader.remaining
