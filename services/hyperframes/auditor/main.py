"""The auditor's process."""

from hyperframes.auditor.access import Access
from hyperframes.auditor.checkpointer import Checkpointer
from hyperframes.auditor.erasure import Eraser
from hyperframes.auditor.exports import Exports
from hyperframes.auditor.follower import Follower
from hyperframes.auditor.index import Index
from hyperframes.auditor.inspection import Inspection
from hyperframes.auditor.lineage import Lineage
from hyperframes.auditor.lookups import Lookups
from hyperframes.auditor.retention import Retention, retention_ms
from hyperframes.sdk.node import Handler, Node


async def main(node: Node) -> None:
    keep_ms = retention_ms(node.settings)
    index = Index(node.settings.data)
    follower, access = Follower(node, index), Access(node)
    checkpointer, lineage = Checkpointer(follower), Lineage(follower)
    exports = Exports(follower, checkpointer, lineage, access)
    inspection = Inspection(follower, checkpointer, access)
    eraser = Eraser(follower, checkpointer, lineage, access)
    handlers: dict[str, Handler] = {
        "export": exports.export,
        "export.read": exports.read,
        "audit.plan": inspection.plan,
        "audit": inspection.audit,
        "forget": eraser.forget,
    }
    node.metrics.read(
        "gauge", "hyperframes_auditor_lag", "Ledger messages not yet indexed.", read=follower.lag
    )
    # Until this replica is up to date, the others answer.
    await follower.start()
    await node.serve(Lookups(follower, access).handlers() | handlers)
    for work in (checkpointer.run(), exports.tidy(), eraser.resume()):
        node.spawn(work)
    if keep_ms:
        node.spawn(Retention(follower, eraser, keep_ms).run())
    node.ready()
    await node.stopping.wait()
    index.db.commit()
