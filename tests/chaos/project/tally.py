import asyncio
import os
import time

from hyperframes.sdk import Agent, Context

agent = Agent("tally")
witness = os.open(
    f"{os.environ['HYPERFRAMES_PROJECT']}/executions.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT
)


@agent.skill
async def add(n: int, ctx: Context) -> dict:
    os.write(witness, f"{ctx.frame.frame_id} {ctx.idempotency_key} {time.time()}\n".encode())
    await asyncio.sleep(n % 4 * 0.003)
    return {"n": n + 1}


if os.environ.get("PLANT_BUG"):
    # An agent that loses some acks, and never asks whether a task was answered.
    from hyperframes.sdk.consumer import Delivery
    from hyperframes.sdk.worker import Worker

    async def never(*_):
        return False

    def ack_late(delivery, ack=Delivery.ack):
        ack(delivery) if delivery.redelivered or delivery.sequence % 5 else delivery.nak(4)

    Worker._answered, Delivery.ack = never, ack_late
