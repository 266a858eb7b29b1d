"""DBOS on PostgreSQL, with workflows and steps in the caller's process, which is its fastest arrangement."""

import asyncio
import os
import threading

import uvloop
from dbos import DBOS
from harness import Count, add_one, address, drive

DBOS(
    config={
        "name": "bench",
        "system_database_url": address(),
        "sys_db_pool_size": 32,
        "log_level": "ERROR",
        "executor_id": str(os.getpid()),
    }
)


@DBOS.step()
def bump(count: Count) -> Count:
    return add_one(count)


@DBOS.step()
async def bump_async(count: Count) -> Count:
    return add_one(count)


@DBOS.workflow()
def chain5(count: Count) -> Count:
    for _ in range(5):
        count = bump(count)
    return count


@DBOS.workflow()
async def fan8(count: Count) -> Count:
    first = await bump_async(count)
    eight = await asyncio.gather(*(bump_async(first) for _ in range(8)))
    return await bump_async(eight[7])


DBOS.launch()
loop = uvloop.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
drive({"chain5": chain5, "fan8": lambda count: asyncio.run_coroutine_threadsafe(fan8(count), loop).result()})
