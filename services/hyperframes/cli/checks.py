"""`check`, `contracts sync` and `rules test`: working on a project's files with no stack."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from hyperframes.cli import baseline
from hyperframes.cli.describe import describe
from hyperframes.cli.display import Json
from hyperframes.cli.plan import prepare_state
from hyperframes.protocol import names
from hyperframes.protocol.documents import Problem, ProjectError
from hyperframes.protocol.errors import BadInputError
from hyperframes.protocol.project import Project, load_project
from hyperframes.protocol.team import AGENTS_FILE
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.watch import read_files

contracts = typer.Typer(no_args_is_help=True, help="Work on the contracts in agents.yaml.")
rules = typer.Typer(no_args_is_help=True, help="Work on the routing rules.")


def check(
    against: Annotated[
        str | None,
        typer.Option(metavar="REVISION", help="Look for breaking changes since this git revision."),
    ] = None,
    accept: Annotated[
        bool, typer.Option("--accept", help="Accept changed schemas under their old versions.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Validate contracts, rules, workflows, channels and agents' code. Needs no server."""
    settings, summary = Settings.of(names.LOCAL), ""
    try:
        project = load_project(read_files(settings.project))
        before = (
            {}
            if accept
            else baseline.committed(settings, against)
            if against
            else baseline.remembered(settings)
        )
        problems = [
            *project.remarks,
            *baseline.breaking_changes(before, project),
            *_code_problems(settings, project),
        ]
        counts = {
            "agent": len(project.agents),
            "rule": len(project.rules.rules),
            "workflow": len(project.workflows),
        }
        summary = ", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())
    except ProjectError as error:
        problems = error.problems
    problems += _channel_problems(settings.project) + _model_problems(settings.project)
    passed = all(problem.warning for problem in problems)
    if passed and (settings.project / AGENTS_FILE).exists():
        with suppress(OSError):  # A read-only checkout can be checked too.
            prepare_state(settings.state)
            baseline.remember(settings, baseline.of(project))
    for problem in problems:
        print(problem, file=sys.stderr)
    if as_json:
        print(msgspec.json.encode({"ok": passed, "problems": problems}).decode())
    elif passed:
        print(f"OK: {summary}")
    raise typer.Exit(0 if passed else 1)


def _code_problems(settings: Settings, project: Project) -> Iterator[Problem]:
    own = {n: a for n, a in project.agents.items() if a.run and not a.run.startswith("hyperframes.")}
    with ThreadPoolExecutor(4) as threads:
        entries = {name: agent.model_dump(include={"run", "python", "env"}) for name, agent in own.items()}
        described = threads.map(lambda name: describe(settings.project, name, entries[name]), own)
    for name, code in zip(own, described, strict=True):
        if code.error:
            yield project.problem(name, ("run",), code.error)
        for skill, how in code.breaches:
            yield project.problem(name, ("skills", skill), how)
        for skill in {skill.name for skill in code.skills} - own[name].skills.keys():
            message = f"{skill} has no contract, so nobody can call it; run `hyperframes contracts sync`"
            yield project.problem(name, ("skills",), message, warning=True)
        for file, line, skill, variable in code.state:
            message = (
                f"{skill} keeps state in the global `{variable}`, which mixes users' requests, differs "
                "between replicas and is lost in a crash; use ctx.memory"
            )
            yield Problem(file, line, message, warning=True)


def _channel_problems(folder: Path) -> list[Problem]:
    if not (folder / "channels.yaml").exists():
        return []
    from hyperframes.agents.distribution.channels import ChannelError, check_channels

    try:
        check_channels(folder)
    except ChannelError as error:
        parts = [line.split(":", 2) for line in str(error).splitlines()]
        return [Problem(file, int(line), message.strip()) for file, line, message in parts]
    return []


def _model_problems(folder: Path) -> list[Problem]:
    if not (folder / "models.yaml").exists():
        return []
    from hyperframes.agents.llm import providers

    try:
        providers.load(folder)
    except BadInputError as error:
        file, line, message = error.message.split(":", 2)
        return [Problem(file, int(line), message.strip())]
    return []


@contracts.command()
def sync(
    file: Annotated[Path, typer.Option(help="The contracts file to write into.")] = Path(AGENTS_FILE),
    only_check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit with 1 if it is stale.")
    ] = False,
) -> None:
    """Write the schemas of Python skills and MCP tools into agents.yaml. Comments and everything else in it stay."""
    from hyperframes.cli.sync import synchronise

    settings = Settings.of(names.LOCAL)
    changed = synchronise(settings.project, settings.project / file, write=not only_check)
    print(
        "\n".join(f"{'stale' if only_check else 'wrote'}: {skill}" for skill in changed)
        or f"{file} is up to date"
    )
    raise typer.Exit(1 if changed and only_check else 0)


@rules.command("test")
def test_rules(
    agent: str,
    skill: str,
    payload: Annotated[str, typer.Option(metavar="JSON|@FILE")] = "{}",
    metadata: Annotated[str, typer.Option(metavar="JSON|@FILE")] = "{}",
    role: Annotated[list[str] | None, typer.Option(help="The user's roles. By default admin.")] = None,
    user: str = "tester",
    sender: Annotated[
        str, typer.Option(help="Or engine, for a workflow's step, or a declared sender.")
    ] = "gateway",
    at: Annotated[datetime | None, typer.Option(help="The anchor, in UTC. By default now.")] = None,
    version: str | None = None,
    as_json: Json = False,
) -> None:
    """Explain what the router would do with a sample frame. Nothing is sent."""
    from hyperframes.cli.inputs import read_json
    from hyperframes.router.rehearsal import Sample, rehearse

    project = load_project(read_files(Settings.of(names.LOCAL).project))
    given = read_json(payload, "--payload"), read_json(metadata, "--metadata")
    outcome = rehearse(project, Sample(agent, skill, *given, user, role or ["admin"], sender, at, version))
    print(msgspec.json.encode(outcome).decode() if as_json else outcome.text())
