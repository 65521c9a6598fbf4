"""Adds 1 ms to each round trip: `python -m benchmarks.delay_proxy PORT REDIS_PORT`, both on loopback."""

import asyncio
import select
import selectors
import sys

DELAY_SECONDS = 0.001


class _PreciseSelector(selectors.DefaultSelector):
    """epoll rounds a timeout up to a whole millisecond, which would nearly double the delay."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        select.select([self.fileno()], [], [], timeout)
        return super().select(0)


async def _forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    try:
        while data := await reader.read(1 << 20):
            if delay:
                loop.call_later(delay, writer.write, data)
            else:
                writer.write(data)
    finally:
        writer.close()


async def _serve(port: int, redis_port: int) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies, requests = await asyncio.open_connection("127.0.0.1", redis_port)
        both_ways = _forward(reader, requests, 0), _forward(replies, writer, DELAY_SECONDS)
        await asyncio.gather(*both_ways, return_exceptions=True)

    await (await asyncio.start_server(connect, "127.0.0.1", port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(_PreciseSelector())) as runner:
        runner.run(_serve(int(sys.argv[1]), int(sys.argv[2])))
