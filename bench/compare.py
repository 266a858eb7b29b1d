"""HyperFrames beside DBOS, LangGraph, Celery and Temporal: the same workloads, one after another, on this machine.

Run it with `./dev compare`. Each system is tried at several levels of concurrency, a peer in as many processes as
there are cores, and its best figure counts. A machine's speed drifts, so ratios are taken within each round.
Every result of every run is checked.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import servers
import uvloop

from hyperframes.cli.benchmarks.figures import scratch_stack
from hyperframes.cli.benchmarks.loads import Work, alone, http_client, load, running
from hyperframes.cli.servers import NATS, cache_folder, find
from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack

HERE = Path(__file__).parent
PEERS = {
    "DBOS": (servers.postgres, (2, 4, 16)),
    "LangGraph": (servers.postgres, (1, 2, 8)),
    "Celery": (servers.redis, (4, 16)),
    "Temporal": (servers.temporal, (16,)),
}
COLUMNS = ("chain5 runs/s", "fan8 runs/s", "chain5 alone, p50 ms")
OUR_LEVELS = (256, 512)

Row = tuple[float, float, float]


def peers_python() -> Path:
    folder, uv = cache_folder() / "peers", [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", folder, "-r", HERE / "requirements.txt"]
    subprocess.run([*uv, *install], check=True)
    return folder / "bin" / "python"


def trial(command: list[object], processes: int) -> list[dict[str, float]]:
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "cwd": HERE / "peers",
    }
    with ExitStack() as stack:
        children = []
        for _ in range(processes):
            children.append(child := stack.enter_context(servers.process(command, **pipes)))
            if "ready\n" not in iter(child.stdout.readline, ""):
                raise SystemExit(f"this failed in {pipes['cwd']}: {' '.join(map(str, command))}")
        for child in children:
            print(file=child.stdin, flush=True)
        return [json.loads(child.stdout.readline()) for child in children]


def measure_peer(name: str, python: Path, seconds: float) -> Row:
    server, levels = PEERS[name]
    with server() as address:
        start = [python, f"on_{name.lower()}.py", address]
        [single] = trial([*start, "chain5", 1, seconds], 1)
        chain5, fan8 = (
            max(
                sum(each["rate"] for each in trial([*start, workload, level, seconds], os.cpu_count() or 1))
                for level in levels
            )
            for workload in ("chain5", "fan8")
        )
    return chain5, fan8, single["p50_ms"]


async def measure_ours(stack: Stack, seconds: float) -> dict[str, Row]:
    async def best(work: Work) -> float:
        rates = []
        for level in OUR_LEVELS:
            await load(work, 1, level)
            count, taken = await load(work, seconds, level)
            rates.append(count / taken)
        return max(rates)

    async def row(client: Client) -> Row:
        chain5 = running(client, "chain5")
        throughput = await best(chain5), await best(running(client, "fan8"))
        return *throughput, median(await alone(chain5, 100))

    async with Client.connect(project=stack.project) as direct, http_client(stack) as remote:
        return {"SDK": await row(direct), "HTTP": await row(remote)}


def one_round(peers: list[str], servers_of_ours: list[str], python: Path, seconds: float) -> dict[str, Row]:
    rows = {name: measure_peer(name, python, seconds) for name in peers}
    for program in servers_of_ours:
        settings = {"HYPERFRAMES_NATS_SERVER": program} if program else {}
        version = ".".join(map(str, find(NATS, print, os.environ | settings).version))
        with scratch_stack(settings=settings) as stack:
            for way, row in uvloop.run(measure_ours(stack, seconds)).items():
                rows[f"HyperFrames, {way}, NATS {version}"] = row
    print(rows, file=sys.stderr)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(PEERS), help=f"of {', '.join(PEERS)}")
    parser.add_argument("--seconds", type=float, default=3, help="the length of each trial")
    parser.add_argument("--rounds", type=int, default=3, help="how often to measure everything")
    parser.add_argument("--nats", action="append", default=[], help="a further nats-server to measure on")
    given = parser.parse_args()
    python = peers_python()
    gc.freeze()
    rounds = [one_round(given.peers, ["", *given.nats], python, given.seconds) for _ in range(given.rounds)]
    print(f"| | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for name in rounds[0]:
        cells = [f"{median(rows[name][column] for rows in rounds):.0f}" for column in range(len(COLUMNS))]
        for column in () if name in PEERS else (0, 1):
            ratios = [rows[name][column] / max(rows[peer][column] for peer in given.peers) for rows in rounds]
            cells[column] += f", **{median(ratios):.1f}x** ({min(ratios):.1f} to {max(ratios):.1f})"
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
