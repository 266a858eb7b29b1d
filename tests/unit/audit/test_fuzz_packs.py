"""Whatever is given as a pack, `verify` ends with a verdict, and passes only what the auditor signed."""

import io
import json
import zipfile

import pytest

from hyperframes.protocol import wire
from hyperframes.protocol.evidence import CHECKPOINTS, FRAMES, MANIFEST
from tests.unit.audit.test_verify import PACK, REPORT, edited, found
from tests.unit.protocol.fuzzing import damaged, effort, mutated, noting, rounds

ZIP_PIECES = [
    b"PK\x01\x02",
    b"PK\x03\x04",
    b"PK\x05\x06",
    b"PK\x06\x06",
    b"PK\x06\x07",
    b"\x01\x00",
    b"\xff" * 4,
]


def members(pack):
    with zipfile.ZipFile(io.BytesIO(pack)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


HONEST = members(PACK)


@effort
def test_a_damaged_zip_passes_only_with_the_same_contents(effort):
    directory = PACK.index(b"PK\x01\x02")
    for number, rng in rounds(600 * effort):
        start = rng.choice((0, directory))
        pack = PACK[:start] + damaged(PACK[start:], rng, ZIP_PIECES)
        with noting(number, pack[start:]):
            assert found(pack, report=REPORT) or members(pack) == HONEST


@effort
def test_any_other_member_is_found(effort):
    for number, rng in rounds(500 * effort):
        name = rng.choice((MANIFEST, FRAMES, CHECKPOINTS))
        if number % 3 == 0:
            content = damaged(HONEST[name], rng, [b"\n", b"[" * 50_000, b"\\ud800", b"9" * 5000])
        elif name == MANIFEST:
            content = wire.to_json(mutated(json.loads(HONEST[name]), rng))
        else:
            lines = mutated([json.loads(line) for line in HONEST[name].splitlines()], rng)
            content = b"".join(
                wire.to_json(line) + b"\n" for line in (lines if type(lines) is list else [lines])
            )
        with noting(number, content):
            assert bool(found(edited(PACK, {name: content}), report=REPORT)) == (content != HONEST[name])


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_member_that_unpacks_without_bound_is_not_opened(method):
    with zipfile.ZipFile(target := io.BytesIO(), "w", method) as archive:
        for name, content in HONEST.items():
            archive.writestr(name, content)
    assert found(target.getvalue()) == [("damaged", "the pack")]
