"""The pure engine with a stand-in for its shell: a dict for Redis, a list for the bus, and a clock to turn."""

import itertools
import json
from functools import cache

import yaml

from hyperframes.engine.core import lifecycle, views
from hyperframes.engine.core.inputs import (
    Begin,
    ChoreDone,
    Concluded,
    Control,
    Effects,
    Noted,
    Reply,
    Wake,
    World,
)
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import ROOT, Call, Chore, Origin, Question, Tree, Value
from hyperframes.engine.decide import decide
from hyperframes.protocol import runs, wire
from hyperframes.protocol.compose import Parent
from hyperframes.protocol.contracts import AgentContract, Team
from hyperframes.protocol.durations import milliseconds, parse_duration
from hyperframes.protocol.wire import Link, Sealed, User
from hyperframes.protocol.workflow_checks import check_workflows
from hyperframes.protocol.workflows import Workflow

RUN = "ctx-" + "0" * 32
START = 1_800_000_000_000
OWNER, ADMIN = User("olga"), User("root", ("admin",))
ANALYST, OPERATOR = User("ana", ("analyst",)), User("otto", ("operator",))

CONTRACTS = """
counter:
  responsibility_scope: Counts.
  skills:
    bump: &counting
      input_schema: &count
        type: object
        required: [n]
        properties: {n: {type: integer}, note: {type: string}, maybe: {type: [string, "null"]}}
      output_schema: {<<: *count, error_handling: {on_missing_input: structured_error}}
    lenient:
      input_schema: *count
      output_schema: {<<: *count, error_handling: {on_missing_input: fallback_value, fallback_value: {n: -1}}}
    cached: {<<: *counting, cache: 1h}
primary: {responsibility_scope: Counts first., standby: spare, skills: {guarded: *counting}}
spare: {responsibility_scope: Counts otherwise., skills: {guarded: *counting}}
distribution-agent:
  responsibility_scope: Delivers.
  skills:
    deliver: {input_schema: {}, output_schema: {error_handling: {on_missing_input: structured_error}}}
"""


@cache
def team():
    return Team(
        {name: AgentContract.model_validate(raw) for name, raw in yaml.safe_load(CONTRACTS).items()}, {}
    )


def workflows(*sources):
    parsed = [Workflow.model_validate(yaml.safe_load(s) if isinstance(s, str) else s) for s in sources]
    return {workflow.id: workflow for workflow in parsed}


def cite(frame_id):
    return Parent(Link(frame_id, "hash"), Sealed(b"header", b"seal", b"proof"))


def reply_to(call, payload=None, *, status="ok", metadata=None, request=None, expects=(), artifacts=()):
    """By default what an agent that adds one would answer."""
    if payload is None:
        asked = json.loads(call.payload)
        payload = asked | {"n": asked["n"] + 1} if "n" in asked else {}
    request = request or call.frame_id
    value = Value(wire.to_json(payload), (cite(f"re:{request}"),), metadata or {})
    return Reply(call.id, request, f"re:{request}", status, value, artifacts, expects)


def failure_of(call, code="skill_failure", *, retryable=True, **more):
    return reply_to(
        call, {"code": code, "message": f"it said {code}", "retryable": retryable}, status="error", **more
    )


class Rig:
    def __init__(self, *sources, input=None, artifacts=(), **origin):
        """The first source is the workflow to run."""
        known = workflows(*sources)
        assert [found for found in check_workflows(known, team()) if found.severity == "error"] == []
        self.definition = Definition.parse(Definition(next(iter(known)), known).source)
        self.now, self.silent, self.replayed_at = START, set(), 0
        self.rows, self.index, self.log = {}, set(), []
        self.outbox, self.sent, self.stops, self.recalls, self.notes = [], [], [], [], []
        self.confirmed, self.archived, self.frames = {}, False, itertools.count()
        origin = Origin(
            id=RUN, anchor=START, user=OWNER, definition=self.definition.hash, start=cite("start"), **origin
        )
        self.tree = lifecycle.new_tree(origin, self.definition, START)
        self.feed(Begin(Value(wire.to_json({"n": 0} if input is None else input)), artifacts))

    def commit(self, given):
        effects = Effects()
        decide(
            self.definition, self.tree, given, World(self.now, team(), self.silent, self.replayed_at), effects
        )
        for name, row in self.tree.take_changes().items():
            self.rows.pop(name, None) if row is None else self.rows.update({name: wire.pack(row)})
        self.index = {name for name in self.index | set(effects.listings) if effects.listings.get(name, True)}
        self.log += effects.events
        self.archived = effects.archived
        return effects

    def feed(self, given):
        """Commit an input, and do at once all that needs no agent."""
        pending = [given]
        while pending:
            effects = self.commit(pending.pop(0))
            self.stops += effects.stops
            self.recalls += effects.recalls
            for name, (item, _) in effects.sends.items():
                if isinstance(item, Call):
                    self.outbox.append(item)
                    self.sent.append(item)
                    self.confirmed[name] = ()
                else:
                    self.notes += [] if isinstance(item, Chore) else [item]
                    pending.append(outcome_of(item))
            if effects.conclude and not pending:
                pending.append(
                    Concluded(self.tree.progress.generation, not lifecycle.unfinished_business(self.tree))
                )
        return self

    def crash(self):
        self.tree, self.confirmed = Tree.from_rows(self.rows), {}
        return self

    def work(self, answer=reply_to):
        """Answer calls until none is left."""
        while self.outbox:
            self.feed(answer(self.outbox.pop(0)))
        return self

    def wait(self, duration):
        until = self.now + milliseconds(parse_duration(duration))
        while not self.archived and self.tree.progress.due <= until:
            self.now = max(self.now + 1, self.tree.progress.due)
            self.feed(Wake(self.confirmed))
        self.now = max(self.now, until)
        return self

    def order(self, request, user=OWNER, replies=()):
        return Control(request, user, Link(f"control-{next(self.frames)}", "hash"), (), tuple(replies))

    def control(self, request, user=OWNER, replies=()):
        return self.feed(self.order(request, user, replies))

    def decide(self, operation, task=None, *, user=ADMIN, **more):
        task = task or self.task
        return self.control(runs.Decide(task.confirm_id, operation, task.shown_hash, **more), user)

    def signal(self, event, body=None, user=OWNER):
        return self.control(runs.Signal(RUN, event, body), user)

    @property
    def tasks(self):
        asking = [token for token in self.tree.tokens.values() if isinstance(token.wait, Question)]
        return [
            views.task(self.tree, token, token.wait) for token in sorted(asking, key=lambda t: t.wait.number)
        ]

    @property
    def task(self):
        [task] = self.tasks
        return task

    @property
    def view(self):
        return views.run(self.tree, self.tree.runs[ROOT], output=True, silent=self.silent, working=())

    @property
    def status(self):
        return self.tree.runs[ROOT].status

    @property
    def output(self):
        assert self.status == "COMPLETED", self.view
        return json.loads(self.tree.runs[ROOT].output)

    @property
    def error(self):
        return self.tree.runs[ROOT].error

    def events(self, kind):
        return [event for event in self.log if event.type == kind]

    def starts(self, activity):
        return sum(event.activity_id == activity for event in self.events("activity_started"))

    @property
    def payloads(self):
        return [json.loads(call.payload) for call in self.sent]


def outcome_of(item):
    if not isinstance(item, Chore):
        return Noted(item.seed)
    if item.job == "fold":
        return ChoreDone(item.id, Value(item.value.raw, (cite(f"fold:{item.id}"),), item.value.metadata))
    return ChoreDone(item.id, Value(b'{"$artifact":{}}', item.value.cites))


def flow(*activities, id="main", **more):
    return {"id": id, "activities": list(activities), **more}


def bump(id, input="${input}", **more):
    return {"id": id, "type": "TASK", "skill": "bump", "input": input} | more


def human(id, **more):
    return {
        "id": id,
        "type": "HUMAN",
        "availableOperations": ["CONFIRM", "REJECT", "BACKWARD", "DELEGATE"],
    } | more


def each(id, items, *activities, **more):
    return {"id": id, "type": "FOR_EACH", "items": items, "activities": list(activities), **more}


def parallel(id, **branches):
    return {"id": id, "type": "PARALLEL", "branches": branches}


def event(id, *names, **config):
    return {"id": id, "type": "AGENT_EVENT", "waitConfig": {"events": list(names), **config}}


def child(id, workflow, **more):
    return {"id": id, "type": "SUBPROCESS", "workflow": workflow, **more}
