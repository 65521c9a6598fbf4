from gisila.store.request import LUA_ROOT, Request, Script
from tests.support.recording import alone

NAMES = sorted(str(path.relative_to(LUA_ROOT).with_suffix("")) for path in LUA_ROOT.rglob("[!_]*.lua"))


def test_every_script_compiles(store):
    assert "workers/exchange" in NAMES
    for name in NAMES:
        # Inside a function, it is compiled and not run.
        source = f"local function script()\n{Script(name).source}\nend return '{name}'"
        assert store.run_sync(alone(Request(None, ["EVAL", source, 0]))) == name.encode(), name
