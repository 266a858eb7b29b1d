"""Entries of the index of live runs and open tasks. Within one shelf they sort by time."""

from functools import lru_cache

from hyperframes.engine.core.state import Origin, Question
from hyperframes.protocol import ids
from hyperframes.protocol.runs import People

ALL_RUNS = "r|"
ENDED_RUNS = "e|"
"""Those that have ended and are not yet in the archive."""
ALL_TASKS = "t|"


@lru_cache(maxsize=1024)
def runs_of(user_id: str) -> str:
    return f"r{ids.digest(user_id)[:12]}|"


def tasks_of(people: People) -> list[str]:
    names = [*(f"user {user}" for user in people.users), *(f"role {role}" for role in people.roles)]
    return [f"t{ids.digest(name)[:12]}|" for name in names]


def run_entries(origin: Origin) -> list[str]:
    entry = f"{origin.anchor:011x}|{origin.id}"
    guest = [f"{guests_of(origin.context_id)}{entry}"] if origin.id != origin.context_id else []
    return [ALL_RUNS + entry, runs_of(origin.user.id) + entry, *guest]


def guests_of(context_id: str) -> str:
    """The runs that rules started within a context."""
    return f"c{context_id}|"


def ended_entry(origin: Origin) -> str:
    return f"{ENDED_RUNS}{origin.anchor:011x}|{origin.id}"


def task_entry(origin: Origin, question: Question) -> str:
    return f"{question.since:011x}{question.number:06x}|{origin.address(question)}"


def task_entries(origin: Origin, question: Question) -> list[str]:
    entry = task_entry(origin, question)
    return [shelf + entry for shelf in (ALL_TASKS, *tasks_of(question.people))]
