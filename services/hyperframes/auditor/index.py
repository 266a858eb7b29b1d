"""Where each frame is in the ledger, in SQLite. It holds no payloads, and is rebuilt if it is lost.

Every record gets a row, duplicates too, so that writing needs no reading; `is_first` sorts them out later.
Ids are random, and one index over all of them would rewrite a page for each frame. So the indexes on ids
lead with an *era*, a stretch of one partition: writes stay in a few hot pages, and a look-up probes each era.
"""

import fcntl
import sqlite3
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import msgspec
from msgspec import Raw, Struct

from hyperframes.protocol import checkpoints, ids, names, wire
from hyperframes.protocol.audits import ERASURE_BEGUN, ERASURE_DONE
from hyperframes.protocol.checkpoints import SignedCheckpoint
from hyperframes.protocol.errors import RejectedError
from hyperframes.sdk.streams import Message

_VERSION = 3
_SLOT_BITS, _SEQUENCE_BITS, _ERA_BITS = 14, 38, 28
_PARTITION_SHIFT = _SLOT_BITS + _SEQUENCE_BITS
_SCHEMA = f"""
CREATE TABLE frames (position INTEGER PRIMARY KEY, era INTEGER, id INTEGER, context INTEGER, shape INTEGER,
                     time INTEGER, size INTEGER, frame_id TEXT, user TEXT, leaf BLOB, metadata TEXT, opens INTEGER);
CREATE INDEX by_id ON frames (era, id);
CREATE INDEX by_context ON frames (era, context, shape);
CREATE INDEX by_shape ON frames (shape, time);
CREATE INDEX unerased ON frames (time) WHERE opens AND size;
CREATE TABLE eras (era INTEGER PRIMARY KEY);
CREATE TABLE shapes (shape INTEGER PRIMARY KEY, kind, sender, receiver, skill, status, root);
CREATE TABLE links (target TEXT, position INTEGER, PRIMARY KEY (target, position)) WITHOUT ROWID;
CREATE TABLE moves (origin, copy, PRIMARY KEY (origin, copy)) WITHOUT ROWID;
CREATE INDEX by_copy ON moves (copy);
CREATE TABLE erasures (context_id PRIMARY KEY, context, done) WITHOUT ROWID;
CREATE INDEX erased ON erasures (context);
CREATE INDEX unfinished ON erasures (done) WHERE NOT done;
CREATE TABLE checkpoints (part, last_sequence, signed, PRIMARY KEY (part, last_sequence)) WITHOUT ROWID;
CREATE TABLE cursors (name PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
"""
_INSERT = (
    f"INSERT OR IGNORE INTO frames VALUES (?1, ?1 >> {_ERA_BITS}, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
)

COLUMNS = "position, frame_id, context, shape, time, size, user"
ANY_ERA = "era IN (SELECT era FROM eras)"


class Row(NamedTuple):
    position: int
    frame_id: str
    context: int
    shape: int
    time: int
    size: int
    """Of the payload; 0 once it is erased."""
    user: str


class Shape(NamedTuple):
    """What many frames have in common, stored once."""

    kind: str
    sender: str
    receiver: str
    skill: str
    status: str
    root: bool


class _Cited(Struct, gc=False):
    frame_id: str


class _User(Struct, gc=False):
    id: str


class _Header(Struct, gc=False):
    frame_id: str
    kind: str
    sender: str
    receiver: str
    skill: str
    context_id: str
    status: str = "ok"
    about: str | None = None
    parents: tuple[_Cited, ...] = ()
    artifacts: tuple[str, ...] = ()
    metadata: Raw = Raw()


class _Seal(Struct, gc=False):
    received_at: wire.Time
    user: _User
    asker: _Cited | None = None


class _Record(Struct, array_like=True, gc=False):
    header: memoryview
    proof: Raw
    seal: bytes
    seal_proof: Raw
    salt: Raw
    payload: memoryview | None


class _Records(Struct, array_like=True, gc=False):
    v: int
    frames: list[_Record]


_HEADER = msgspec.json.Decoder(_Header).decode
_SEAL = msgspec.json.Decoder(_Seal).decode
_RECORDS = msgspec.msgpack.Decoder(_Records).decode


def position(partition: int, sequence: int, slot: int = 0) -> int:
    """A frame's place as one number. It sorts in ledger order, and is the same on every replica."""
    return partition << _PARTITION_SHIFT | sequence << _SLOT_BITS | slot


def place(at: int) -> tuple[int, int, int]:
    """The partition, the message's first sequence, and the frame's slot in the message."""
    return at >> _PARTITION_SHIFT, (at >> _SLOT_BITS) % 2**_SEQUENCE_BITS, at % 2**_SLOT_BITS


def key(identifier: str) -> int:
    """The end of an id as a number. Keys can collide, so whoever reads the frame compares the id."""
    try:
        return int(identifier[-15:], 16)
    except ValueError:
        return -1


def _leaf(seal: bytes) -> bytes:
    return sha256(b"\x00" + seal).digest()


class Index:
    def __init__(self, folder: Path) -> None:
        self._lock, self.path = _claim(folder)
        self.db = _connect(self.path)
        self.shapes = {row[0]: Shape(*row[1:]) for row in self.db.execute("SELECT * FROM shapes")}
        self._numbers: dict[tuple[Any, ...], int] = {shape: n for n, shape in self.shapes.items()}

    def close(self) -> None:
        self.db.commit()
        self.db.close()
        self._lock.close()

    def clear(self) -> None:
        for table in ("frames", "eras", "links", "moves", "erasures", "checkpoints", "cursors"):
            self.db.execute(f"DELETE FROM {table}")

    def cursor(self, name: str) -> int:
        return next(
            (value for (value,) in self.db.execute("SELECT value FROM cursors WHERE name = ?", [name])), 0
        )

    def advance(self, name: str, value: int) -> None:
        self.db.execute("REPLACE INTO cursors VALUES (?, ?)", [name, value])

    def add(self, partition: int, messages: Iterable[Message]) -> list[int]:
        """Index ledger messages. Gives the sequences of those that cannot be read, which `audit` reports."""
        rows: list[tuple[Any, ...]] = []
        about: list[_Header] = []
        unreadable, erased = [], []
        for sequence, _, data, earlier in messages:
            first, start = position(partition, earlier[0] if earlier else sequence), len(rows)
            try:
                for at, record in enumerate(_RECORDS(data).frames, first):
                    rows.append(self._row(at, record, about))
            except ValueError, RecursionError:
                unreadable.append(sequence)
            if earlier:
                copies = [(first, position(partition, copy)) for copy in (*earlier[1:], sequence)]
                self.db.executemany("INSERT OR IGNORE INTO moves VALUES (?, ?)", copies)
                erased += [(row[0],) for row in rows[start:] if not row[5]]
        self.db.executemany(_INSERT, rows)
        self.db.executemany("UPDATE frames SET size = 0 WHERE position = ?", erased)
        self.db.executemany("INSERT OR IGNORE INTO eras VALUES (?)", {(row[0] >> _ERA_BITS,) for row in rows})
        self._track_erasures(rows, about)
        return unreadable

    def _row(self, at: int, record: _Record, about: list[_Header]) -> tuple[Any, ...]:
        header, seal, payload = _HEADER(record.header), _SEAL(record.seal), record.payload
        root = not header.parents
        shape = header.kind, header.sender, header.receiver, header.skill, header.status, root
        if root:
            if header.about:
                about.append(header)
                self._link(header.about, at)
            for artifact_id in header.artifacts:
                self._link(artifact_id, at)
        elif header.kind == "reply" and seal.asker and seal.asker != header.parents[0]:
            self._link(seal.asker.frame_id, at)
        return (
            at,
            int(header.frame_id[-15:], 16),
            int(header.context_id[-15:], 16),
            self._numbers.get(shape) or self._number(Shape(*shape)),
            seal.received_at,
            len(payload) if payload else 0,
            header.frame_id,
            seal.user.id,
            _leaf(record.seal),
            str(header.metadata, "utf-8"),
            1 if root and header.kind == "request" else 0,
        )

    def _number(self, shape: Shape) -> int:
        number = len(self.shapes) + 1
        self.db.execute("INSERT INTO shapes VALUES (?, ?, ?, ?, ?, ?, ?)", [number, *shape])
        self.shapes[number], self._numbers[shape] = shape, number
        return number

    def _link(self, target: str, at: int) -> None:
        self.db.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", [target, at])

    def _track_erasures(self, rows: list[tuple[Any, ...]], about: list[_Header]) -> None:
        """An erasure is unfinished from its first note to its last, and again if a payload comes late."""
        reopen = "UPDATE erasures SET done = 0 WHERE context = ?"
        if self.db.execute("SELECT 1 FROM erasures").fetchone():
            self.db.executemany(reopen, {(row[2],) for row in rows if row[5]})
        for header in about:
            target = header.about or ""
            if header.sender == names.AUDITOR and header.skill in (ERASURE_BEGUN, ERASURE_DONE):
                done = header.skill == ERASURE_DONE and not any(row.size for row in self.family(target))
                self.db.execute("REPLACE INTO erasures VALUES (?, ?, ?)", [target, key(target), done])
            elif header.kind == "request":
                self.db.execute(reopen, [key(target)])

    def add_checkpoints(self, messages: Iterable[Message]) -> list[int]:
        unreadable = []
        for message in messages:
            try:
                body = wire.parse(checkpoints.SIGNED, message.data, "checkpoint").unchecked()
            except RejectedError:
                unreadable.append(message.sequence)
                continue
            values = body.partition, body.last_sequence, message.data
            self.db.execute("INSERT OR IGNORE INTO checkpoints VALUES (?, ?, ?)", values)
        return unreadable

    def rows(self, where: str, values: Sequence[Any] = (), index: str = "") -> list[Row]:
        hint = f"INDEXED BY {index}" if index else ""
        return list(
            map(Row._make, self.db.execute(f"SELECT {COLUMNS} FROM frames {hint} WHERE {where}", values))
        )

    def with_id(self, frame_id: str) -> list[Row]:
        """Every record of a frame, in ledger order."""
        return sorted(self.rows(f"{ANY_ERA} AND id = ? AND frame_id = ?", [key(frame_id), frame_id], "by_id"))

    def linked_to(self, target: str) -> list[Row]:
        """The roots that are about a context or hold an artifact, or the replies to a request's rule copies."""
        return self.rows("position IN (SELECT position FROM links WHERE target = ?)", [target])

    def family(self, context_id: str) -> list[Row]:
        """A context's frames, and the whole contexts of the requests about it, such as decisions."""
        about = {
            row.context for row in self.linked_to(context_id) if self.shapes[row.shape].kind == "request"
        }
        query = f"{ANY_ERA} AND context = ?"
        return sorted(
            row for each in {key(context_id), *about} for row in self.rows(query, [each], "by_context")
        )

    def replies_to(self, request_id: str) -> list[Row]:
        """The router makes sure that a reply's id ends in this digest, whoever sends it."""
        digest = ids.digest(ids.reply_seed(request_id))
        rows = self.rows(f"{ANY_ERA} AND id = ?", [key(digest)], "by_id")
        return [
            row for row in rows if row.frame_id.endswith(digest) and self.shapes[row.shape].kind == "reply"
        ]

    def holds(self, at: int, seal: bytes) -> bool:
        """Whether this is the record that was indexed there."""
        return bool(
            self.db.execute(
                "SELECT 1 FROM frames WHERE position = ? AND leaf = ?", [at, _leaf(seal)]
            ).fetchone()
        )

    def is_first(self, row: Row) -> bool:
        eras = position(place(row.position)[0], 0) >> _ERA_BITS, row.position >> _ERA_BITS
        earlier = (
            "SELECT 1 FROM frames INDEXED BY by_id WHERE era IN (SELECT era FROM eras WHERE era BETWEEN ? AND ?)"
            " AND id = ? AND position < ? AND frame_id = ? AND context = ?"
        )
        values = *eras, key(row.frame_id), row.position, row.frame_id, row.context
        return self.db.execute(earlier, values).fetchone() is None

    def copies(self, partition: int, origin: int) -> list[int]:
        """Each sequence under which a message was ever stored, the latest first."""
        query = "SELECT copy FROM moves WHERE origin = ? ORDER BY copy DESC"
        return [*(place(at)[1] for (at,) in self.db.execute(query, [position(partition, origin)])), origin]

    def moves(self, column: Literal["origin", "copy"], partition: int, first: int, last: int) -> set[int]:
        """The sequences in this range that erasure moved messages from, or to."""
        query = f"SELECT {column} FROM moves WHERE {column} BETWEEN ? AND ?"
        return {
            place(at)[1]
            for (at,) in self.db.execute(query, [position(partition, first), position(partition, last)])
        }

    def leaves(self, partition: int, first: int, last: int, limit: int = -1) -> list[tuple[int, bytes]]:
        """The position and leaf hash of each record in these messages."""
        query = (
            "SELECT position, leaf FROM frames WHERE position >= ? AND position < ? ORDER BY position LIMIT ?"
        )
        return self.db.execute(
            query, [position(partition, first), position(partition, last + 1), limit]
        ).fetchall()

    def checkpoint(self, partition: int, covering: int | None = None) -> SignedCheckpoint | None:
        """The partition's latest checkpoint, or the one that covers a sequence."""
        order = "DESC" if covering is None else "ASC"
        query = f"SELECT signed FROM checkpoints WHERE part = ? AND last_sequence >= ? ORDER BY last_sequence {order}"
        found = self.db.execute(query + " LIMIT 1", [partition, covering or 0]).fetchone()
        return checkpoints.SIGNED.decode(found[0]) if found else None

    def is_erased(self, context_id: str) -> bool:
        return bool(self.db.execute("SELECT 1 FROM erasures WHERE context_id = ?", [context_id]).fetchone())

    def is_erased_key(self, context: int) -> bool:
        return bool(self.db.execute("SELECT 1 FROM erasures WHERE context = ?", [context]).fetchone())


def _claim(folder: Path) -> tuple[IO[bytes], Path]:
    """The first index in the folder that no other replica holds."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in count():
        lock = (folder / f"index-{number}.lock").open("wb")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            lock.close()
    return lock, folder / f"index-{number}.sqlite"


def _connect(path: Path) -> sqlite3.Connection:
    """A file that is damaged or of another version is replaced by an empty one."""
    db = sqlite3.connect(path)
    try:
        usable = db.execute("PRAGMA user_version").fetchone() == (_VERSION,)
    except sqlite3.DatabaseError:
        usable = False
    if not usable:
        db.close()
        discard(path)
        db = sqlite3.connect(path)
    db.executescript(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
        "PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 8000; PRAGMA temp_store = MEMORY;"
    )
    if not usable:
        db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
    return db


def discard(path: Path) -> None:
    for file in path.parent.glob(path.name + "*"):
        file.unlink()
