"""Follows docs/tutorial.md as a reader would, taking the files, commands and output from the page.

`python -m tests.docs.tutorial FOLDER` prepares FOLDER/hello for the page's `docker build`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from testbed.command import clean_environment
from testbed.tools import ROOT

PAGE = ROOT / "docs/tutorial.md"
_BLOCK = re.compile(r"(?:Save this as\s`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_VARYING = r"\[[0-9a-f]{8}\]|\d\d:\d\d:\d\d|[\d.]+ ms|127\.0\.0\.1:\d+| ?\.\.\. ?"  # ids, times, ports and omissions


class Block(NamedTuple):
    file_name: str
    language: str
    text: str


class Reader:
    """Goes through one half of the page, in a folder `hello` beside the clone.

    Each method takes the next block, so a test fails if it leaves out a block or the page changes their order.
    """

    def __init__(self, half, parent, **variables):
        self.folder = parent / "hello"
        self.folder.mkdir(parents=True, exist_ok=True)
        (parent / "gisila").symlink_to(ROOT)
        self.environment = clean_environment(**variables)
        self.add_program_folder(Path(sys.executable).parent)
        self.remaining = blocks_under(half)

    def add_program_folder(self, folder):
        self.environment["PATH"] = f"{folder}{os.pathsep}{self.environment['PATH']}"

    def save(self, *blocks):
        """Saves the files among `blocks`."""
        for block in blocks:
            if block.file_name:
                (self.folder / block.file_name).write_text(block.text)

    def save_next(self, file_name):
        block = self.remaining.pop(0)
        assert block.file_name == file_name, block
        self.save(block)

    def next_commands(self, start):
        block = self.remaining.pop(0)
        assert block.language == "sh", block
        assert block.text.startswith(start), block
        return block.text

    def next_output(self):
        """A pattern for each line of output that the page shows."""
        block = self.remaining.pop(0)
        assert block.language == "text", block
        return [".*".join(map(re.escape, re.split(_VARYING, line))) for line in block.text.splitlines()]

    def shell(self, commands):
        done = subprocess.run(
            ["sh", "-ec", commands],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, f"{commands}\n{done.stdout}"
        return done.stdout

    def run_next(self, start):
        return self.shell(self.next_commands(start))

    def check_next(self, start):
        """Runs the next commands, which must print what the page shows after them."""
        output = self.run_next(start)
        assert shows(output, self.next_output()), output


def blocks_under(heading):
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [Block(*found) for found in _BLOCK.findall(section)]


def shows(output, patterns):
    return all(re.search(pattern, output) for pattern in patterns)


def at_the_cluster_half(parent, **variables):
    """A reader who has the files of the first half."""
    reader = Reader("On a cluster", parent, **variables)
    reader.save(*blocks_under("On your machine"))
    return reader


if __name__ == "__main__":
    parent = Path(sys.argv[1])
    reader = at_the_cluster_half(parent)
    reader.save_next("Dockerfile")
    reader.run_next("pip wheel")
    (parent / "gisila").unlink()  # inside the clone, this link would be a cycle
