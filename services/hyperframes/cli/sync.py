"""Writing the schemas of an agent's code into its contract."""

import asyncio
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from hyperframes.cli.describe import Description, SkillCode, describe
from hyperframes.protocol.contracts import McpServer
from hyperframes.protocol.documents import Document, suggestion
from hyperframes.protocol.errors import SetupError

_SCHEMAS = ("input_schema", "output_schema")


def synchronise(project: Path, file: Path, *, write: bool) -> list[str]:
    """Gives the skills whose contract differed from the code."""
    if not file.exists():
        raise SetupError(f"there is no {file.name} here; start one with `hyperframes init`")
    source = Document(file.name, file.read_bytes())
    plain = source.data or {}
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    document, changed = yaml.load(file), []
    for name, entry in (plain.get("agents") or {}).items():
        if not isinstance(entry, dict) or not (entry.get("run") or entry.get("mcp")):
            continue
        code = _describe_mcp(source, name, entry) if entry.get("mcp") else describe(project, name, entry)
        if code.error:
            raise SetupError(f"{name}: {code.error}")
        for skill in code.skills:
            before = (entry.get("skills") or {}).get(skill.name) or {}
            if updates := _updates(before, skill, code.skills):
                changed.append(f"{name}.{skill.name}")
                _apply(document["agents"][name], skill.name, updates)
    if changed and write:
        text = StringIO()
        yaml.dump(document, text)
        draft = file.with_name(f".{file.name}.new")
        draft.write_text(text.getvalue())
        draft.chmod(file.stat().st_mode)
        draft.replace(file.resolve())
    return changed


def _describe_mcp(source: Document, name: str, entry: dict[str, Any]) -> Description:
    from hyperframes.sdk import mcp_bridge

    server = source.parse(McpServer, entry["mcp"], ("agents", name, "mcp"))
    env = {key: str(value) for key, value in (entry.get("env") or {}).items()}
    try:
        tools = asyncio.run(mcp_bridge.discover(server, env))
    except SetupError as error:
        return Description(error.message)
    wanted = list(map(mcp_bridge.skill_name, tools if server.tools is None else server.tools))
    if absent := [skill for skill in wanted if skill not in tools]:
        return Description(f"the MCP server has no tool {absent[0]!r}; {suggestion(absent[0], tools)}")
    return Description(
        skills=[
            SkillCode(skill, None, tool.description or "", tool.input_schema, mcp_bridge.output_schema(tool))
            for skill, tool in tools.items()
            if skill in wanted
        ]
    )


def _updates(before: dict[str, Any], skill: SkillCode, skills: list[SkillCode]) -> dict[tuple[str, ...], Any]:
    """New values by their place in the skill's contract."""
    current = str(before.get("version", "1.0" if before else skill.version or "1.0"))
    if skill.version is None and any((s.name, s.version) == (skill.name, current) for s in skills):
        return {}
    place = () if skill.version in (None, current) else ("versions", str(skill.version))
    versions = {str(version): schemas for version, schemas in (before.get("versions") or {}).items()}
    old = versions.get(place[1], {}) if place else before
    handling = (old.get("output_schema") or {}).get(
        "error_handling", {"on_missing_input": "structured_error"}
    )
    new: dict[str, Any] = dict(
        zip(_SCHEMAS, (skill.input_schema, skill.output_schema | {"error_handling": handling}), strict=True)
    )
    if not before and not place:
        new = {"description": skill.description, "version": skill.version} | new
    return {(*place, key): value for key, value in new.items() if value and old.get(key) != value}


def _apply(agent: CommentedMap, skill: str, updates: dict[tuple[str, ...], Any]) -> None:
    skills = agent["skills"] = agent.get("skills") or CommentedMap()
    # A contract may be an alias of another, which must stay as it is.
    shared = sum(other is skills.get(skill) for other in skills.values()) > 1
    contract = skills[skill] = CommentedMap(skills[skill]) if shared else skills.get(skill) or CommentedMap()
    for (*place, key), value in updates.items():
        target = contract
        for part in place:
            known = next((existing for existing in target if str(existing) == part), part)
            target = target.setdefault(known, CommentedMap())
        target[key] = _styled(value)


def _styled(value: Any) -> Any:
    """Short parts go on one line, as a person would write them."""
    if not isinstance(value, dict | list):
        return value
    styled = CommentedSeq(map(_styled, value)) if isinstance(value, list) else CommentedMap()
    if isinstance(value, dict):
        styled.update({key: _styled(value[key]) for key in sorted(value, key=lambda key: key == "$defs")})  # type: ignore[union-attr]
    if len(repr(value)) < 90:
        styled.fa.set_flow_style()
    return styled
