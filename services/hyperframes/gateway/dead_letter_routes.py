"""Inspecting and resending dead letters."""

from contextlib import suppress

from hyperframes.gateway.dead_letters import DeadLetters, resend_seed
from hyperframes.gateway.endpoints import Visit, endpoint
from hyperframes.protocol import compose
from hyperframes.protocol.api import Decision
from hyperframes.protocol.dead_letters import DeadLetter, DeadLetterPage, DeadLettersQuery, Resent
from hyperframes.protocol.errors import ForbiddenError
from hyperframes.protocol.frames import VerifiedFrame
from hyperframes.sdk.bus import now
from hyperframes.sdk.client_link import Sending
from hyperframes.sdk.ledger import Ledger


@endpoint("GET", "/v1/dead-letters")
async def list_dead_letters(visit: Visit, query: DeadLettersQuery) -> DeadLetterPage:
    """List the requests that failed or expired and that nothing will try again, newest first."""
    return await DeadLetters(visit.node, visit.user).page(query)


@endpoint("GET", "/v1/dead-letters/{frame_id}")
async def get_dead_letter(visit: Visit, frame_id: str) -> DeadLetter:
    """Read a dead letter, with its payload."""
    letter, _ = await DeadLetters(visit.node, visit.user).one(frame_id)
    return letter


@endpoint("POST", "/v1/dead-letters/{frame_id}/resend")
async def resend_dead_letter(visit: Visit, frame_id: str) -> Resent:
    """Send a dead letter again: an emit as a new frame, and a workflow's step within its run."""
    letter, request = await DeadLetters(visit.node, visit.user).one(frame_id)
    if letter.user != visit.user.id and not {"admin", "operator"} & set(visit.user.roles):
        raise ForbiddenError("only its user, an admin or an operator may resend a dead letter")
    if letter.run_id is None:
        return Resent(frame_id=await _emit_again(visit, request))
    if letter.confirm_id:
        # That resumes this step alone. Whoever may not decide the task may still retry the run.
        with suppress(ForbiddenError):
            await visit.direct.decide(letter.confirm_id, Decision("RESUME"), Sending())
            return Resent(run_id=letter.run_id)
    await visit.direct.retry(letter.run_id, Sending())
    return Resent(run_id=letter.run_id)


async def _emit_again(visit: Visit, dead: VerifiedFrame) -> str:
    source, seal = dead, dead.seal
    if seal.asker and seal.expects and seal.expects[0].frame_id == dead.header.frame_id:
        # Rules apply afresh, so a transform is resent as it was before them.
        source = (await Ledger(visit.node).frames([seal.asker.frame_id])).get(seal.asker.frame_id, dead)
    old = source.header
    draft = compose.root(
        visit.node.name,
        seed=resend_seed(dead.header.frame_id),
        receiver=old.receiver,
        skill=old.skill,
        payload=source.body,
        now=now(),
    )
    header = draft.header
    # For somebody else's request, the resender's own roles would widen what the reply holds.
    header.user = visit.user if visit.user.id == seal.user.id else seal.user
    header.version, header.artifacts = old.version, old.artifacts
    header.references, header.resent = (dead.link,), True
    header.metadata = dict(list(old.metadata.items())[:31]) | {"resent_by": visit.user.id}
    await visit.node.submit(draft)
    return header.frame_id
