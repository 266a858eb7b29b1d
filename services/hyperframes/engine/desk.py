"""Where inputs meet state: decide, commit, and only then act.

All that is ready in one turn shares one round trip to Redis. Trees are cached, and every commit is a
compare-and-set on the tree's stamp, so a stale cache or a second replica costs a retry and never a wrong
answer. Even an input that changes nothing is committed, since only the commit shows that the cache was right.
"""

import asyncio
from collections.abc import Callable
from itertools import count, islice
from typing import Protocol

from msgspec import Struct

from hyperframes.engine.core import lifecycle
from hyperframes.engine.core.inputs import Begin, Broken, Control, Effects, Forget, Input, Wake, World
from hyperframes.engine.core.plans import Definition
from hyperframes.engine.core.state import NEVER, Origin, Tree
from hyperframes.engine.decide import decide
from hyperframes.engine.store import COMMITTED, NO_DEFINITION, OUTAGE, Commit, Store
from hyperframes.protocol import wire
from hyperframes.protocol.errors import HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.wire import Expected
from hyperframes.sdk.logs import Log

_TREES_A_TURN = 512
_IDLE_MS = 10_000
_MOST_CACHED = 10_000
_MOST_DEFINITIONS = 512
_EVENTS_REMEMBERED = 256


class Seed(Struct, frozen=True):
    """What a job's tree is made from if the store has none: a new origin, or an archive."""

    definition: Definition
    origin: Origin | None = None
    rows: dict[str, bytes] = {}
    events: list[bytes] = []
    generation: str = ""

    def plant(self, now: int) -> Tree:
        if self.origin:
            return lifecycle.new_tree(self.origin, self.definition, now)
        tree = Tree.from_rows(self.rows)
        tree.changed, tree.progress.replied = tree.all_rows(), True
        return tree


class Entry:
    """A cached tree, and what this process has done about its outbox."""

    __slots__ = (
        "definition",
        "due",
        "grave",
        "id",
        "known",
        "log",
        "sending",
        "sent",
        "stamp",
        "tree",
        "used",
    )
    definition: Definition

    def __init__(self, tree_id: str) -> None:
        self.id = tree_id
        self.tree: Tree | None = None
        self.known = False
        """Whether `tree` and `grave` are what the store is believed to hold."""
        self.stamp, self.due, self.used = "", NEVER, 0
        self.grave: str | None = None
        self.log: list[bytes] = []
        """Its first events, which for a short run saves reading them back for the archive."""
        self.sending: set[str] = set()
        self.sent: dict[str, tuple[Expected, ...]] = {}


Done = Callable[[Tree | None, HyperFramesError | None], None]
"""Called after the commit, with the tree as it then is (None if there is none) and the refusal, if any."""


class Job(Struct, gc=False):
    input: Input
    done: Done | None = None
    seed: Seed | None = None
    replayed: bool = False
    refusal: HyperFramesError | None = None
    suspect: bool = False
    """It was among jobs that crashed, so it is tried alone."""


class Actor(Protocol):
    def act(self, entry: Entry, tree: Tree, effects: Effects, events: list[bytes]) -> None: ...

    def flush(self) -> None: ...

    async def has_room(self) -> None: ...


class _Turn(Struct, gc=False):
    """What one tree's jobs came to, while it is on its way to the store."""

    entry: Entry
    tree: Tree
    jobs: list[Job]
    effects: Effects
    events: list[bytes]
    stamp: str
    commit: Commit
    content: list[bytes]


class Desk:
    def __init__(self, store: Store, world: Callable[[], World], log: Log) -> None:
        self.store, self.world, self._log = store, world, log
        self.on_outage: Callable[[], None] = lambda: None
        self.on_due: Callable[[int], None] = lambda _: None
        self.entries: dict[str, Entry] = {}
        self._definitions: dict[str, Definition] = {}
        self._queue: dict[str, list[Job]] = {}
        self._work = asyncio.Event()
        self._stamps = count()
        self._swept = 0

    def submit(self, tree_id: str, job: Job) -> None:
        self._queue.setdefault(tree_id, []).append(job)
        self._work.set()

    async def settle[T](self, tree_id: str, job: Job, read: Callable[[Tree], T]) -> T | None:
        """Submit a job and read the tree as it is on commit. None if there is no such tree."""
        outcome: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

        def done(tree: Tree | None, error: HyperFramesError | None) -> None:
            if not outcome.done():
                outcome.set_exception(error) if error else outcome.set_result(read(tree) if tree else None)

        job.done = done
        self.submit(tree_id, job)
        return await outcome

    def is_behind(self) -> bool:
        """More frames had better wait in the ledger, where the routers count them."""
        return len(self._queue) > 2 * _TREES_A_TURN

    def tidy(self) -> None:
        """Give the loop a turn even if no work comes, so that idle trees leave the cache."""
        self._work.set()

    async def run(self, actor: Actor) -> None:
        while True:
            await self._work.wait()
            await actor.has_room()
            batch = {
                tree_id: self._queue.pop(tree_id) for tree_id in list(islice(self._queue, _TREES_A_TURN))
            }
            if not self._queue:
                self._work.clear()
            try:
                await self._load(batch)
                await self._turn(batch, actor)
            except OUTAGE as error:
                self._give_up(batch, error)
            self._sweep()

    async def _load(self, batch: dict[str, list[Job]]) -> None:
        unknown = []
        for tree_id, jobs in batch.items():
            if (entry := self.entries.get(tree_id)) is None:
                entry = self.entries[tree_id] = Entry(tree_id)
                # A start is almost always new. If it is not, the commit says so.
                entry.known = len(jobs) == 1 and isinstance(jobs[0].input, Begin)
            if not entry.known:
                unknown.append(entry)
        if not unknown:
            return
        for entry, (rows, grave) in zip(unknown, await self.store.load([e.id for e in unknown]), strict=True):
            entry.tree, entry.stamp, entry.due, entry.grave, entry.log = None, "", NEVER, grave, []
            try:
                if rows:
                    tree = Tree.from_rows(rows)
                    entry.definition = await self._definition(tree.origin)
                    entry.tree, entry.stamp, entry.due = tree, rows["v"].decode(), tree.progress.due
                entry.known = True
            except (ValueError, LookupError) as error:
                self._log.crash("run_unreadable", error, run_id=entry.id)
                _finish(
                    batch.pop(entry.id),
                    RejectedError("the run's state cannot be read", code="run_unreadable"),
                )

    async def _definition(self, origin: Origin) -> Definition:
        if origin.definition not in self._definitions:
            if len(self._definitions) >= _MOST_DEFINITIONS:
                self._definitions.clear()
            source = await self.store.definition(origin.id, origin.definition)
            self._definitions[origin.definition] = Definition.parse(source or b"")
        return self._definitions[origin.definition]

    async def _turn(self, batch: dict[str, list[Job]], actor: Actor) -> None:
        """Removes from `batch` whatever it has dealt with."""
        world = self.world()
        commits: dict[int, tuple[list[Commit], list[bytes]]] = {}
        turns: dict[int, list[_Turn]] = {}
        for tree_id, jobs in list(batch.items()):
            entry = self.entries[tree_id]
            entry.used = world.now
            if turn := self._decide(entry, jobs, world):
                partition = self.store.partition(tree_id)
                described, content = commits.setdefault(partition, ([], []))
                described.append(turn.commit)
                content += turn.content
                turns.setdefault(partition, []).append(turn)
            else:
                del batch[tree_id]
        if not commits:
            return
        undefined = {}
        for partition, verdicts in zip(turns, await self.store.commit(commits), strict=True):
            for turn, verdict in zip(turns[partition], verdicts, strict=True):
                del batch[turn.entry.id]
                if verdict == COMMITTED:
                    self._committed(turn, actor)
                    continue
                self._retry(turn.entry, turn.jobs)
                if verdict == NO_DEFINITION:
                    undefined[partition, turn.entry.definition] = turn.entry.id
        actor.flush()
        for (_, definition), tree_id in undefined.items():
            await self.store.define(tree_id, definition.hash, definition.source)

    def _decide(self, entry: Entry, jobs: list[Job], world: World) -> _Turn | None:
        if jobs[0].suspect:
            self._requeue(entry.id, jobs[1:])
            jobs = jobs[:1]
        effects, earlier, taken, homeless = Effects(), [], [], []
        try:
            for index, job in enumerate(jobs):
                if effects.archived:
                    self._requeue(entry.id, jobs[index:])
                    jobs = jobs[:index]
                    break
                if entry.tree is None and job.seed and entry.grave in (None, job.seed.generation):
                    entry.definition, entry.grave, earlier = (
                        job.seed.definition,
                        job.seed.generation,
                        job.seed.events,
                    )
                    entry.tree = job.seed.plant(world.now)
                elif entry.tree is None:
                    homeless.append(job)
                    continue
                elif isinstance(job.input, Begin):
                    taken.append(job)
                    continue
                taken.append(job)
                entry.tree.progress.replayed |= job.replayed
                self._apply(entry, entry.tree, job, world, effects)
            stamp = f"{self.store.instance}{next(self._stamps):x}"
            turn = _prepare(entry, entry.tree, taken, effects, earlier, stamp) if entry.tree else None
        except Exception as error:
            self._broke(entry, jobs, error)
            return None
        entry.known = turn is not None
        _finish(homeless, None)
        return turn

    @staticmethod
    def _apply(entry: Entry, tree: Tree, job: Job, world: World, effects: Effects) -> None:
        given, job.refusal = job.input, None
        if isinstance(given, Wake):
            given, entry.sent = Wake(entry.sent, entry.sending), {}
        try:
            decide(entry.definition, tree, given, world, effects)
        except RejectedError as refusal:
            if not isinstance(given, Control | Forget):
                raise
            job.refusal = refusal

    def _broke(self, entry: Entry, jobs: list[Job], error: Exception) -> None:
        """One run's trouble must not stop the others, nor be met again for ever."""
        self._log.crash("decision_crashed", error, run_id=entry.id)
        for job in jobs:
            job.suspect = True
        if len(jobs) == 1 and isinstance(jobs[0].input, Begin | Control | Forget | Broken):
            _finish(jobs, _internal(error))
            jobs = []
        elif len(jobs) == 1:
            jobs[0].input = Broken(type(error).__name__)
        self._retry(entry, jobs)

    def _committed(self, turn: _Turn, actor: Actor) -> None:
        entry, tree, events = turn.entry, turn.tree, turn.events
        if turn.effects.archived:
            del self.entries[entry.id]
        elif tree.progress.due < entry.due:
            self.on_due(tree.progress.due)
        if len(entry.log) + len(events) == tree.progress.events <= _EVENTS_REMEMBERED:
            entry.log += events
        entry.stamp, entry.due = turn.stamp, tree.progress.due
        try:
            actor.act(entry, tree, turn.effects, events[len(events) - len(turn.effects.events) :])
        except Exception as error:
            self._log.crash("sending_crashed", error, run_id=entry.id)
        for job in turn.jobs:
            if job.done:
                job.done(tree, job.refusal)

    def _retry(self, entry: Entry, jobs: list[Job]) -> None:
        entry.known, entry.tree = False, None
        self._requeue(entry.id, jobs)

    def _requeue(self, tree_id: str, jobs: list[Job]) -> None:
        if jobs:
            self._queue[tree_id] = jobs + self._queue.get(tree_id, [])
            self._work.set()

    def _give_up(self, batch: dict[str, list[Job]], error: Exception) -> None:
        """Nobody knows what the server kept. Frames come again from the ledger, and the rest from timers."""
        self._log.warning("redis_lost", error=type(error).__name__)
        self.on_outage()
        for entry in self.entries.values():
            entry.known, entry.tree, entry.sent = False, None, {}
        waiting, self._queue = self._queue, {}
        for jobs in (*batch.values(), *waiting.values()):
            _finish(jobs, redis_down())

    def _sweep(self) -> None:
        now = self.world().now
        if now - self._swept >= 1000:
            self._swept = now
            before = now - (_IDLE_MS if len(self.entries) <= _MOST_CACHED else 500)
            for entry in [entry for entry in self.entries.values() if entry.used < before]:
                # What it knows of receipts is wanted at its next wake.
                if not entry.sending and not (entry.sent and entry.used > now - _IDLE_MS):
                    del self.entries[entry.id]


def redis_down() -> UnavailableError:
    return UnavailableError("Redis does not answer; see `hyperframes status`", code="redis_down")


def _internal(error: Exception) -> HyperFramesError:
    return RejectedError(f"the engine failed ({type(error).__name__}); see its log", code="internal_error")


def _finish(jobs: list[Job], error: HyperFramesError | None) -> None:
    for job in jobs:
        if job.done:
            job.done(None, error)


def _prepare(
    entry: Entry, tree: Tree, jobs: list[Job], effects: Effects, earlier: list[bytes], stamp: str
) -> _Turn:
    rows: list[str | int] = ["v", len(stamp)]
    content, dropped = [stamp.encode()], []
    for name, row in tree.take_changes().items():
        if row is None:
            dropped.append(name)
        elif not effects.archived:
            content.append(packed := wire.pack(row))
            rows += name, len(packed)
    events = [*earlier, *map(wire.to_json, effects.events)]
    content += events
    listed: list[str] = []
    unlisted: list[str] = []
    for name, present in effects.listings.items():
        listed += ("0", name) if present else ()
        unlisted += () if present else (name,)
    commit = Commit(
        entry.id,
        entry.stamp,
        tree.origin.definition,
        entry.grave or "",
        rows,
        dropped,
        list(map(len, events)),
        "" if tree.progress.due == entry.due else str(tree.progress.due),
        listed,
        unlisted,
        str(tree.progress.generation) if effects.archived else "",
    )
    return _Turn(entry, tree, jobs, effects, events, stamp, commit, content)
