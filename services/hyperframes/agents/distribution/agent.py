"""The distribution agent. Channels' libraries load with the first delivery; a handover needs none."""

from hyperframes.agents.distribution.messages import Delivery, HandedOver, Handover, Receipt
from hyperframes.agents.distribution.pacing import Pacer
from hyperframes.sdk import Agent, Context


async def hand_over(request: Handover, ctx: Context) -> HandedOver:
    """Give the person who asked a message, and the files that their roles may read."""
    files = [file for file in request.artifacts() if any(map(file.readable_by, ctx.user.roles or [None]))]
    paragraphs = (request.title, request.text, request.note)
    return HandedOver(message="\n\n".join(filter(None, paragraphs)), files=files)


def build(pacer: Pacer) -> Agent:
    agent = Agent("distribution-agent")
    agent.skill(hand_over)

    @agent.skill
    async def deliver(request: Delivery, ctx: Context) -> Receipt:
        """Send a message, and the files that its role may read, to a channel of channels.yaml."""
        from hyperframes.agents.distribution import courier

        receipt = await courier.deliver(request, ctx, pacer)
        ctx.add_step("delivery", data=receipt.model_dump_json().encode())
        return receipt

    return agent


agent = build(Pacer())
