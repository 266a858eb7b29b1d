"""PARALLEL and FOR_EACH. Each joins exactly the tokens that it forked, so a join cannot hang."""

from typing import cast

import msgspec

from hyperframes.engine.core import flow
from hyperframes.engine.core.machine import ActivityError, Kind, Machine
from hyperframes.engine.core.scope import Scope, encode, joined
from hyperframes.engine.core.state import Token, Value
from hyperframes.protocol import wire
from hyperframes.protocol.workflow_outline import Place
from hyperframes.protocol.workflows import ForEach

MAX_ITEMS = 1_000_000
MAX_TOKENS = 20_000


class ParallelKind(Kind):
    """Its result maps each branch to the branch's last result."""

    def enter(self, m: Machine, token: Token, place: Place) -> None:
        if token.target is None:
            for branch, first in place.firsts.items():
                flow.enter(m, m.fork(token, branch), first)
            return
        # Work was sent back into one branch. The others keep the results that they have.
        target = m.plan(token).by_id[token.target]
        inner = next(step for step in target.lineage() if step.container is place)
        flow.enter(m, m.fork(token, inner.branch), inner, None if inner is target else token.target)

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        m.tree.put_value(token.scopes[0], f"{token.at}:{slot}", value)
        if token.id not in m.tree.children:
            parts = {name: m.find(token, f"{token.at}:{name}") or Value(b"null") for name in place.firsts}
            raw = wire.to_json({name: msgspec.Raw(part.raw) for name, part in parts.items()})
            flow.finish(m, token, joined(raw, list(parts.values())))


class ForEachKind(Kind):
    """Its result lists each item's last result, in the order of the items."""

    def enter(self, m: Machine, token: Token, place: Place) -> None:
        scope = Scope(m, token)
        items = scope.render(place, "items")
        if not isinstance(items, list) or len(items) > MAX_ITEMS:
            source = place.templates["items"].paths if "items" in place.templates else ()
            message = (
                f"{source[0].source if source else 'items'} must be a list of at most {MAX_ITEMS:,} items"
            )
            raise ActivityError("missing_input" if items is None else "bad_input", message, bad_input=True)
        m.keep(token, "items", scope.value(items))
        token.memo["next"] = 0
        self.parked(m, token, place)

    def joined(self, m: Machine, token: Token, place: Place, slot: str, value: Value) -> None:
        m.keep(token, slot, value)
        self.parked(m, token, place)

    def spares(self, place: Place) -> bool:
        return not cast(ForEach, place.activity).fail_fast

    def parked(self, m: Machine, token: Token, place: Place) -> None:
        """Start as many items as there is room for, and end once none is left."""
        kept = m.kept(token)
        items, first = kept["items"], token.memo["next"]
        active = len(m.tree.children.get(token.id, ())) - token.parked
        room = cast(ForEach, place.activity).concurrency - active
        # Nested loops multiply. Past the tree's limit each goes on with one item at a time.
        room = min(room, max(MAX_TOKENS - len(m.tree.tokens), not active))
        token.memo["next"] = last = max(first, min(first + room, len(items.data)))
        for index in range(first, last):
            child = m.fork(token, str(index), scoped=True)
            m.tree.put_value(child.id, "item", Value(encode(items.data[index]), (), items.metadata))
            m.tree.put_value(child.id, "itemIndex", Value(b"%d" % index))
            flow.enter(m, child, place.firsts[""])
        if active or last > first:
            return None
        if token.parked and token.error:
            return flow.fail(m, token, token.error)
        parts = [kept[str(index)] for index in range(last)]
        return flow.finish(m, token, joined(b"[%b]" % b",".join(part.raw for part in parts), parts))
