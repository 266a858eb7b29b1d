"""A shop with two orders, for the scene groups to work with."""

from pydantic import BaseModel

from hyperframes.sdk import Agent, BadInputError, Context

agent = Agent("shop-agent")


class Order(BaseModel):
    item: str
    paid_cents: int
    status: str


class Refund(BaseModel):
    reference: str
    cents: int


ORDERS = {
    "A-100": Order(item="Tent", paid_cents=18900, status="delivered"),
    "A-101": Order(item="Kettle", paid_cents=3450, status="on its way"),
}


@agent.skill
def find_order(order_id: str) -> Order:
    """Looks an order up by its id, such as A-100."""
    if order_id not in ORDERS:
        raise BadInputError(f"there is no order {order_id}; ask the customer for its id")
    return ORDERS[order_id]


@agent.skill
def refund(order_id: str, cents: int, ctx: Context) -> Refund:
    """Pays back some or all of an order."""
    if not 0 < cents <= (paid := find_order(order_id).paid_cents):
        raise BadInputError(f"a refund of this order must be from 1 to {paid} cents")
    # A real payment service would be given this key, so that a step which runs twice pays once.
    return Refund(reference=ctx.idempotency_key, cents=cents)
