"""Celery on Redis, with late acks. Its worker is a process of its own."""

import os
import subprocess
import sys

from celery import Celery, chain, group
from harness import Count, add_one, address, drive

url = os.environ.get("BENCH_REDIS") or address()
app = Celery("bench", broker=url, backend=url)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=16, result_backend_thread_safe=False)


@app.task(name="bump")
def bump(count: Count) -> Count:
    return add_one(count)


@app.task(name="join")
def join(parts: list[Count]) -> Count:
    return add_one(parts[7])


def chain5(count: Count) -> Count:
    return chain(bump.s(count), *(bump.s() for _ in range(4)))().get(timeout=60)


def fan8(count: Count) -> Count:
    return chain(bump.s(count), group(bump.s() for _ in range(8)), join.s())().get(timeout=60)


if __name__ == "__main__":
    command = [
        sys.executable,
        "-m",
        "celery",
        "--quiet",
        "--app=on_celery",
        "worker",
        "--concurrency=4",
        "--without-gossip",
    ]
    subprocess.Popen(
        command, env=os.environ | {"BENCH_REDIS": url, "C_FORCE_ROOT": "1"}, stdout=subprocess.DEVNULL
    )
    drive({"chain5": chain5, "fan8": fan8})
