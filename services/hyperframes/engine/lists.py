"""Reads across runs: pages of runs, and of the tasks that a user may decide."""

import asyncio

from hyperframes.engine import archive
from hyperframes.engine.core import listings, views
from hyperframes.engine.core.state import ROOT, Question, Tree
from hyperframes.engine.queries import PAGE_BYTES
from hyperframes.engine.store import Store
from hyperframes.protocol import names, runs, wire
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.runs import People, RunPage, RunsQuery, RunView, TaskPage, TasksQuery, TaskView
from hyperframes.protocol.wire import User
from hyperframes.sdk.ledger import Ledger

_LIVE, _PAST = "live:", "past:"
_MOST_SCANS = 20


class Lists:
    def __init__(self, store: Store, ledger: Ledger) -> None:
        self._store, self._ledger = store, ledger

    async def runs(self, user: User, query: RunsQuery) -> RunPage:
        owner = query.user if runs.inspects_all(user) else user.id
        if query.user not in (None, owner):
            return RunPage([])
        found: list[RunView] = []
        cursor: str | None = query.cursor or _LIVE
        for _ in range(_MOST_SCANS):
            if cursor is None or len(found) >= query.limit:
                break
            source = self._past if cursor.startswith(_PAST) else self._live
            more, cursor = await source(query, owner, cursor[len(_LIVE) :], query.limit - len(found))
            found += more
        return RunPage(list({view.run_id: view for view in found}.values()), cursor)

    async def _live(
        self, query: RunsQuery, owner: str | None, beyond: str, room: int
    ) -> tuple[list[RunView], str | None]:
        shelf = listings.runs_of(owner) if owner else listings.ALL_RUNS
        shelf = listings.ENDED_RUNS if query.status in runs.ENDED else shelf
        size = max(room, 200)
        entries = await self._store.shelves([shelf], beyond, size, newest_first=True)
        heads = await self._store.rows(
            [(entry.partition("|")[2], ("h", "p", "r" + ROOT)) for entry in entries]
        )
        found: list[RunView] = []
        for entry, rows in zip(entries, heads, strict=True):
            tree = Tree.from_rows(rows) if rows else None
            view = views.summary(tree, tree.runs[ROOT]) if tree else None
            if view and query.status in (None, view.status) and query.workflow in (None, view.workflow):
                found += [view] if owner in (None, view.user) else []
            if len(found) == room:
                return found, _LIVE + entry
        if len(entries) == size:
            return found, _LIVE + entries[-1]
        return found, _PAST if query.status is None or query.status in runs.ENDED else None

    async def _past(
        self, query: RunsQuery, owner: str | None, cursor: str, room: int
    ) -> tuple[list[RunView], str | None]:
        wanted = {"status": query.status, "workflow": query.workflow}
        search = SearchQuery(
            kind="note",
            sender=names.ENGINE,
            skill=archive.SKILL,
            user=owner,
            metadata={name: value for name, value in wanted.items() if value},
            erased=False,
            limit=room,
            cursor=cursor or None,
        )
        notes, page = await self._ledger.page(search)
        current = await asyncio.gather(*map(self._is_current, notes))
        found = [archive.head(note).run for note, keep in zip(notes, current, strict=True) if keep]
        return found, page.cursor and _PAST + page.cursor

    async def _is_current(self, note: VerifiedFrame) -> bool:
        """False for an end that a retry has undone."""
        facts = note.header.metadata
        if facts["status"] == "COMPLETED":
            return True
        [rows] = await self._store.rows([(str(facts["run_id"]), ("h", "p"))])
        if rows:
            return Tree.from_rows(rows).progress.generation == facts["generation"]
        latest = await archive.latest(self._ledger, str(facts["run_id"]))
        return latest is not None and latest.header.frame_id == note.header.frame_id

    async def tasks(self, user: User, query: TasksQuery) -> TaskPage:
        beyond = query.cursor or ""
        if query.run_id:
            open_tasks, last = await self._tasks_of_run(query.run_id), None
        else:
            open_tasks, last = await self._tasks_on_shelves(user, beyond, query.limit)
        found: list[TaskView] = []
        size = 0
        for entry, tree, question in open_tasks:
            if entry <= beyond or views.objection(tree, question, user):
                continue
            view = views.task(tree, tree.tokens[question.id.partition("-")[0]], question)
            size += len(wire.to_json(view))
            if found and (len(found) == query.limit or size > PAGE_BYTES):
                return TaskPage(found, beyond)
            found.append(view)
            beyond = entry
        return TaskPage(found, last)

    async def _tasks_of_run(self, run_id: str) -> list[tuple[str, Tree, Question]]:
        rows = await self._store.rows_of_kinds(runs.root_of(run_id), "hprt")
        tree = Tree.from_rows(rows) if rows else None
        run = tree.runs.get(run_id.partition(".")[2] or ROOT) if tree else None
        if tree is None or run is None:
            return []
        asked = [wait for _, wait in views.open_waits(tree, run) if isinstance(wait, Question)]
        return sorted(
            ((listings.task_entry(tree.origin, q), tree, q) for q in asked), key=lambda found: found[0]
        )

    async def _tasks_on_shelves(
        self, user: User, beyond: str, limit: int
    ) -> tuple[list[tuple[str, Tree, Question]], str | None]:
        mine = listings.tasks_of(People((user.id,), user.roles))
        shelves = [listings.ALL_TASKS] if "admin" in user.roles else mine
        entries = await self._store.shelves(shelves, beyond, limit, newest_first=False)
        addresses = [entry.rpartition("|")[2].partition("_")[::2] for entry in entries]
        tokens = await self._store.rows(
            [(tree, ("h", "p", "t" + wait.partition("-")[0])) for tree, wait in addresses]
        )
        found: list[tuple[str, Tree, Question]] = []
        wanted = []
        for entry, (tree_id, wait_id), rows in zip(entries, addresses, tokens, strict=True):
            tree = Tree.from_rows(rows) if rows else None
            if tree and (token := tree.waiter(wait_id)) and isinstance(token.wait, Question):
                found.append((entry, tree, token.wait))
                wanted.append((tree_id, ("h", "p", "r" + token.run)))
        for (_, tree, _), rows in zip(found, await self._store.rows(wanted), strict=True):
            tree.runs = Tree.from_rows(rows).runs if rows else {}
        return [task for task in found if task[1].runs], entries[-1] if len(entries) == limit else None
