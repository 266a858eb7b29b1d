"""`hyperframes drill`: the three go-live tests, on a scratch copy of the project."""

import asyncio
import tempfile
from pathlib import Path

import typer

from hyperframes.cli.display import Json, plain, print_json, say
from hyperframes.protocol import names
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.stack import Stack, copy_project

# The copy takes free ports, and starts no run but the drill's own.
_ISOLATED = {"HYPERFRAMES_PORT": "", "HYPERFRAMES_GRPC_PORT": "", "HYPERFRAMES_SCHEDULES": "off"}


def drill(json: Json = False) -> None:
    """Kill the finance agent, forge frames and read another agent's memory, on a scratch copy of the project."""
    from hyperframes.cli.drill_tests import run_tests
    from hyperframes.cli.samples import write_samples

    say("Starting a scratch copy of the project, with keys and data of its own.")
    with tempfile.TemporaryDirectory(prefix="hyperframes-drill-") as scratch:
        project = copy_project(Settings.of(names.LOCAL).project, Path(scratch, "project"))
        # Without channels, no rule can send the drill's report to real people.
        (project / "channels.yaml").unlink(missing_ok=True)
        samples = write_samples(Path(scratch, "samples"))
        with Stack(project, _ISOLATED) as stack:
            results = asyncio.run(run_tests(stack, samples))
    passed = all(result.passed for result in results)
    if json:
        print_json({"passed": passed, "tests": results})
    else:
        for result in results:
            verdict = "PASS" if result.passed else "FAIL"
            print(f"{verdict}  {result.name:<9} {result.seconds:5.2f} s  {plain(result.detail)}")
    raise typer.Exit(0 if passed else 1)
