"""Forwards loopback ports, given as FROM:TO. Killing it cuts the connections while both ends live on."""

import asyncio
import sys
from contextlib import suppress
from functools import partial


async def pour(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def forward(port, reader, writer):
    try:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return writer.close()
    return await asyncio.gather(pour(reader, far_writer), pour(far_reader, writer))


async def main():
    for near, far in (map(int, pair.split(":")) for pair in sys.argv[1:]):
        await asyncio.start_server(partial(forward, far), "127.0.0.1", near)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
