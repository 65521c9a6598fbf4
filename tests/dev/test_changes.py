import asyncio
import os
from itertools import count

import pytest
from watchfiles import awatch

from gisila.dev import changes
from gisila.dev.changes import differences, next_change, take_snapshot
from testbed.waiting import eventually


async def test_a_file_that_is_always_being_written_does_not_hide_a_saved_manifest(tmp_path):
    before = take_snapshot([tmp_path], [])
    change = asyncio.create_task(next_change(before, [tmp_path], []))
    for name in ("saved.yaml", "notes.txt", ".saved.yaml"):
        (tmp_path / name).touch()
    async with asyncio.timeout(30):
        for size in count():
            (tmp_path / "progress.json").write_text(" " * size)
            if (await asyncio.wait([change], timeout=0.01))[0]:
                break
    assert {path.name for path in differences(before, change.result())} == {"saved.yaml", "progress.json"}


@pytest.fixture
def looks(monkeypatch):
    """Grows with each snapshot. Only an event leads to one after the first."""
    taken = []

    def take(*paths):
        taken.append(take_snapshot(*paths))
        return taken[-1]

    monkeypatch.setattr(changes, "_LOOK_ANYWAY_SECONDS", 3600)
    monkeypatch.setattr(changes, "take_snapshot", take)
    return taken


async def test_a_module_is_noticed_in_a_folder_that_was_made_while_watching(tmp_path, looks):
    module = tmp_path / "src" / "shop.py"
    change = asyncio.create_task(next_change({}, [], [module]))
    await eventually(lambda: looks)
    module.parent.mkdir()
    await eventually(lambda: len(looks) >= 3)  # one for the event, and one once the new folder is watched
    module.touch()
    assert list(await asyncio.wait_for(change, 30)) == [module]


async def test_a_save_is_noticed_when_the_system_has_no_watches_left(tmp_path, looks, monkeypatch):
    def only_polling(*folders, force_polling, **options):
        if not force_polling:
            raise OSError("OS file watch limit reached")
        return awatch(*folders, force_polling=True, **options)

    monkeypatch.setattr(changes, "awatch", only_polling)
    change = asyncio.create_task(next_change({}, [tmp_path], []))
    await eventually(lambda: looks)
    (tmp_path / "saved.yaml").touch()
    assert list(await asyncio.wait_for(change, 30)) == [tmp_path / "saved.yaml"]


async def test_names_that_are_not_utf_8_do_not_end_the_watch(tmp_path, looks):
    (tmp_path / os.fsdecode(b"d\xe9")).mkdir()
    change = asyncio.create_task(next_change({}, [tmp_path], []))
    await eventually(lambda: looks)
    (tmp_path / os.fsdecode(b"r\xe9sum\xe9.csv")).touch()
    await eventually(lambda: len(looks) >= 2)
    (tmp_path / "saved.yaml").touch()
    assert list(await asyncio.wait_for(change, 30)) == [tmp_path / "saved.yaml"]


async def test_files_of_other_kinds_cause_no_look(tmp_path, looks):
    change = asyncio.create_task(next_change({}, [tmp_path], [tmp_path]))
    await eventually(lambda: looks)
    for _ in range(3):
        (tmp_path / "db.sqlite3-journal").touch()
        await asyncio.sleep(0.3)
        (tmp_path / "db.sqlite3-journal").unlink()
    assert len(looks) == 1
    (tmp_path / "saved.py").touch()
    assert list(await asyncio.wait_for(change, 30)) == [tmp_path / "saved.py"]
