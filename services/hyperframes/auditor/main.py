"""The auditor's process."""

from hyperframes.auditor.access import Access
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import Index
from hyperframes.auditor.lookups import Lookups
from hyperframes.sdk.node import Node


async def main(node: Node) -> None:
    index = Index(node.settings.data)
    follower, access = Follower(node, index), Access(node)
    checkpointer = Checkpointer(follower)
    # Until this replica is up to date, the others answer.
    await follower.start()
    await node.serve(Lookups(follower, access).handlers())
    node.spawn(checkpointer.run())
    node.ready()
    await node.stopping.wait()
    index.db.commit()
