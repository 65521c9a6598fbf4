"""Compares docs/reference/redis-keys.md with the names in the Lua source, and with a dump of a real namespace."""

import json
import re

from testbed.tools import ROOT

PAGE = (ROOT / "docs/reference/redis-keys.md").read_text()
ROWS = re.findall(r"^\| `(\S+[^`]*)` \| ([a-z ]+) \| .+ \| .+ \|$", PAGE, re.MULTILINE)
TYPES = {key.replace(r"\|", "|"): type_ for key, type_ in ROWS}
NAMED_ELSEWHERE = {"format", "absent", "beat:lock:resources"}  # in connection/dispatch.py and schedules/_records.lua


def keys_in_the_source():
    """From lines like `local READY = 'ready:'  -- <queue> ...`."""
    for path in (ROOT / "gisila/store").rglob("_keys.lua"):
        for name, comment in re.findall(r"^local [A-Z_]+ = '([a-z][^']*)'(.*)", path.read_text(), re.MULTILINE):
            yield name + re.match(r"(?: *-- )?((?:<[^>]+>\|?)*)", comment)[1]


def test_the_page_lists_every_key_once_and_no_other():
    assert len(ROWS) == len(TYPES)
    assert set(TYPES) == set(keys_in_the_source()) | NAMED_ELSEWHERE


def test_every_key_of_a_real_namespace_has_the_type_that_the_page_gives():
    newest = max((ROOT / "tests/faults/formats").glob("*.json"), key=lambda path: int(path.stem))
    stored = json.loads(newest.read_text())["keys"]
    patterns = {re.sub("<[^>]+>", ".+", key.replace("|", r"\|")): type_ for key, type_ in TYPES.items()}
    assert stored
    for key, (type_,) in stored.items():
        documented = [each for pattern, each in patterns.items() if re.fullmatch(pattern, key.partition("}:")[2])]
        assert documented == [type_.replace("zset", "sorted set")], key
