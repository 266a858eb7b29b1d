"""Random definitions under crashes, duplicates, delays, reordering and lost commits."""

import itertools
import random
from collections import Counter
from zlib import crc32

from msgspec.structs import replace

from hyperframes.engine.core import lifecycle, listings
from hyperframes.engine.core.inputs import Concluded, Control, Refused, Reply, Wake
from hyperframes.engine.core.machine import RESEND_MS
from hyperframes.engine.core.state import NEVER, ROOT, Breather, Call, Chore, Listen, Question, Tree
from hyperframes.protocol import runs
from hyperframes.protocol.errors import Failure, RejectedError
from hyperframes.protocol.workflow_outline import Outline
from hyperframes.protocol.workflows import Workflow
from tests.unit.engine.rig import ADMIN, RUN, Rig, bump, each, failure_of, flow, outcome_of, reply_to


class Author:
    """Writes workflows. A tame one has a single right answer, whatever the order of things."""

    def __init__(self, rng, tame):
        self.rng, self.tame, self.numbers = rng, tame, itertools.count()

    def project(self):
        leaf = self.workflow("leaf", [] if self.tame else ["leaf"], 1)
        return [self.workflow("main", ["leaf"], 3), leaf]

    def workflow(self, name, callees, depth):
        source = flow(*self.block(callees, depth, "input", least=2), id=name)
        if self.tame:
            return source | {"guards": {"maxAge": "3000d"}}
        self.add_routes(source)
        limits = {
            "maxSteps": self.rng.choice([8, 60]),
            "maxDepth": 2,
            "maxBackwardCount": self.rng.randrange(3),
        }
        return source | {"guards": limits | ({"maxDuration": "20m"} if self.rng.random() < 0.2 else {})}

    def block(self, callees, depth, source, least=1):
        activities = []
        for _ in range(self.rng.randint(least, 3)):
            activities.append(self.activity(f"a{next(self.numbers)}", callees, depth, source))
            source = activities[-1]["id"] if activities[-1].get("skill") else source
        return activities

    def activity(self, name, callees, depth, source):
        rng, given = self.rng, f"${{{source}}}"
        kinds = [
            "task",
            "task",
            "skills",
            "human",
            "timer",
            "set",
            *(["event", "spare", "fail"] * (not self.tame)),
        ]
        kinds += ["parallel", "each", *(["child", "scene"] * bool(callees))] * 2 * (depth > 0)
        patient = {"timeout": "1000d"} if self.tame else {}
        match rng.choice(kinds):
            case "task":
                return bump(name, given, **patient)
            case "spare":
                return bump(name, given, skill="guarded", timeout="5s")
            case "skills":
                return {"id": name, "type": "TASK", "skills": ["bump", "bump"], "input": given, **patient}
            case "human":
                operations = ["CONFIRM", "REJECT", "BACKWARD", "SPECIAL_FORWARD", "DELEGATE"]
                more = patient or {"onTimeout": rng.choice(["ESCALATE", "CONFIRM"]), "notify": "chat"}
                return {"id": name, "type": "HUMAN", "show": given, "availableOperations": operations, **more}
            case "timer":
                return {
                    "id": name,
                    "type": "TIMER",
                    "duration": rng.choice(["1s", "1h"]),
                    "next": [],
                    "saveAs": "t",
                }
            case "set":
                return {"id": name, "type": "SET", "value": given}
            case "fail":
                return {"id": name, "type": "FAIL", "message": "no", "when": f"$.{source}.n == 2"}
            case "event":
                config = {"events": ["x", "y"], "mergeStrategy": rng.choice(["ANY", "ALL"]), "timeout": "1m"}
                return {"id": name, "type": "AGENT_EVENT", "waitConfig": config}
            case "parallel":
                branches = {b: self.block(callees, depth - 1, source, least=0) for b in "lr"}
                return {"id": name, "type": "PARALLEL", "branches": branches}
            case "each":
                items = [{"n": n} for n in range(rng.choice([0, 2, 3, 18 if depth == 1 else 1]))]
                body = self.block(callees, depth - 1, "item")
                return each(
                    name, items, *body, concurrency=rng.choice([1, 2, 64]), failFast=rng.random() < 0.5
                )
            case "child":
                return {"id": name, "type": "SUBPROCESS", "workflow": rng.choice(callees), "input": given}
        scene = {"sceneGroupId": rng.choice(callees), "sceneGroupContextInjection": {"n": f"${{{source}.n}}"}}
        return {
            "id": name,
            "type": "TASK",
            "sgHumanStrategy": rng.choice(["SCENE_DRIVE", "CRITICAL_PAUSE"]),
            **scene,
        }

    def add_routes(self, source):
        places = Outline(Workflow.model_validate(source)).places
        for place in places:
            raw = source
            for step in place.location:
                raw = raw[step]
            targets = ["END", *(other.activity.id for other in places if place.way_to(other))]
            if self.rng.random() < 0.25:
                test = self.rng.choice(["$.input.n == 0", "$.input.n > 0", f"$.{raw['id']}.n < 4"])
                raw["next"] = [{"condition": test, "to": self.rng.choice(targets)}]
                raw |= {"defaultFlow": self.rng.choice(targets)} if self.rng.random() < 0.7 else {}
            if self.rng.random() < 0.15:
                raw["onError"] = self.rng.choice(targets)


def stable(value):
    """An output without the times at which timers happened to fire."""
    if isinstance(value, dict):
        return {key: stable(inner) for key, inner in value.items() if key != "fired_at"}
    return [stable(inner) for inner in value] if isinstance(value, list) else value


class Simulation(Rig):
    def __init__(self, seed, *, tame, rough):
        self.rng, self.tame, self.rough = random.Random(seed + 1), tame, rough
        self.network, self.ledger, self.asked, self.answers = [], [], {}, {}
        self.counted, self.backup, self.conclusion = set(), None, None
        super().__init__(*Author(random.Random(seed), tame).project(), notify=None if tame else "chat")

    def chance(self, share):
        return self.rough and self.rng.random() < share

    def feed(self, given):
        waiter = self.tree.waiter(given.wait_id) if isinstance(given, Reply) else None
        call, before = waiter and waiter.wait, len(self.log)
        try:
            effects = self.commit(given)
        except RejectedError:
            assert isinstance(given, Control)
            assert not self.tree.changed and len(self.log) == self.tree.progress.events, (
                "a refusal changed the run"
            )
            return
        if isinstance(given, Reply | Control):
            self.ledger.append(given)
        if call and given.status == "ok":
            assert call.idempotency_key not in self.counted, "two results counted for one step"
            self.counted.add(call.idempotency_key)
        self.check(self.log[before:])
        if self.chance(0.1):
            self.crash()  # Between the commit and the sends.
            return
        for name, (item, _) in effects.sends.items():
            self.send(name, item)
        if effects.conclude:
            self.network.append(
                Concluded(self.tree.progress.generation, not lifecycle.unfinished_business(self.tree))
            )

    def send(self, name, item):
        if not isinstance(item, Call):
            # The shell does not send what is still on its way, or repeats alone could fill the network.
            return self.network.extend(each for each in [outcome_of(item)] if each not in self.network)
        assert item.idempotency_key not in self.counted, "a step whose result was taken ran again"
        content = item.receiver, item.skill, item.payload
        assert self.asked.setdefault(item.frame_id, content) == content, "one frame id, two requests"
        if self.chance(0.05):
            return self.network.append(Refused(name, Failure("overloaded", "later", True, "unavailable")))
        self.confirmed[name] = ()
        if item.frame_id not in self.answers:
            luck = 1 if self.tame else self.rng.random()
            fault = self.rng.choice(
                [("skill_failure", True), ("outcome_unknown", False), ("bad_input", False)]
            )
            answer = failure_of(item, fault[0], retryable=fault[1]) if luck < 0.15 else reply_to(item)
            self.answers[item.frame_id] = None if luck < 0.03 else answer
        return self.network.extend(filter(None, [self.answers[item.frame_id]]))

    def step(self):
        rng = self.rng
        if self.network and not self.chance(0.25):
            index = rng.randrange(len(self.network)) if self.rough else 0
            return self.feed(self.network[index] if self.chance(0.15) else self.network.pop(index))
        if self.chance(0.05):
            return self.fail_over()
        if (order := self.someone_acts()) and (self.tame or rng.random() < 0.8):
            return self.network.append(order)
        self.now = max(self.now, min(self.tree.progress.due, self.now + (5000 if self.network else NEVER)))
        return self.feed(Wake(self.confirmed))

    def someone_acts(self):
        rng, tasks = self.rng, self.tasks
        if self.tame:
            return tasks and self.order(self.steady_answer(rng.choice(tasks)), ADMIN)
        if rng.random() < 0.008:
            return self.order(runs.Cancel(self.tree.origin.run_id(rng.choice(list(self.tree.runs)))))
        if rng.random() < (0.5 if self.status == "FAILED" and self.tree.progress.generation < 3 else 0.02):
            late = [
                self.answers.get(call.frame_id) for t in self.tree.tokens.values() for call in t.abandoned
            ]
            return self.order(runs.Retry(RUN), replies=filter(None, late))
        if rng.random() < 0.5 and any(isinstance(token.wait, Listen) for token in self.tree.tokens.values()):
            return self.order(runs.Signal(RUN, rng.choice("xy"), {"n": 1}))
        if not tasks or len(self.log) > 1500:  # In the end people give up, and the run must still end.
            return None
        task = rng.choice(tasks)
        operation = rng.choice(task.available_operations[:2] * 2 + task.available_operations)
        target = rng.choice(task.targets.get(operation) or ["someone"])
        data = None if operation == "RESUME" else {"n": 7}
        return self.order(
            runs.Decide(task.confirm_id, operation, task.shown_hash, target, "why", data), ADMIN
        )

    def steady_answer(self, task):
        """Depends on the task alone. Some first visits send work back, where that can cancel nothing else."""
        token = self.tree.waiter(task.confirm_id.partition("_")[2])
        first = token.id == token.run and f"#{token.at}" not in self.tree.values[token.id]
        back = first and task.targets.get("BACKWARD") and crc32(task.confirm_id.encode()) % 2
        operation = "RESUME" if task.reason_code else "BACKWARD" if back else "CONFIRM"
        return runs.Decide(task.confirm_id, operation, task.shown_hash)

    def fail_over(self):
        """Go back to what a replica had, and replay the ledger from there."""
        if self.backup is None:
            self.backup = (
                dict(self.rows),
                set(self.index),
                list(self.log),
                set(self.counted),
                len(self.ledger),
            )
            return
        self.rows, self.index, self.log, self.counted, low_water = self.backup
        self.backup, replay, self.ledger = None, self.ledger[low_water:], self.ledger[:low_water]
        self.network = [given for given in self.network if not isinstance(given, Concluded)]
        self.crash()
        for given in replay:
            self.feed(replace(given, promised=True) if isinstance(given, Control) else given)

    def finish(self):
        for _ in range(100_000):
            if self.archived:
                assert self.index == set(), "an archived run is still listed"
                return self
            self.step()
        raise AssertionError(f"the run did not end: {self.view}")

    def check(self, events):
        tree = self.tree
        assert [event.id for event in events] == list(
            range(len(self.log) - len(events) + 1, len(self.log) + 1)
        )
        if self.archived:
            return
        stored, held = Tree.from_rows(self.rows).all_rows(), tree.all_rows()
        unstored = {
            name: (stored.get(name), held.get(name))
            for name in stored | held
            if stored.get(name) != held.get(name)
        }
        assert not unstored, f"a change was not stored: {unstored}"
        self.check_waits()
        decided = Counter(
            e.data["confirmId"]
            for e in (self.log if any(e.type == "human_decided" for e in events) else ())
            if e.type == "human_decided" and e.data["operation"] != "DELEGATE"
        )
        assert max(decided.values(), default=1) == 1, "a task was decided twice"
        if tree.runs[ROOT].ended:
            assert self.log[-1].run_id == RUN and self.log[-1].type in runs.END_EVENTS, (
                "events follow the end"
            )
            assert all(run.ended for run in tree.runs.values()), "a child outlives its parent"
            assert tree.progress.due < NEVER

    def check_waits(self):
        tree, pauses, listed = self.tree, Counter(), set()
        for token in tree.tokens.values():
            wait, done = token.wait, token.id == ROOT and self.status == "COMPLETED"
            working = [child for child in tree.children.get(token.id, {}).values() if not child.halted]
            assert token.halted or done or wait or working, f"{token} waits for nothing"
            if not wait or token.halted:
                continue
            assert tree.progress.due <= wait.deadline < NEVER, "a deadline would be missed"
            if isinstance(wait, Chore) or (isinstance(wait, Call) and wait.frame_id and not wait.sent):
                assert tree.progress.due <= self.now + RESEND_MS, "an outbox entry would be forgotten"
            if isinstance(wait, Question):
                listed |= set(listings.task_entries(tree.origin, wait))
            if not isinstance(wait, Call | Chore | Breather) and token.role != "errand":
                around = tree.enclosing(token.run)
                pauses.update(
                    run.key
                    for run in around[
                        : 1 + next(i for i, r in enumerate(around) if not r.parent or not r.pauses_parent)
                    ]
                )
        assert {key: run.pauses for key, run in tree.runs.items() if run.pauses} == pauses
        assert {name for name in self.index if name.startswith("t")} == listed, "the task list is wrong"
        for run in tree.runs.values():
            limit = self.definition.plans[run.plan].limits["steps"]
            assert run.parent or run.spent.get("steps", 0) <= limit + run.granted.get("steps", 0)
