"""One test for each way in which a pack can be wrong. The packs hold really signed and sealed frames."""

import io
import zipfile
from hashlib import sha256

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from hyperframes.protocol import checkpoints, compose, evidence, merkle, wire
from hyperframes.protocol.evidence import FRAMES, Entry, Manifest, PackWriter
from hyperframes.protocol.evidence_checks import verify_pack
from hyperframes.protocol.frames import payload_hash, verify_fully
from hyperframes.protocol.keys import Domain, Keyring, SigningKey
from tests.desk import NAMES, NOW, Desk, key_of
from tests.projects import REPO, cli

REPORT = b"%PDF the report"
KEYS = [key_of(name).public() for name in (*NAMES, "auditor")]
STORED = REPO / "tests" / "fixtures" / "stored" / "1"


def chain(payload=b'{"amount": 125000.00, "vendor": "\xe4\xbe\x9b\xe5\xba\x94\xe5\x95\x86", "note": null}'):
    """A request, what its agent asked on, that answer, and the reply, which comes a minute later."""
    desk = Desk()
    draft = desk.root()
    draft.payload, draft.header.payload_hash = payload, payload_hash(draft.salt, payload)
    request = desk.send(draft)
    asked = desk.send(desk.child("tax-agent", request, "clerk-agent", "file", {}))
    filed = desk.send(desk.reply(asked, {"filed": True}))
    desk.now += 60_000
    step = wire.Step("report_render", f"sha256:{sha256(REPORT).hexdigest()}", desk.now)
    return [request, asked, filed, desk.send(desk.reply(request, {"tax_rate": 0.2}, steps=(step,)))]


def pack_of(frames, *, signer=None, change=lambda entries: entries):
    leaves = [merkle.leaf_hash(frame.record.seal) for frame in frames]
    covering = checkpoints.following(
        None, key_of("auditor"), partition=0, last_sequence=9, leaves=leaves, now=NOW
    )
    paths = merkle.tree(leaves)[1]
    entries = [
        Entry.of(f.header.frame_id, f.record, covering.hash, n, paths[n]) for n, f in enumerate(frames)
    ]
    manifest = Manifest(
        version=1,
        subject=frames[0].header.frame_id,
        context_id=frames[0].header.context_id,
        exported_by="aud",
        exported_at=NOW + 100_000,
        key_id="",
        payloads=True,
        files=[],
        frames=[frame.link for frame in frames],
    )
    writer = PackWriter(target := io.BytesIO())
    writer.add_lines(FRAMES, change(entries))
    writer.add_lines(evidence.CHECKPOINTS, [covering])
    writer.add("trace.json", [b"{}"])
    writer.finish(manifest, signer or key_of("auditor"))
    return target.getvalue()


def edited(pack, changes):
    """The zip written anew, with members changed by a function, added as bytes, or removed with None."""
    with zipfile.ZipFile(io.BytesIO(pack)) as old, zipfile.ZipFile(target := io.BytesIO(), "w") as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content(old.read(name)) if callable(content) else content)
    return target.getvalue()


def with_lines(pack, change):
    return edited(pack, {FRAMES: lambda text: b"".join(change(text.splitlines(keepends=True)))})


def found(pack, keys=KEYS, **options):
    verdict = verify_pack(io.BytesIO(pack), Keyring(keys), **options)
    assert verdict.ok == (not verdict.findings)
    return [(finding.code, finding.place) for finding in verdict.findings]


CHAIN = chain()
PACK = pack_of(CHAIN)
ALTERED = ("member_altered", FRAMES)


def line(number, frame=None):
    return f"{FRAMES} line {number} ({(frame or CHAIN[number - 1]).header.frame_id})"


def test_an_honest_pack_passes_with_or_without_payloads_and_after_being_zipped_again():
    bare = pack_of(
        CHAIN, change=lambda entries: [structs.replace(e, salt=None, payload=None) for e in entries]
    )
    assert found(PACK) == found(bare) == found(edited(PACK, {"folder/": b""})) == []


@given(
    st.dictionaries(st.text(), st.recursive(st.none() | st.text() | st.integers(-9, 9), st.lists), max_size=4)
)
@settings(max_examples=25)
def test_any_honest_payload_passes(extra):
    assert found(pack_of(chain(msgspec.json.format(wire.to_json(extra | {"amount": 1}))))) == []


@pytest.mark.parametrize(
    ("field", "code"),
    [
        ("payload", "altered_payload"),
        ("salt", "altered_payload"),
        ("header", "bad_signature"),
        ("proof", "bad_signature"),
        ("seal_proof", "bad_signature"),
        ("path", "not_included"),
    ],
)
def test_a_changed_byte_is_placed(field, code):
    def flip(lines):
        entry = msgspec.json.decode(lines[1], type=Entry)
        value = bytearray(getattr(entry, field))
        value[1] ^= 1
        return [lines[0], wire.to_json(structs.replace(entry, **{field: bytes(value)})) + b"\n", *lines[2:]]

    findings = found(with_lines(PACK, flip))
    assert findings[0] == (code, line(2))
    assert findings[-1] == ALTERED


def test_a_dropped_frame_is_named_even_if_nothing_cites_it():
    assert found(with_lines(PACK, lambda lines: lines[:3])) == [("frame_dropped", line(4)), ALTERED]


def test_frames_that_changed_places_are_named():
    swapped = with_lines(PACK, lambda lines: [lines[0], lines[2], lines[1], lines[3]])
    assert found(swapped) == [("frame_swapped", line(2, CHAIN[2])), ALTERED]


def test_a_frame_swapped_for_another_genuine_one_is_named():
    other = (
        zipfile.ZipFile(io.BytesIO(pack_of(chain(b'{"amount": 1}')))).read(FRAMES).splitlines(keepends=True)
    )
    assert ("frame_swapped", line(4)) in found(with_lines(PACK, lambda lines: [*lines[:3], other[3]]))


def test_a_missing_parent_is_named_even_if_the_auditor_signed_the_pack():
    assert found(pack_of([CHAIN[0], *CHAIN[2:]])) == [("parent_missing", line(2, CHAIN[2]))]


def test_a_different_anchor_is_named_even_if_the_router_sealed_it():
    last = CHAIN[3]
    draft = compose.Draft(structs.replace(last.header, anchor=NOW + 1), last.record.salt, last.body, ())
    [signed] = compose.sign(key_of("tax-agent"), [draft])
    seal = wire.to_json(
        structs.replace(last.seal, anchor=NOW + 1, frame_hash=merkle.leaf_hash(signed.header).hex())
    )
    [proof] = key_of("router").prove(Domain.SEAL, [merkle.leaf_hash(seal)])
    record = wire.Record(signed.header, signed.proof, seal, proof, signed.salt, signed.payload)
    assert found(pack_of([*CHAIN[:3], verify_fully(record, Keyring(KEYS))])) == [("changed_anchor", line(4))]


def keys_with(owner, **changes):
    return [structs.replace(key, **changes) if key.owner == owner else key for key in KEYS]


def test_a_key_that_is_not_trusted_is_named_whatever_the_pack_says():
    assert found(PACK, [key for key in KEYS if key.owner != "clerk-agent"]) == [("unknown_key", line(3))]


def test_a_revoked_key_fails_only_the_frames_that_came_after_the_revocation():
    assert found(PACK, keys_with("tax-agent", revoked_at=NOW + 1)) == [("revoked_key", line(4))]
    assert found(PACK, keys_with("tax-agent", revoked_at=NOW + 60_001)) == []


@pytest.mark.parametrize(
    "signer", [SigningKey("auditor", bytes(32)), key_of("gateway")], ids=["stranger", "gateway"]
)
def test_a_pack_signed_by_someone_else_is_refused(signer):
    assert found(pack_of(CHAIN, signer=signer)) == [("foreign_signer", "manifest.json and manifest.sig")]


@pytest.mark.parametrize(
    ("changes", "finding"),
    [
        ({"trace.json": b"[]"}, ("member_altered", "trace.json")),
        ({"trace.json": None}, ("member_missing", "trace.json")),
        ({"notes.txt": b"all is well"}, ("member_added", "notes.txt")),
        ({"manifest.json": None}, ("member_missing", "manifest.json")),
        ({"manifest.json": b'{"version": 2}'}, ("unknown_version", "manifest.json")),
        (
            {"manifest.json": lambda text: text.replace(b'"aud"', b'"eve"')},
            ("bad_signature", "manifest.json and manifest.sig"),
        ),
        ({"manifest.sig": None}, ("member_missing", "manifest.json and manifest.sig")),
    ],
)
def test_the_manifest_covers_every_member(changes, finding):
    assert found(edited(PACK, changes)) == [finding]


def test_a_report_must_be_the_very_bytes():
    assert verify_pack(io.BytesIO(PACK), Keyring(KEYS), report=REPORT).report.made_by == "tax-agent"
    assert found(PACK, report=REPORT + b"\n") == [("report_differs", "the report")]


@given(st.integers(0, len(PACK) - 1), st.integers(1, 255))
@settings(max_examples=400)
def test_a_damaged_zip_never_crashes_and_never_passes_with_other_contents(at, mask):
    damaged = bytearray(PACK)
    damaged[at] ^= mask
    if not found(bytes(damaged)):
        with zipfile.ZipFile(io.BytesIO(PACK)) as honest, zipfile.ZipFile(io.BytesIO(damaged)) as other:
            assert {n: honest.read(n) for n in honest.namelist()} == {
                n: other.read(n) for n in other.namelist()
            }


@given(st.data())
@settings(max_examples=300)
def test_any_change_to_any_member_is_found(data):
    archive = zipfile.ZipFile(io.BytesIO(PACK))
    name = data.draw(st.sampled_from(archive.namelist()))
    content = bytearray(archive.read(name))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    assert found(edited(PACK, {name: bytes(content)}))


@given(st.text())
def test_a_member_name_stays_inside_its_folder(name):
    parts = evidence.member_name("sources", name).split("/")
    assert parts[0] == "sources"
    assert not {"", ".", ".."} & set(parts)


def test_the_pack_of_the_first_release_still_verifies(tmp_path):
    checked = cli(tmp_path, "verify", STORED / "evidence.zip", "--trust", STORED / "trust.json")
    assert (checked.returncode, checked.stdout[:3]) == (0, "OK:")
