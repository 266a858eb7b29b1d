"""Reads of one run: from Redis while it lives, and from the ledger before and after."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from hyperframes.engine import archive
from hyperframes.engine.archive import Ended
from hyperframes.engine.core import decisions, views
from hyperframes.engine.core.state import Question, Run, Tree
from hyperframes.engine.heartbeats import Heartbeats
from hyperframes.engine.store import Store
from hyperframes.protocol import ids, runs
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.frames import VerifiedFrame, moment
from hyperframes.protocol.runs import Event, EventPage, RunView, TaskView, Waiting
from hyperframes.protocol.wire import User
from hyperframes.sdk.ledger import Ledger

PAGE_BYTES = 900 * 1024

_EVENT = msgspec.json.Decoder(Event)
_LARGE_ARCHIVE_SECONDS = 2.0


class _Queued(NamedTuple):
    """A start that is on record and that no engine has taken yet."""

    start: VerifiedFrame


class Queries:
    def __init__(self, store: Store, ledger: Ledger, heartbeats: Heartbeats) -> None:
        self._store, self._ledger, self._heartbeats = store, ledger, heartbeats
        self._large: dict[str, Ended] = {}

    def view(self, tree: Tree, run: Run, user: User) -> RunView:
        beats, output = self._heartbeats, runs.sees_payloads(user, tree.origin.user.id)
        return views.run(tree, run, output=output, silent=beats.silent, working=beats.working)

    async def _find(self, identifier: str, kinds: str | list[str]) -> Tree | Ended | _Queued:
        """The tree's rows of these kinds or names. A run only moves on, so it cannot slip between the looks."""
        tree_id = runs.root_of(identifier)
        if isinstance(kinds, str):
            rows = await self._store.rows_of_kinds(tree_id, "hp" + kinds)
        else:
            [rows] = await self._store.rows([(tree_id, ["h", "p", *kinds])])
        if rows:
            return Tree.from_rows(rows)
        if note := await archive.latest(self._ledger, tree_id):
            if ended := await self._read(note):
                return ended
        elif start := await archive.queued_start(self._ledger, tree_id):
            return _Queued(start)
        raise views.no_such_run(identifier)

    async def _read(self, note: VerifiedFrame) -> Ended | None:
        """A long log is read a page at a time, so its archive is kept for a moment."""
        name = note.header.frame_id
        if note.record.payload is not None and name in self._large:
            return self._large[name]
        ended = await archive.read(self._ledger, note)
        if ended and len(ended.detail.events) > 1000 and len(self._large) < 8:
            self._large[name] = ended
            asyncio.get_running_loop().call_later(_LARGE_ARCHIVE_SECONDS, self._large.pop, name, None)
        return ended

    async def _find_for(
        self, user: User, run_id: str, kinds: str | list[str]
    ) -> tuple[Tree | Ended | _Queued, str]:
        found = await self._find(run_id, kinds)
        if (owner := _owner(found)) != user.id and not runs.inspects_all(user):
            raise views.no_such_run(run_id)
        return found, owner

    async def run(self, user: User, query: runs.RunQuery) -> RunView:
        found, owner = await self._find_for(user, query.run_id, "rt")
        if isinstance(found, Tree):
            return self.view(found, views.find_run(found, query.run_id), user)
        if isinstance(found, Ended):
            return found.view(query.run_id, output=runs.sees_payloads(user, owner))
        return _queued_view(found.start, query.run_id)

    async def events(self, user: User, query: runs.EventsQuery) -> EventPage:
        run_id, after = query.run_id, query.after
        found, owner = await self._find_for(user, run_id, "r" if "." in run_id else ["r0"])
        if isinstance(found, _Queued):
            _queued_view(found.start, run_id)
            return EventPage([], owner, after, more=False, ended=False)
        lines: Iterable[bytes | msgspec.Raw]
        if isinstance(found, Tree):
            view, family = views.summary(found, views.find_run(found, run_id)), _live_family(found)
            until = min(after + query.limit, view.last_event_id)
            lines = await self._store.events(found.origin.id, after, until)
            if len(lines) < until - after:  # It has just been archived.
                return await self.events(user, query)
        else:
            view, lines = found.view(run_id, output=False), found.detail.events[after : after + query.limit]
            family = {child.run_id: child.parent_run_id for child in found.detail.children}
        events, size = [], 0
        for line in lines:
            if size and size + len(line) > PAGE_BYTES:
                break
            event, size, after = _EVENT.decode(line), size + len(line), after + 1
            if _within(event.run_id, run_id, family) and (seen := event.seen_by(user, owner)):
                events.append(seen)
        more = after < view.last_event_id
        return EventPage(events, owner, after, more, ended=not more and view.status in runs.ENDED)

    async def task(self, user: User, query: runs.TaskQuery) -> TaskView:
        token_id = query.confirm_id.partition("_")[2].partition("-")[0]
        found = await self._find(query.confirm_id, ["t" + token_id])
        if not isinstance(found, Tree) or not found.tokens:
            raise decisions.already_decided()
        found = await self._find(query.confirm_id, ["t" + token_id, "r" + found.tokens[token_id].run])
        if not isinstance(found, Tree):
            raise decisions.already_decided()
        return views.task(found, *decisions.open_question(found, query.confirm_id, user))

    async def artifact(self, user: User, query: runs.ArtifactQuery) -> bool:
        try:
            found = await self._find(query.run_id, ["m" + query.artifact_id])
            if isinstance(found, _Queued):
                return False
            marks = found.marks if isinstance(found, Tree) else found.detail.marks
            if query.artifact_id not in marks or runs.sees_payloads(user, _owner(found)):
                return query.artifact_id in marks
            found = await self._find(query.run_id, "t")
        except RejectedError:
            return False
        return isinstance(found, Tree) and any(
            isinstance(token.wait, Question)
            and query.artifact_id in ids.artifact_ids(token.wait.show)
            and not views.objection(found, token.wait, user)
            for token in found.tokens.values()
        )


def _owner(found: Tree | Ended | _Queued) -> str:
    if isinstance(found, Tree):
        return found.origin.user.id
    return found.run.user if isinstance(found, Ended) else found.start.seal.user.id


def _live_family(tree: Tree) -> dict[str, str | None]:
    name = tree.origin.run_id
    return {name(run.key): run.parent and name(run.parent) for run in tree.runs.values()}


def _within(run_id: str | None, ancestor: str, parents: dict[str, str | None]) -> bool:
    while "." in ancestor and run_id and run_id != ancestor:
        run_id = parents.get(run_id)
    return run_id is not None


def _queued_view(start: VerifiedFrame, run_id: str) -> RunView:
    if run_id != archive.tree_of(start):
        raise views.no_such_run(run_id)
    since = moment(start.seal.received_at)
    wait = Waiting(
        run_id=run_id,
        activity_id="",
        cause="queued",
        on="the engine",
        since=since,
        deadline=since,
        clears="an engine takes it next; if none does, see hyperframes status",
    )
    return RunView(
        run_id=run_id,
        status="RUNNING",
        workflow=start.payload().get("workflow") or "emit",
        user=start.seal.user.id,
        context_id=start.header.context_id,
        started_at=since,
        waiting=[wait],
        open_waits=1,
    )
