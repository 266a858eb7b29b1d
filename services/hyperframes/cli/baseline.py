"""Catching a change that breaks a skill's callers but keeps its version."""

import subprocess
from collections.abc import Iterator

import msgspec

from hyperframes.protocol.contracts import Team
from hyperframes.protocol.documents import Problem
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.schemas import JsonSchema, misfits
from hyperframes.protocol.team import AGENTS_FILE, BUILT_IN, DocumentedTeam, load_team
from hyperframes.provisioner.keystore import write_private
from hyperframes.sdk.settings import Settings
from hyperframes.sdk.watch import read_files

Baseline = dict[str, tuple[JsonSchema, JsonSchema]]
"""Input and output schema by "agent skill version"."""


def of(team: Team) -> Baseline:
    return {
        f"{skill.agent} {skill.name} {version}": (schemas.input_schema, schemas.output_schema)
        for skill in team.skills.values()
        for version, schemas in {skill.contract.version: skill.contract, **skill.contract.versions}.items()
    }


def remembered(settings: Settings) -> Baseline:
    """The contracts as they were when a check last passed here, or else when a stack first ran them."""
    path = settings.state / "contracts.json"
    return msgspec.json.decode(path.read_bytes(), type=Baseline) if path.exists() else {}


def remember(settings: Settings, baseline: Baseline) -> None:
    write_private(settings.state / "contracts.json", msgspec.json.encode(baseline))


def committed(settings: Settings, revision: str) -> Baseline:
    command = ["git", "show", "--end-of-options", f"{revision}:./{AGENTS_FILE}"]
    shown = subprocess.run(command, cwd=settings.project, capture_output=True, check=False)
    if shown.returncode:
        raise SetupError(
            f"cannot read {AGENTS_FILE} at {revision}: {shown.stderr.decode(errors='replace').strip()}"
        )
    return of(load_team({**read_files(settings.project), AGENTS_FILE: shown.stdout}))


def breaking_changes(before: Baseline, team: DocumentedTeam) -> Iterator[Problem]:
    for key, (takes, gives) in of(team).items():
        agent, skill, version = key.split()
        if key not in before or team.homes[agent].file.startswith(BUILT_IN):
            continue
        changes = [("input_schema", how) for how in misfits(before[key][0], takes, strict=True)]
        changes += [("output_schema", how) for how in misfits(gives, before[key][1], strict=True)]
        for schema, how in changes:
            yield team.problem(
                agent,
                ("skills", skill, schema),
                f"a breaking change to {skill} keeps version {version} ({how}); raise `version` and keep the old "
                "schemas under `versions`, or, if nothing uses it yet, run `hyperframes check --accept`",
            )
