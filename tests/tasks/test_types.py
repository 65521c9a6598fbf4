import subprocess
import sys

PROGRAM = """
from typing import assert_type

from gisila import AsyncResult, GisilaQueue, TaskContext, chain

app = GisilaQueue.from_env()

@app.task("math.add", max_retries=3)
async def add(a: int, b: int) -> int:
    return a + b

@app.task("report")
def report(ctx: TaskContext, region: str) -> list[str]:
    return [ctx.id, region]

async def ping(ctx: TaskContext) -> str:
    return "pong"

async def main() -> None:
    assert_type(await (await add.delay(2, 3)).get(), int)
    assert_type(add.delay_sync(2, b=3).get_sync(), int)
    assert_type(await add.delay_many([(1, 2)]), list[AsyncResult[int]])
    assert_type(await (await report.delay("eu")).get(), list[str])
    assert_type(await app.task("ping", ping).delay(), AsyncResult[str])
    await chain(add.sig(1, 2), add.sig(10)).apply()
    await app.worker(queues=["default"], concurrency=16).run()
    await add.delay("2", 3)  # refused
    add.delay_sync(2)  # refused
    await report.delay(regoin="eu")  # refused
    await add.apply_async([2, 3], count_down=1)  # refused
    add.delay(2, 3)  # refused
"""


def test_a_type_checker_knows_arguments_and_results(tmp_path, pytestconfig):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", pytestconfig.rootpath / ".mypy_cache/program"]
    report = subprocess.run([*command, "program.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    reported = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    expected = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# refused")}
    assert reported == expected, report
