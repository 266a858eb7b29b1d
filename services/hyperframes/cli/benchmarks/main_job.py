"""The main job as a user meets it: whole commands, from start to exit."""

import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from hyperframes.cli.benchmarks.figures import Report, WrongResultError, expect
from hyperframes.cli.samples import write_samples
from hyperframes.sdk.stack import Stack, module_command

_INPUT = {"campaign_id": "PROMO-2024-SUMMER", "budget": 6_000_000}


def timed(stack: Stack, *arguments: str) -> float:
    """The seconds that a command takes to write a report into `out`."""
    pdf = stack.project / "out" / "report.pdf"
    pdf.unlink(missing_ok=True)
    command, start = module_command("main", *arguments, "--out", "out"), time.perf_counter()
    done = subprocess.run(
        command, cwd=stack.project, env=stack.environment, capture_output=True, text=True, check=False
    )
    taken = time.perf_counter() - start
    if done.returncode:
        raise WrongResultError(f"hyperframes {arguments[0]} failed: {done.stderr.strip()[-500:]}")
    expect(pdf.read_bytes()[:5], b"%PDF-", "the start of report.pdf")
    return taken


def measure(report: Report) -> None:
    with tempfile.TemporaryDirectory(prefix="hyperframes-bench-") as folder:
        stack = Stack(Path(folder))
        report(
            "demo from a stopped stack, median of 3",
            statistics.median(timed(stack, "demo") for _ in range(3)),
            "s",
            "< 6",
        )
        samples = write_samples(Path(folder) / "samples")
        files = [f"--file={name}={path.resolve()}" for name, path in (report.files or samples.files).items()]
        given = json.dumps(_INPUT | {"currency": "GBP"} if report.files else samples.input)
        with stack:
            times = [timed(stack, "run", "campaign-report", *files, "--input", given) for _ in range(6)]
        report("run campaign-report, the first after `up`", times[0], "s", "< 1")
        report("run campaign-report, median of 5 more", statistics.median(times[1:]), "s", "< 1")
