"""Checking a rule against the team: whatever would make it never fire, or fail on every frame."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hyperframes.protocol import names
from hyperframes.protocol.contracts import Schemas, Skill, Team
from hyperframes.protocol.documents import Location, suggestion
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.expressions import Path
from hyperframes.protocol.rules import WEEKDAYS, RouteToAgent, Rule, mapping_of

_QUOTED_WORD = re.compile(r"""["'](\w{3,9})["']""")


class Flaw(NamedTuple):
    at: Location
    message: str
    warning: bool = False


def routed_skill(team: Team, action: RouteToAgent) -> Skill:
    skills = list(team.agents[action.agent].skills) if action.agent in team.agents else [""]
    if action.skill is None and len(skills) > 1:
        message = f"{action.agent} has several skills; add `skill:` with one of {', '.join(skills)}"
        raise RejectedError(message, code="ambiguous_skill")
    return team.skill(action.agent, action.skill or skills[0])


def flaws(rule: Rule, team: Team) -> Iterator[Flaw]:
    yield from _in_match(rule, team)
    yield from _in_weekdays(rule)
    if rule.test:
        yield from _unknown_fields(rule, team, ("condition",), rule.test.paths)
    for index, action in enumerate(rule.actions):
        if mapping := mapping_of(action):
            yield from _unknown_fields(rule, team, ("actions", index), mapping.paths)
        if isinstance(action, RouteToAgent):
            yield from _in_route(action, team, ("actions", index))


def _in_match(rule: Rule, team: Team) -> Iterator[Flaw]:
    match = rule.match
    members = {*team.agents, *team.senders, *names.SERVICES, names.LOCAL}
    for field in ("receiver", "sender"):
        if (name := getattr(match, field)) and name not in members:
            yield Flaw(("match", field), f"there is no {name!r}; {suggestion(name, members)}")
    if _sees_only_requests(rule) and match.receiver in team.agents:
        skills, owner = set(team.agents[match.receiver].skills), f"{match.receiver} has"
    else:
        skills, owner = {skill for _, skill in team.skills} | set(names.ENGINE_SKILLS), "there is"
    if match.skill and match.skill not in skills:
        yield Flaw(("match", "skill"), f"{owner} no such skill; {suggestion(match.skill, skills)}")


def _in_weekdays(rule: Rule) -> Iterator[Flaw]:
    if rule.test and any(path.steps == ("anchor", "weekday") for path in rule.test.paths):
        words = _QUOTED_WORD.findall(rule.test.source)
        near = [(w, day) for w in words for day in WEEKDAYS if day.startswith(w.capitalize()) and w != day]
        if near or not set(words) & set(WEEKDAYS):
            example = near[0][1] if near else "Saturday"
            yield Flaw(("condition",), f'$.anchor.weekday is a name such as "{example}"; write it so', True)


def _sees_only_requests(rule: Rule) -> bool:
    return rule.match.kind == "request" or not (rule.match.kind or rule.match.sender)


def _unknown_fields(rule: Rule, team: Team, at: Location, paths: tuple[Path, ...]) -> Iterator[Flaw]:
    """Only a warning, since a payload may have more fields than its schema lists."""
    match = rule.match
    if not _sees_only_requests(rule) or match.receiver not in team.agents:
        return
    skills = [s for name, s in team.agents[match.receiver].skills.items() if match.skill in (None, name)]
    accepted: list[Schemas] = [each for skill in skills for each in (skill, *skill.versions.values())]
    listed = [each.input_schema.get("properties") for each in accepted]
    if not listed or not all(listed):
        return
    known = {name for properties in listed for name in properties or ()}
    for field in dict.fromkeys(str(p.steps[1]) for p in paths if p.root == "input" and len(p.steps) > 1):
        if field not in known:
            yield Flaw(
                at, f"the input of {match.receiver} has no {field!r}; {suggestion(field, known)}", True
            )


def _in_route(action: RouteToAgent, team: Team, at: Location) -> Iterator[Flaw]:
    try:
        skill = routed_skill(team, action)
    except RejectedError as error:
        yield Flaw(at, error.message)
        return
    if action.payload_mapping is not None:
        for field in skill.contract.input_schema.get("required", ()):
            if field not in action.payload_mapping:
                message = f"{skill.agent}.{skill.name} requires {field!r}; add it to the payload_mapping"
                yield Flaw((*at, "payload_mapping"), message, True)
