"""A model-and-tool loop against a server that answers at once: the platform's own time, and its storage."""

import subprocess
import sys
import time
from pathlib import Path
from typing import IO, cast

from hyperframes.cli.benchmarks.figures import (
    Report,
    cpu_seconds,
    expect,
    percentile,
    scratch_stack,
    stored_bytes,
)
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk import BlockingClient
from hyperframes.sdk.stack import Stack

_SERVER = Path(__file__).parents[4] / "bench" / "scripted_model.py"
_WARM_UP, _SHORT, _LONG = 10, 50, 200
_STORES = (".blk", ".aof")
_WORKFLOW = """
id: loop
llmConfig: {provider: scripted, model: counter}
activities:
  - id: count
    type: LLM_AGENT
    prompt: ${input.to}
    tools: [bump]
    outputSchema: {type: object, required: [n, gaps]}
"""


def measure(report: Report) -> None:
    if not _SERVER.exists():
        raise SetupError("the models suite needs a clone of the repository; run `./dev bench models` in one")
    with subprocess.Popen(
        [sys.executable, _SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        address = cast(IO[str], server.stdout).readline().strip()
        files = {
            "workflows/loop.yaml": _WORKFLOW,
            "models.yaml": f"providers: {{scripted: {{base_url: '{address}'}}}}",
        }
        with scratch_stack(files=files) as stack, BlockingClient.connect(project=stack.project) as client:
            _, (_, _, short), (gaps, cpu, stored) = (
                _loop(stack, client, n) for n in (_WARM_UP, _SHORT, _LONG)
            )
    report("own time for a model-and-tool round, p50", percentile(gaps, 0.5), "ms", "< 15")
    report("own time for a model-and-tool round, p95", percentile(gaps, 0.95), "ms")
    report("CPU of the whole stack for a round", cpu * 1000, "ms")
    report(f"written by NATS and Redis in a {_LONG}-round loop", stored / 1000, "KB/round")
    report(f"the same, against a {_SHORT}-round loop", stored / short, "times", "< 1.1")


def _loop(stack: Stack, client: BlockingClient, rounds: int) -> tuple[list[float], float, float]:
    """Each round's milliseconds outside the model, and the CPU seconds and stored bytes of an average one."""
    stored, cpu = stored_bytes(stack, *_STORES), _cpu(stack)
    run = client.run("loop", {"to": rounds}, timeout=120)
    cpu = _cpu(stack) - cpu
    expect(run.error, None, "the loop's error")
    expect((run.output["n"], len(run.output["gaps"])), (rounds, rounds), "the loop's result and rounds")
    time.sleep(1)  # The run's archive follows its result.
    return run.output["gaps"], cpu / rounds, (stored_bytes(stack, *_STORES) - stored) / rounds


def _cpu(stack: Stack) -> float:
    return sum(cpu_seconds(service.pid) for service in stack.status().services if service.pid)
