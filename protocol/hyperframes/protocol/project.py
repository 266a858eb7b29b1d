"""A whole project: its team, rules and workflows, checked against each other."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from hyperframes.protocol.contracts import Skill
from hyperframes.protocol.documents import Document, Location, Problem, ProjectError, suggestion
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.rule_checks import Flaw, flaws, routed_skill
from hyperframes.protocol.rule_sets import RuleSet
from hyperframes.protocol.rules import RouteToAgent, Rule, StartWorkflow
from hyperframes.protocol.team import BUILT_IN, DEBUGGING, DocumentedTeam, Files, load_team
from hyperframes.protocol.workflow_checks import check_workflows
from hyperframes.protocol.workflow_models import LLM_AGENT
from hyperframes.protocol.workflows import LlmAgent, Workflow

_Placed = tuple[Document, Location]


class Project(DocumentedTeam):
    """Made by `load_project`. It never changes; a reload makes another."""

    def __init__(self, team: DocumentedTeam, files: Files) -> None:
        super().__init__(team.agents, team.senders, team.homes)
        self.files = {path: content for path, content in files.items() if not path.startswith(DEBUGGING)}
        self.digest = digest_of(self.files)
        """What a seal calls the rule set."""
        self.rules = RuleSet(())
        self.workflows: dict[str, Workflow] = {}
        self.workflow_files: dict[str, str] = {}
        self.remarks: list[Problem] = []
        """What `check` reports although the project can run."""

    def workflow(self, name: str) -> Workflow:
        if found := self.workflows.get(name):
            return found
        message = f"there is no workflow {name[:100]!r}; {suggestion(name[:100], self.workflows)}"
        raise RejectedError(message, code="unknown_workflow")

    def routed_skill(self, action: RouteToAgent) -> Skill:
        return routed_skill(self, action)


def digest_of(files: Files) -> str:
    listing = "".join(f"{sha256(files[path]).hexdigest()} {path}\n" for path in sorted(files))
    return sha256(listing.encode()).hexdigest()[:32]


def load_project(files: Files) -> Project:
    """Raises a ProjectError with every problem found. A project's own rule or workflow replaces a built-in one."""
    project = Project(load_team(files), files)
    problems: list[Problem] = []
    workflows = _collect(files, "workflows", Workflow, "id", problems)
    rules = _collect(files, "rules", Rule, "rule_id", problems)
    if problems:
        raise ProjectError(problems)
    _adopt_workflows(project, workflows, problems)
    _adopt_rules(project, rules, problems)
    for name, sender in project.senders.items():
        for index, workflow in enumerate(sender.workflows):
            if workflow not in project.workflows:
                message = f"there is no workflow {workflow!r}; {suggestion(workflow, project.workflows)}"
                problems.append(project.problem(name, ("workflows", index), message))
    if problems:
        raise ProjectError(problems)
    return project


def _adopt_workflows(
    project: Project, found: dict[str, tuple[Workflow, _Placed]], problems: list[Problem]
) -> None:
    project.workflows = {name: workflow for name, (workflow, _) in found.items()}
    project.workflow_files = {name: document.file for name, (_, (document, _)) in found.items()}
    for finding in check_workflows(project.workflows, project):
        document, _ = found[finding.workflow][1]
        problem = document.problem(finding.location, finding.message, warning=finding.severity == "warning")
        if finding.severity != "error":
            project.remarks.append(problem)
        elif _set_aside(problem, project, problems):
            project.workflows.pop(finding.workflow, None)
    if not (llm := project.agents.get(LLM_AGENT)) or not llm.default_model:
        # The built-in workflows then do without their models' steps, at no cost to their runs.
        for name, workflow in project.workflows.items():
            if project.workflow_files[name].startswith(BUILT_IN):
                workflow.activities = [step for step in workflow.activities if not isinstance(step, LlmAgent)]


def _adopt_rules(project: Project, found: dict[str, tuple[Rule, _Placed]], problems: list[Problem]) -> None:
    usable = {name: rule for name, (rule, _) in found.items()}
    for rule, (document, at) in found.values():
        for place, message, warning in _rule_problems(rule, project) if rule.enabled else ():
            problem = document.problem((*at, *place), f"{rule.rule_id}: {message}", warning=warning)
            if warning:
                # Nobody can mend a built-in rule, and it is harmless where it reads nothing.
                project.remarks += [problem] * (not document.file.startswith(BUILT_IN))
            elif _set_aside(problem, project, problems):
                usable.pop(rule.rule_id, None)
    project.rules = RuleSet(usable.values())


def _set_aside(problem: Problem, project: Project, problems: list[Problem]) -> bool:
    """A built-in that does not fit the agent which the project put in place of ours is left out, not fatal."""
    if not problem.file.startswith(BUILT_IN):
        problems.append(problem)
        return False
    project.remarks.append(replace(problem, message=f"left out, because {problem.message}", warning=True))
    return True


def _collect(
    files: Files, folder: str, model: Any, key: str, problems: list[Problem]
) -> dict[str, tuple[Any, _Placed]]:
    found: dict[str, tuple[Any, _Placed]] = {}
    for path, content in files.items():
        try:
            if path.removeprefix(BUILT_IN).startswith(f"{folder}/"):
                for document, at, data in _entries(Document(path, content), many=model is Rule):
                    parsed = document.parse(model, data, at)
                    name = getattr(parsed, key)
                    if name in found and not (earlier := found[name][1][0].file).startswith(BUILT_IN):
                        problems.append(
                            document.problem((*at, key), f"{name!r} is also in {earlier}; rename one")
                        )
                    found[name] = parsed, (document, at)
        except ProjectError as error:
            problems += error.problems
    return found


def _entries(document: Document, *, many: bool) -> list[tuple[Document, Location, Any]]:
    if many and isinstance(document.data, list | None):
        return [(document, (index,), entry) for index, entry in enumerate(document.data or ())]
    return [(document, (), document.data)]


def _rule_problems(rule: Rule, project: Project) -> Iterator[Flaw]:
    yield from flaws(rule, project)
    for index, action in enumerate(rule.actions):
        try:
            if isinstance(action, StartWorkflow):
                project.workflow(action.workflow)
        except RejectedError as error:
            yield Flaw(("actions", index), error.message)
