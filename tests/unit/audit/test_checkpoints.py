import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from hyperframes.protocol import checkpoints, merkle
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.keys import Keyring
from tests.desk import key_of

LEAVES = ("", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f")
AUDITOR = key_of("auditor")
TRUST = Keyring([AUDITOR.public(), key_of("router").public()])


@pytest.mark.parametrize(
    ("size", "root"),
    [
        (0, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        (1, "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d"),
        (3, "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77"),
        (5, "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4"),
        (7, "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c"),
        (8, "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"),
    ],
)
def test_roots_are_those_of_rfc_6962(size, root):
    assert checkpoints.root_of([merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in LEAVES[:size]]) == root


@given(st.integers(1, 300))
def test_every_inclusion_path_leads_to_the_checkpoints_root(size):
    leaves = [merkle.leaf_hash(b"%d" % n) for n in range(size)]
    paths = merkle.tree(leaves)[1]
    roots = {merkle.root_from(leaf, n, size, paths[n]).hex() for n, leaf in enumerate(leaves)}
    assert roots == {checkpoints.root_of(leaves)}


def signed(last=None, key=AUDITOR, last_sequence=5):
    return checkpoints.following(
        last, key, partition=2, last_sequence=last_sequence, leaves=[bytes(32)], now=9
    )


def test_a_checkpoint_goes_on_where_the_last_one_ended():
    first = signed()
    second = signed(first, last_sequence=8).verify(TRUST)
    assert (second.number, second.previous, second.first_sequence) == (1, first.hash, 6)


def test_a_checkpoint_that_was_changed_or_is_not_the_auditors_is_refused():
    honest = signed()
    for forged in (
        structs.replace(honest, body=honest.body.replace(":5,", ":6,")),
        signed(key=key_of("router")),
    ):
        with pytest.raises(RejectedError):
            forged.verify(TRUST)
