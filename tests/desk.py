"""A router with no bus: real keys, real admission and real seals, at a time that the test sets."""

import hashlib
import textwrap

from hyperframes.protocol import compose, wire
from hyperframes.protocol.frames import payload_hash, verify_fully
from hyperframes.protocol.keys import Keyring, SigningKey
from hyperframes.protocol.project import load_project
from hyperframes.router import lineage, sealing
from hyperframes.router.admission import Admission

NOW = 1_718_452_800_000  # Saturday 15 June 2024, noon UTC.
AGENTS = """
agents:
  tax-agent:
    responsibility_scope: Works out tax.
    permissions: [TAX_READ]
    timeout: 10m
    skills:
      assess:
        input_schema:
          type: object
          required: [amount]
          properties: {amount: {type: number}}
        output_schema:
          type: object
          required: [tax_rate]
          properties: {tax_rate: {type: number}}
          error_handling: {on_missing_input: structured_error}
  clerk-agent:
    responsibility_scope: Files things.
    callers: [engine, gateway, tax-agent]
    skills:
      file:
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: fallback_value, fallback_value: {filed: false}}
senders:
  billing:
    skills: [tax-agent.assess]
    roles: [analyst]
"""
NAMES = ("router", "engine", "gateway", "local", "billing", "tax-agent", "clerk-agent")


def seed_of(name):
    return hashlib.sha256(f"test key of {name}".encode()).digest()


def key_of(name):
    return SigningKey(name, seed_of(name))


class Desk:
    def __init__(self, files=None):
        files = {"agents.yaml": AGENTS} | (files or {})
        self.project = load_project({path: textwrap.dedent(text).encode() for path, text in files.items()})
        self.keyring = Keyring(key_of(name).public() for name in NAMES)
        self.now = NOW
        self.delivered = []
        self._count = 0

    def root(self, sender="billing", receiver="tax-agent", skill="assess", payload=None, **fields):
        self._count += 1
        body = wire.to_json({"amount": 100} if payload is None else payload)
        draft = compose.root(
            sender, seed=str(self._count), receiver=receiver, skill=skill, payload=body, now=self.now
        )
        return self._finish(draft, fields)

    def child(self, sender, parent, receiver, skill, payload, **fields):
        self._count += 1
        body = wire.to_json(payload)
        draft = compose.follow(
            sender, parent, seed=str(self._count), receiver=receiver, skill=skill, payload=body, now=self.now
        )
        return self._finish(draft, fields)

    def reply(self, request, payload, by=None, **fields):
        draft = compose.reply(
            by or request.header.receiver, request, payload=wire.to_json(payload), now=self.now
        )
        return self._finish(draft, fields)

    def _finish(self, draft, fields):
        # A salt that is not random makes the test vectors the same each time.
        draft.salt = hashlib.sha256(draft.header.frame_id.encode()).digest()[:16]
        draft.header.payload_hash = payload_hash(draft.salt, draft.payload)
        for name, value in fields.items():
            setattr(draft.header, name, value)
        return draft

    def sign(self, draft):
        return compose.sign(key_of(draft.header.sender), [draft])[0]

    def submit(self, frame):
        """All that the ledger would record, verified. Each call meets a router that has seen nothing yet."""
        router = key_of("router")
        admission = Admission(self.project, self.keyring, router.key_id)
        entries = admission.admit(lineage.read_header(frame), frame, self.now)
        recorded = [
            verify_fully(record, self.keyring) for record in sealing.seal(entries, router, admission.known)
        ]
        self.delivered = [f for f, entry in zip(recorded, entries, strict=True) if entry.deliver_to != "_"]
        return recorded

    def send(self, draft):
        return self.submit(self.sign(draft))[0]
