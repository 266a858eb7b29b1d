"""The team at work: its contracts, replicas, backlog, rules and refusals."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec import Struct
from nats.aio.msg import Msg

from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import calls, names
from hyperframes.protocol.calls import Pulse
from hyperframes.protocol.errors import ForbiddenError, RejectedError
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.protocol.runs import inspects_all
from hyperframes.sdk.bus import now
from hyperframes.sdk.ledger import Ledger
from hyperframes.sdk.node import PULSE_SECONDS

# An agent's `env` and `run` are left out: they may hold secrets and paths.
_CONTRACT = {"responsibility_scope", "skills", "roles", "permissions", "concurrency", "standby"}


class ConsoleSettings(Struct, frozen=True):
    grafana_url: str | None
    publishing: bool


class TeamView(Struct, frozen=True):
    agents: dict[str, dict[str, Any]]
    rules: list[dict[str, Any]]
    router: dict[str, Any]
    """Each receiver's backlog, and one replica's open circuits and counts since it started."""


class Refusals(Struct, frozen=True):
    refusals: list[dict[str, Any]]


def require_inspector(visit: Visit) -> None:
    if not inspects_all(visit.user):
        raise ForbiddenError("only an admin, operator or auditor may see this", code="forbidden_role")


def publishing_is_on(visit: Visit) -> bool:
    """Any other word than `on` turns it off, so that `false` or a slip of the pen does not leave it on."""
    return (visit.node.settings.get("PUBLISHING") or "on").lower() == "on"


@endpoint("GET", "/v1/console")
async def get_console_settings(visit: Visit) -> ConsoleSettings:
    """Say how this deployment has set the console up."""
    return ConsoleSettings(visit.node.settings.get("GRAFANA_URL"), publishing_is_on(visit))


@endpoint("GET", "/v1/team")
async def get_team(visit: Visit) -> TeamView:
    """Describe the agents and rules in force, with the router's figures."""
    require_inspector(visit)
    project = await visit.direct.project()
    stats = await visit.node.call(names.ROUTER, "stats", user=visit.user)
    return TeamView(
        {name: agent.model_dump(mode="json", include=_CONTRACT) for name, agent in project.agents.items()},
        [rule.model_dump(mode="json", exclude_none=True) for rule in project.rules.rules],
        stats.args(dict[str, Any]),
    )


@endpoint("GET", "/v1/team/replicas")
async def list_replicas(visit: Visit) -> dict[str, list[Pulse]]:
    """Listen for one heartbeat, and list the processes of each service and agent that gave it."""
    require_inspector(visit)
    node = visit.node
    heard: dict[str, dict[str, Pulse]] = {}

    def received(message: Msg) -> None:
        with suppress(RejectedError):
            call = calls.verify_call(message.data, node.keyring, to="pulse", now=now())
            pulse = call.args(Pulse)
            heard.setdefault(call.sender, {})[pulse.instance] = pulse

    subscription = await node.bus.subscribe(names.cast_subject("pulse"), received)
    try:
        await asyncio.sleep(1.5 * PULSE_SECONDS)
    finally:
        await subscription.unsubscribe()
    return {name: [pulse for pulse in pulses.values() if pulse.ready] for name, pulses in heard.items()}


@endpoint("GET", "/v1/team/refusals")
async def list_refusals(visit: Visit) -> Refusals:
    """List the last hundred frames that the router refused."""
    require_inspector(visit)
    query = SearchQuery(kind="note", sender=names.ROUTER, skill="frame_refused", limit=100)
    notes, _ = await Ledger(visit.node, visit.user).page(query)
    return Refusals([{**note.header.metadata, "at": note.seal.received_at} for note in notes])
