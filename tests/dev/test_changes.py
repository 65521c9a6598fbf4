import asyncio
from itertools import count

from gisila.dev.changes import differences, next_change, take_snapshot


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
