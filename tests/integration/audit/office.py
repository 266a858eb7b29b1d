"""A stack on the clerk's project, and the ways in which the audit tests use it."""

import io
import json
import os
import time
from contextlib import asynccontextmanager, contextmanager

from hyperframes.cli.connection import Connection
from hyperframes.protocol import tokens
from hyperframes.protocol.evidence_checks import verify_pack
from hyperframes.protocol.keys import Keyring
from hyperframes.sdk import BlockingClient
from hyperframes.sdk.node import Node
from hyperframes.sdk.settings import TOKEN_SECRET, Settings
from hyperframes.sdk.stack import Stack, copy_project
from tests.projects import REPO, eventually

STORED = REPO / "tests" / "fixtures" / "stored"
UNUSED_AGENTS = ("finance-agent", "competitive-agent", "report-agent", "distribution-agent", "llm-agent")


class SmallStack(Stack):
    def wait_ready(self):
        eventually(
            lambda: all(each.ready or each.name in UNUSED_AGENTS for each in self.status().services), 60
        )


class Office:
    def __init__(self, stack, client):
        self.stack, self.client, self.project = stack, client, stack.project

    def token(self, user, *roles):
        secret = Settings.of("gateway", self.project).secret(TOKEN_SECRET)
        return tokens.issue(secret, tokens.NewToken(user, roles), now_seconds=int(time.time())).token

    def http(self, user="root", role="admin"):
        token = self.token(user, role)
        return Connection(lambda: self.stack.status().url, lambda: token)

    def client_of(self, user, *roles):
        return BlockingClient.connect(url=self.stack.status().url, token=self.token(user, *roles))

    @asynccontextmanager
    async def node(self, name):
        node = await Node.connect(Settings.of(name, self.project))
        try:
            await node.greet()
            yield node
        finally:
            await node.close()

    def approved(self, text, *, comment="fine", **options):
        """A finished run with a child run and a person's decision."""
        run = self.client.start("approve", {"text": text}, **options)
        [task] = eventually(lambda: self.client.tasks(run.run_id))
        with self.client_of("李娜", "analyst") as analyst:
            analyst.decide(task, "CONFIRM", comment=comment)
        return self.client.wait(run.run_id, timeout=30)

    def trace(self, subject, **who):
        return json.loads(self.http(**who).content(f"/v1/traces/{subject}"))

    def pack(self, subject, **query):
        return self.http().content(f"/v1/evidence/{subject}", **query)

    def verdict(self, pack, **options):
        trust = Keyring.parse(self.stack.settings.trust_file.read_bytes())
        return verify_pack(io.BytesIO(pack), trust, **options)

    def holding(self, marker):
        """Every file of the stack's in which these bytes occur."""
        found = []
        for path in self.stack.settings.state.rglob("*"):
            try:
                if path.is_file() and marker.encode() in path.read_bytes():
                    found.append(path.relative_to(self.stack.settings.state).as_posix())
            except FileNotFoundError:
                continue
        return found


def clerks_project(folder):
    return copy_project(STORED / "project", folder)


@contextmanager
def office_in(project, environment=None):
    """Only the clerk is started, which saves seconds."""
    held = project / ".hyperframes" / "held"
    held.mkdir(parents=True, exist_ok=True)
    for name in UNUSED_AGENTS:
        (held / name).write_text(str(os.getpid()))
    with SmallStack(project, environment) as stack, BlockingClient.connect(project=project) as client:
        yield Office(stack, client)
