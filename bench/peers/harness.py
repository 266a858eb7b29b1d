"""Drives one peer's workflows. compare.py starts each peer as: ADDRESS WORKLOAD IN_FLIGHT SECONDS."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Count = dict[str, Any]

NOTE = "x" * 1000
STEPS_ADDED = {"chain5": 5, "fan8": 3}


def address() -> str:
    return sys.argv[1]


def add_one(count: Count) -> Count:
    return {"n": count["n"] + 1, "note": count["note"]}


def drive(workflows: dict[str, Callable[[Count], Count]]) -> None:
    """Warm up, say so, wait for the word, and then keep that many runs going for that long."""
    workload, in_flight, seconds = sys.argv[2], int(sys.argv[3]), float(sys.argv[4])
    numbers = itertools.count()

    def keep_going(until: float) -> list[float]:
        times = []
        while (start := time.perf_counter()) < until:
            n = next(numbers)
            if workflows[workload]({"n": n, "note": NOTE}) != {"n": n + STEPS_ADDED[workload], "note": NOTE}:
                raise SystemExit(f"{workload} gave a wrong result")
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(in_flight) as threads:
        list(threads.map(keep_going, [time.perf_counter() + 1] * in_flight))
        print("ready", flush=True)
        sys.stdin.readline()
        start = time.perf_counter()
        times = [taken for part in threads.map(keep_going, [start + seconds] * in_flight) for taken in part]
    rate = len(times) / (time.perf_counter() - start)
    print(json.dumps({"rate": rate, "p50_ms": statistics.median(times) * 1000}), flush=True)
    sys.stdin.readline()
