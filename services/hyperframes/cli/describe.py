"""Looks at an agent's code in a process of its own, under the agent's own interpreter.

Run as a module with an agent's name and `run`, it prints a Description.
"""

import ast
import inspect
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import msgspec

from hyperframes.protocol.errors import HyperFramesError, SetupError
from hyperframes.sdk.stack import module_command

_MUTATORS = frozenset(
    {
        "append",
        "appendleft",
        "add",
        "extend",
        "insert",
        "update",
        "setdefault",
        "pop",
        "remove",
        "discard",
        "clear",
    }
)


class SkillCode(msgspec.Struct):
    name: str
    version: str | None
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any]


class Description(msgspec.Struct):
    error: str | None = None
    skills: list[SkillCode] = []
    breaches: list[tuple[str, str]] = []
    """Skill, and how its code breaks the contract."""
    state: list[tuple[str, int, str, str]] = []
    """File, line, skill, and the global that it changes."""


def describe(project: Path, name: str, entry: Mapping[str, Any]) -> Description:
    """`entry` has the contract's `run`, and perhaps `python` and `env`."""
    python = str(Path(entry["python"]).expanduser()) if entry.get("python") else sys.executable
    environment = {key: os.path.expandvars(str(value)) for key, value in (entry.get("env") or {}).items()}
    try:
        command = module_command("describe", name, str(entry["run"]), python=python)
        done = subprocess.run(
            command, cwd=project, env=os.environ | environment, capture_output=True, timeout=120
        )
        return msgspec.json.decode(done.stdout, type=Description)
    except (OSError, subprocess.TimeoutExpired) as error:
        return Description(f"cannot run {python}: {getattr(error, 'strerror', 'it takes too long')}")
    except msgspec.DecodeError:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return Description(f"{python} cannot load the agent ({last}); install HyperFrames there too")


def _describe_here(name: str, run: str) -> Description:
    from hyperframes.cli.serve import load_agent
    from hyperframes.protocol.team import load_team
    from hyperframes.sdk.watch import read_files

    agent, found = load_agent(Path.cwd(), run), Description()
    for (skill, version), code in agent.skills.items():
        summary = (inspect.getdoc(code.function) or "").split("\n\n")[0].replace("\n", " ")
        try:
            found.skills.append(SkillCode(skill, version, summary, code.input_schema(), code.output_schema()))
        except Exception as error:
            raise SetupError(
                f"the types of {skill} have no JSON Schema: {str(error).splitlines()[0]}"
            ) from error
        found.state += [
            (file, line, skill, variable) for file, line, variable in changed_globals(code.function)
        ]
    with suppress(HyperFramesError, KeyError):
        found.breaches = agent.breaches(load_team(read_files(Path.cwd()), only=name).agents[name])
    return found


def changed_globals(function: Callable[..., Any]) -> Iterator[tuple[str, int, str]]:
    """Where a function, or one of its module's that it calls, changes a module-level variable."""
    function = inspect.unwrap(function)
    file = Path(inspect.getsourcefile(function) or "")
    if not file.is_file():
        return
    definitions = [
        n for n in ast.parse(file.read_bytes()).body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    unvisited, pending = {node.name: node for node in definitions}, [function.__name__]
    while pending:
        if (definition := unvisited.pop(pending.pop(), None)) is None:
            continue
        nodes = list(ast.walk(definition))
        local = {n.arg for n in nodes if isinstance(n, ast.arg)}
        local |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        pending += [n.func.id for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)]
        for node in nodes:
            if variable := _changes(node, local, function.__globals__):
                yield os.path.relpath(file), getattr(node, "lineno", 1), variable


def _changes(node: ast.AST, local: set[str], module: Mapping[str, Any]) -> str | None:
    if isinstance(node, ast.Global):
        return node.names[0]
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return None
    base: ast.expr = node
    while isinstance(base, ast.Attribute | ast.Subscript):
        base = base.value
    if not isinstance(base, ast.Name) or base.id in local or base.id not in module:
        return None
    # `update` on a list or dict is state. On a database client it is just the skill's job.
    is_container = type(module[base.id]).__module__ in ("builtins", "collections") and not inspect.ismodule(
        module[base.id]
    )
    calls_mutator = is_container and isinstance(node, ast.Attribute) and node.attr in _MUTATORS
    return base.id if calls_mutator or not isinstance(node.ctx, ast.Load) else None


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        try:
            description = _describe_here(*sys.argv[1:3])
        except SetupError as refusal:
            description = Description(refusal.message)
    sys.stdout.buffer.write(msgspec.json.encode(description))
