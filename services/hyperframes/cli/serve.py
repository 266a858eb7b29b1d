"""Runs one service or agent. The local stack starts this module directly, to spare the command line's imports."""

import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from hyperframes.protocol import names
from hyperframes.protocol.errors import SetupError
from hyperframes.sdk import lifecycle
from hyperframes.sdk.settings import Settings

if TYPE_CHECKING:
    from hyperframes.sdk.agent import Agent


def load_agent(project: Path, run: str) -> Agent:
    """Import the `module:attribute` that a contract's `run` names."""
    from hyperframes.sdk.agent import Agent

    module, _, attribute = run.partition(":")
    if str(project) not in sys.path and not module.startswith("hyperframes."):
        sys.path.insert(0, str(project))
    try:
        agent = getattr(import_module(module), attribute, None)
    except Exception as error:
        own = [at for at in traceback.extract_tb(error.__traceback__) if at.filename.startswith(str(project))]
        place = f" at {Path(own[-1].filename).relative_to(project)}:{own[-1].lineno}" if own else ""
        raise SetupError(f"cannot import {module}{place}: {type(error).__name__}: {error}") from error
    if not isinstance(agent, Agent):
        raise SetupError(f"{run} is not an Agent; correct `run` in agents.yaml")
    return agent


def serve(name: str) -> NoReturn:
    settings = Settings.of(name)
    if name in names.SERVICES:
        lifecycle.run(settings, import_module(f"hyperframes.{name}.main").main)
    from hyperframes.protocol.contracts import MCP_BRIDGE

    run = settings.get("RUN") or declared_run(settings)
    (_bridge(settings) if run == MCP_BRIDGE else load_agent(settings.project, run)).run(name)


def _bridge(settings: Settings) -> Agent:
    from hyperframes.protocol.team import load_team
    from hyperframes.sdk.mcp_bridge import Bridge
    from hyperframes.sdk.watch import read_files

    contract = load_team(read_files(settings.project), only=settings.name).agents.get(settings.name)
    if contract is None or contract.mcp is None:
        raise SetupError(f"{settings.name} has no `mcp` in agents.yaml; add its command or url")
    return Bridge(settings.name, contract.mcp, contract.env)


def declared_run(settings: Settings) -> str:
    from hyperframes.protocol.documents import suggestion
    from hyperframes.protocol.team import load_team
    from hyperframes.sdk.watch import read_files

    agents, name = load_team(read_files(settings.project)).agents, settings.name
    if name not in agents:
        raise SetupError(
            f"there is no service or agent {name!r}; {suggestion(name, [*agents, *names.SERVICES])}"
        )
    if (run := agents[name].run) is None:
        raise SetupError(f"{name} has no `run` in agents.yaml; add one such as `run: my_module:agent`")
    return run


def main(name: str) -> NoReturn:
    try:
        serve(name)
    except SetupError as refusal:
        print(f"error: {refusal.message}", file=sys.stderr, flush=True)
        os._exit(lifecycle.EXIT_SETUP)


if __name__ == "__main__":
    main(sys.argv[1])
