import subprocess

from testbed.command import GISILA, clean_environment


class BeatProcess:
    """`gisila beat`, run in `folder`, where it also leaves its log."""

    def __init__(self, folder, store, *arguments, **variables):
        self._log = folder / f"beat-{id(self)}.log"
        environment = clean_environment(
            GISILA_REDIS_URL=store.endpoint.url, GISILA_NAMESPACE=store.namespace, **variables
        )
        with self._log.open("w") as log:
            command = [*GISILA, "beat", *arguments]
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def is_named_by(self, owner):
        return bool(owner) and owner.endswith(f":{self.process.pid}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
