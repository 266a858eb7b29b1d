"""The router's shell: takes submissions off the bus, and answers each only once its frames are in the ledger.

Everything that arrives in one turn of the event loop shares one seal signature. If the ledger is silent the
outcome is unknown, so the router is silent too, and the sender's retry is a duplicate at worst.
"""

import asyncio
from functools import partial

from nats.aio.msg import Msg

from hyperframes.protocol import names, wire
from hyperframes.protocol.errors import Failure, HyperFramesError, RejectedError, UnavailableError
from hyperframes.protocol.wire import Header, Receipt, Record, Sealed, Submission
from hyperframes.router import lineage, sealing
from hyperframes.router.admission import Admission
from hyperframes.router.lineage import Entry
from hyperframes.router.pressure import Pressure
from hyperframes.router.sealing import Bundle
from hyperframes.router.telemetry import Telemetry
from hyperframes.sdk import disk
from hyperframes.sdk.bus import now
from hyperframes.sdk.incidents import Incidents
from hyperframes.sdk.node import Node

_MOST_BYTES_IN_FLIGHT = 64 * 1024 * 1024
_LEDGER_SILENCE_SECONDS = 5.0
_OUT_OF_ROOM = (b'"err_code":10077', b'"err_code":10023', b'"err_code":10047', b'"err_code":10002')

_UNPROVEN = frozenset({"unknown_key", "bad_signature", "revoked_key", "expired_key"})

_RECORDED = Receipt()
_OVERLOADED = UnavailableError("the ledger is behind; try again shortly", code="overloaded").failure()
_FULL = disk.no_room("ledger_full").failure()


class _Job:
    """One bus message of submissions."""

    __slots__ = ("inbox", "receipts", "silent", "unrecorded")

    def __init__(self, inbox: str) -> None:
        self.inbox = inbox
        self.receipts: list[Receipt] = []
        self.unrecorded = 0
        self.silent = False


class _Round:
    """The admitted frames of one turn, each with the job and receipt that it belongs to."""

    __slots__ = ("entries", "owners", "records")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.owners: list[tuple[_Job, int]] = []
        self.records: list[Record] = []


class Recorder:
    def __init__(self, node: Node) -> None:
        self.pressure = Pressure(node.project.current)
        self.telemetry = Telemetry(node)
        self.bytes_in_flight = 0
        self._node, self._bus = node, node.bus
        self._incidents, self._disk = Incidents(node), disk.Disk(node.settings)
        self._admission = Admission(node.project.current, node.keyring, node.key.key_id)
        self._arrived: list[Msg] = []
        self._loop = asyncio.get_running_loop()

    def take(self, message: Msg) -> None:
        if not self._arrived:
            self._loop.call_soon(self._turn)
        self._arrived.append(message)

    def _turn(self) -> None:
        arrived, self._arrived = self._arrived, []
        self._catch_up()
        self.pressure.free_bytes = self._disk.free_bytes()
        this, at = _Round(), now()
        for message in arrived:
            job = _Job(message.reply)
            self._admit_message(message.data, job, this, at)
            if not job.unrecorded:
                self._respond(job)
        if not this.entries:
            return
        this.records = sealing.seal(this.entries, self._node.key, self._admission.known)
        for bundle in sealing.bundle(this.entries, this.records, self._node.partitions):
            data = wire.pack(wire.Records(wire.WIRE_VERSION, [this.records[i] for i in bundle.members]))
            first = this.entries[bundle.members[0]].header
            shared = first.quick or bundle.receiver in (names.ENGINE, names.NOBODY)
            headers = None if shared else {"Nats-Msg-Id": first.frame_id}
            self.bytes_in_flight += len(data)
            self.pressure.packed(bundle.receiver, len(bundle.members))
            subject = names.ledger_subject(bundle.partition, bundle.receiver)
            self._bus.ask(
                subject,
                data,
                _LEDGER_SILENCE_SECONDS,
                partial(self._stored, this, bundle, len(data)),
                headers,
            )

    def _catch_up(self) -> None:
        node, admission = self._node, self._admission
        project = node.project.current
        if project is not admission.project:
            self.pressure.follow(project)
        elif node.keyring is admission.keyring and node.key.key_id == admission.key_id:
            return
        self._admission = Admission(project, node.keyring, node.key.key_id)

    def _admit_message(self, data: bytes, job: _Job, this: _Round, at: int) -> None:
        if self.bytes_in_flight > _MOST_BYTES_IN_FLIGHT:
            self.telemetry.refused["unknown", "unknown", _OVERLOADED.code] += 1
            return job.receipts.append(Receipt(_OVERLOADED))
        if self.pressure.free_bytes < disk.KEPT_FROM_ALL:
            return job.receipts.append(Receipt(_FULL))
        try:
            frames = wire.parse(wire.SUBMISSIONS, data, "message").frames
        except RejectedError as error:
            return job.receipts.append(Receipt(self._refuse(None, error)))
        for frame in frames:
            outcome = self._admit(frame, at)
            if isinstance(outcome, Failure):
                job.receipts.append(Receipt(outcome))
                continue
            expects = outcome[0].seal.expects if outcome[0].header.kind == "request" else ()
            this.entries += outcome
            this.owners += [(job, len(job.receipts))] * len(outcome)
            job.unrecorded += len(outcome)
            job.receipts.append(Receipt(None, expects) if expects else _RECORDED)
        return None

    def _admit(self, frame: Submission, at: int) -> list[Entry] | Failure:
        header = None
        try:
            header = lineage.read_header(frame)
            if header.key_id not in self._admission.keyring.keys and self._node.reload_trust():
                self._admission.keyring = self._node.keyring
            entries = self._admission.admit(header, frame, at)
            self.pressure.admit(entries, at)
            self.telemetry.admitted(entries)
        except HyperFramesError as error:
            return self._refuse(header, error)
        except Exception as error:
            self._node.log.crash("admission_crashed", error)
            message = f"the router could not check this frame ({type(error).__name__}); see its log"
            return self._refuse(header, RejectedError(message, code="malformed_frame"))
        return entries

    def _refuse(self, header: Header | None, error: HyperFramesError) -> Failure:
        # Anyone can claim any name, so only names that exist are counted.
        known = self._node.keyring.owners
        sender = header.sender if header and header.sender in known else "unknown"
        receiver = header.receiver if header and header.receiver in known else "unknown"
        self.telemetry.refused[sender, receiver, error.code] += 1
        if not error.retryable:
            claims = (
                {"frame_id": header.frame_id, "context_id": header.context_id, "skill": header.skill}
                if header
                else {}
            )
            if error.code in _UNPROVEN:
                # Or one party could blame another, and use up the allowance that keeps that one's record.
                sender, claims = "unknown", claims | {"claimed": sender}
            self._incidents.record("frame_refused", by=sender, code=error.code, to=receiver, **claims)
        return error.failure()

    def _stored(self, this: _Round, bundle: Bundle, size: int, ack: Msg | None) -> None:
        self.bytes_in_flight -= size
        answer = ack.data if ack else b""
        stored = b'"seq"' in answer and b'"error"' not in answer
        if stored and bundle.receiver == names.NOBODY:
            self._announce(this, bundle)
        for position in bundle.members:
            job, index = this.owners[position]
            if not stored and any(code in answer for code in _OUT_OF_ROOM):
                job.receipts[index] = Receipt(_FULL)
                header = this.entries[position].header
                self.telemetry.refused[header.sender, header.receiver, _FULL.code] += 1
            elif not stored:
                job.silent = True
            job.unrecorded -= 1
            if not job.unrecorded:
                self._respond(job)

    def _announce(self, this: _Round, bundle: Bundle) -> None:
        """Push replies to the processes that wait for them, and give each note's sender its seal."""
        pushes: dict[str, list[Record]] = {}
        for position in bundle.members:
            entry, record = this.entries[position], this.records[position]
            asker = entry.seal.asker
            if entry.header.kind == "note":
                job, index = this.owners[position]
                job.receipts[index] = Receipt(None, (), Sealed(record.header, record.seal, record.seal_proof))
            elif entry.header.kind == "reply" and asker and asker.inbox:
                pushes.setdefault(names.tell_subject(asker.name, asker.inbox), []).append(record)
        for subject, records in pushes.items():
            self._bus.post(subject, wire.pack(wire.Records(wire.WIRE_VERSION, records)))

    def _respond(self, job: _Job) -> None:
        if job.inbox and not job.silent:
            self._bus.post(job.inbox, wire.pack(wire.Receipts(wire.WIRE_VERSION, job.receipts)))
