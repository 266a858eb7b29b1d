import random

import pytest
from msgspec import structs

from hyperframes.auditor import search as searching
from hyperframes.auditor.index import Index, place
from hyperframes.auditor.search import search
from hyperframes.protocol import wire
from hyperframes.protocol.lookups import SearchQuery
from hyperframes.sdk.streams import Message
from tests.desk import NOW, Desk

VALUES = ["a", "", "供应商", "a'\"%", 1, 2.5, None, True]


def message(sequence, *frames, earlier=()):
    return Message(sequence, "", wire.pack(wire.Records(1, [frame.record for frame in frames])), earlier)


@pytest.fixture
def index(tmp_path):
    index = Index(tmp_path)
    yield index
    index.close()


def test_a_paged_search_gives_what_a_plain_filter_does(index, monkeypatch):
    monkeypatch.setattr(searching, "_MOST_ROWS_SCANNED", 7)
    chance, desk, frames = random.Random(5), Desk(), []
    for n in range(1, 81):
        desk.now = NOW + chance.randrange(10)
        sender = chance.choice(["billing", "local"])
        frame = desk.send(desk.root(sender, metadata={"k.[0]": chance.choice(VALUES)} if n % 5 else {}))
        # Sequences far apart fall into different eras, and so do the duplicates.
        index.add(n % 3, [message(n * 5000, frame), *[message(10**6 + n, frame)] * (n % 4 == 0)])
        frames.append(frame)
    for _ in range(150):
        options = {"sender": "billing", "user": "local", "since": NOW + 3, "until": NOW + 7}
        query = SearchQuery(limit=chance.randint(1, 9), **dict(chance.sample(sorted(options.items()), 2)))
        if chance.random() < 0.6:
            query = structs.replace(query, metadata={"k.[0]": chance.choice(VALUES)})
        expected = [
            frame
            for frame in frames
            if query.sender in (None, frame.header.sender)
            and query.user in (None, frame.seal.user.id)
            and (query.since or 0) <= frame.seal.received_at < (query.until or 2 * NOW)
            and query.metadata.items() <= frame.header.metadata.items()
        ]
        rows, cursor = search(index, query, user=None)
        while cursor:
            more, cursor = search(index, structs.replace(query, cursor=cursor), user=None)
            rows += more
        assert sorted(row.frame_id for row in rows) == sorted(frame.header.frame_id for frame in expected)
        assert [row.time for row in rows] == sorted((row.time for row in rows), reverse=True)


def test_a_moved_message_keeps_its_first_place_even_if_the_original_was_never_seen(index):
    desk = Desk()
    frame = desk.send(desk.root())
    frame.record.payload = frame.record.salt = None
    index.add(1, [message(90, frame, earlier=(4, 50))])
    [row] = index.with_id(frame.header.frame_id)
    assert (place(row.position), row.size, index.copies(1, 4)) == ((1, 4, 0), 0, [90, 50, 4])


def test_a_message_that_cannot_be_read_is_skipped_and_reported(index):
    desk = Desk()
    frame = desk.send(desk.root())
    assert index.add(0, [Message(1, "", b"\xc1junk"), message(2, frame)]) == [1]
    assert len(index.with_id(frame.header.frame_id)) == 1


def test_the_index_holds_no_payload(index):
    desk = Desk()
    index.add(0, [message(1, desk.send(desk.root(payload={"amount": 1, "vendor": "MARKER"})))])
    dump = index.db.serialize()
    assert b"billing" in dump
    assert b"MARKER" not in dump


def test_a_second_replica_takes_another_file(index, tmp_path):
    second = Index(tmp_path)
    second.close()
    assert second.path != index.path


def test_the_work_of_a_look_up_does_not_grow_with_the_ledger(index):
    desk, steps = Desk(), []
    request = desk.send(desk.root())
    reply = desk.send(desk.reply(request, {"tax_rate": 1}))
    index.add(0, [message(1, request, reply)])
    header, other = request.header, desk.send(desk.root("local"))

    def work():
        steps.clear()
        index.db.set_progress_handler(lambda: steps.append(1), 1)
        assert index.is_first(index.with_id(header.frame_id)[0])
        assert len(index.replies_to(header.frame_id)) == 1
        assert len(index.family(header.context_id)) == len(index.leaves(0, 1, 1)) == 2
        assert len(search(index, SearchQuery(context_id=header.context_id), user=None)[0]) == 2
        assert len(search(index, SearchQuery(sender="billing"), user=None)[0]) == 1
        assert len(search(index, SearchQuery(until=NOW + 1, limit=1, kind="reply"), user=None)[0]) == 1
        index.db.set_progress_handler(None, 1)
        return len(steps)

    index.add(0, [message(2, other)])
    small = work()
    index.add(0, [message(sequence, other) for sequence in range(3, 3000)])
    assert work() < 1.2 * small
