"""HyperFrames beside DBOS, LangGraph, Celery and Temporal: the same workloads, one after another, on this machine.

Run it with `./dev compare`. Each peer is tried at several levels of concurrency, in as many processes as there
are cores, and its best figure counts. Every result of every run is checked.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import servers

from hyperframes.cli.benchmarks import runs
from hyperframes.cli.benchmarks.figures import Report
from hyperframes.cli.servers import cache_folder

HERE = Path(__file__).parent
PEERS = {
    "DBOS": (servers.postgres, (2, 4, 16)),
    "LangGraph": (servers.postgres, (1, 2, 8)),
    "Celery": (servers.redis, (4, 16)),
    "Temporal": (servers.temporal, (16,)),
}
COLUMNS = ("chain5 runs/s", "fan8 runs/s", "chain5 alone, p50 ms")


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


def measure_peer(name: str, python: Path, seconds: float) -> tuple[float, float, float]:
    server, levels = PEERS[name]
    with server() as address:
        start = [python, f"on_{name.lower()}.py", address]
        [alone] = trial([*start, "chain5", 1, seconds], 1)
        chain5, fan8 = (
            max(
                sum(each["rate"] for each in trial([*start, workload, level, seconds], os.cpu_count() or 1))
                for level in levels
            )
            for workload in ("chain5", "fan8")
        )
    print(f"{name}: {chain5:.0f}, {fan8:.0f}, {alone['p50_ms']:.1f}", file=sys.stderr)
    return chain5, fan8, alone["p50_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(PEERS), help=f"of {', '.join(PEERS)}")
    parser.add_argument("--seconds", type=float, default=5, help="the length of each of a peer's trials")
    arguments = parser.parse_args()
    python = peers_python()
    rows = {name: measure_peer(name, python, arguments.seconds) for name in arguments.peers}
    best = [max(row[column] for row in rows.values()) for column in (0, 1)]
    runs.measure(report := Report())
    ours = {figure.name: figure.value for figure in report.figures}
    sdk = ours["chain5 through the SDK"], ours["fan8 through the SDK"], ours["chain5 alone, p50"]
    print(f"| | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for name, (chain5, fan8, alone) in ({"HyperFrames": sdk} | rows).items():
        print(f"| {name} | {chain5:.0f} | {fan8:.0f} | {alone:.1f} |")
    print(f"\nAgainst the best peer: chain5 {sdk[0] / best[0]:.1f}x, fan8 {sdk[1] / best[1]:.1f}x, ", end="")
    print(f"chain5 through HTTP {ours['chain5 through HTTP'] / best[0]:.1f}x")


if __name__ == "__main__":
    main()
