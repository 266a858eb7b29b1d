"""Following events. A run's stream is exactly the engine's log: a cast is used only if it is the next entry."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial

from hyperframes.protocol import names, runs
from hyperframes.protocol.errors import HyperFramesError, UnavailableError
from hyperframes.protocol.runs import EventPage, EventsQuery, RunEvents
from hyperframes.protocol.wire import User
from hyperframes.sdk.client_feed import Feed, SkillProgress, Watcher, runs_of
from hyperframes.sdk.client_link import Event, patiently
from hyperframes.sdk.node import Node

_RUNS_REMEMBERED = 1000
_ENDING_SECONDS = 0.001


async def of_run(
    node: Node, feed: Feed, user: User | None, run_id: str, after: int
) -> AsyncGenerator[list[Event]]:
    """The log after that id, and live progress, until the run has ended. Events that came together stay so."""
    root = runs.root_of(run_id)
    # Besides the gateway only `local` hears the casts, and it is an admin.
    viewer = user or User(node.name, ("admin",))
    async with feed.watch(runs.context_of(run_id)) as watcher:
        while not watcher.closed:
            page = await patiently(partial(_read, node, user, run_id, after))
            if page.events:
                watcher.hurry()
                yield [event.flat() for event in page.events]
            after = max(after, page.next_after)
            if page.ended:
                return
            while not page.more and (news := await watcher.next()):
                if isinstance(news, SkillProgress):
                    if runs.sees_payloads(viewer, news.owner):
                        yield [{**news.event, "run_id": root}]
                elif news.root_run_id == root and news.last_id > after:
                    # Which events belong to a child run is for the engine to say.
                    if run_id != root or not news.events or news.events[0].id > after + 1:
                        break
                    watcher.hurry()
                    fresh, after = news.events[after + 1 - news.events[0].id :], news.last_id
                    yield [seen.flat() for event in fresh if (seen := event.seen_by(viewer, news.owner))]
                    if any(event.type in runs.END_EVENTS and event.run_id == root for event in fresh):
                        # Every other watcher gets these events before this one spends time on closing.
                        await asyncio.sleep(_ENDING_SECONDS)
                        return
    raise UnavailableError("this process is stopping; ask again from the last event's id", code="stopping")


async def of_user(node: Node, feed: Feed, user: User) -> AsyncGenerator[list[Event]]:
    """What happens from now on, in every run, as far as the user may see it. It begins with `listening`."""
    last_ids: dict[str, int] = {}
    async with feed.watch(runs_of(user)) as watcher:
        yield [{"type": "listening"}]
        while not watcher.closed:
            news = await watcher.next()
            if watcher.missed:
                watcher.missed = False
                yield [{"type": "events_missed"}]
            if isinstance(news, SkillProgress):
                if runs.sees_payloads(user, news.owner):
                    yield [news.event]
            elif news:
                visible = await _visible(node, user, news, last_ids.pop(news.root_run_id, None))
                yield [event.flat() for event in visible]
                last_ids[news.root_run_id] = news.last_id
                if len(last_ids) > _RUNS_REMEMBERED:
                    del last_ids[next(iter(last_ids))]


async def possible_end(watcher: Watcher) -> None:
    """Wait until the watched run may have ended."""
    while news := await watcher.next():
        if isinstance(news, RunEvents) and (
            not news.events or any(event.type in runs.END_EVENTS for event in news.events)
        ):
            return


async def _visible(node: Node, user: User, news: RunEvents, last_id: int | None) -> list[runs.Event]:
    if news.events:
        return [seen for event in news.events if (seen := event.seen_by(user, news.owner))]
    # They were too large to cast. The engine refuses the read if the run is not this user's to see.
    events: list[runs.Event] = []
    after = news.last_id - 1 if last_id is None else last_id
    with suppress(HyperFramesError):
        while after < news.last_id:
            page = await _read(node, user, news.root_run_id, after)
            events += [event for event in page.events if event.id <= news.last_id]
            after = page.next_after if page.more else news.last_id
    return events


async def _read(node: Node, user: User | None, run_id: str, after: int) -> EventPage:
    return (await node.call(names.ENGINE, "events", EventsQuery(run_id, after), user=user)).args(EventPage)
