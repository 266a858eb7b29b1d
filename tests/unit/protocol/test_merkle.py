from hypothesis import given
from hypothesis import strategies as st

from hyperframes.protocol import merkle

# Published with RFC 6962's reference implementation.
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657", "606162636465666768696a6b6c6d6e6f"]
ROOTS = {
    0: "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    1: "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    3: "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    5: "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    7: "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    8: "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
}


def test_roots_are_those_of_rfc_6962():
    leaves = [merkle.leaf_hash(bytes.fromhex(leaf)) for leaf in LEAVES]
    assert {size: merkle.tree(leaves[:size])[0].hex() for size in ROOTS} == ROOTS


@given(st.integers(1, 256), st.data())
def test_a_path_leads_to_the_root_from_its_own_leaf_alone(size, data):
    leaves = [merkle.leaf_hash(str(n).encode()) for n in range(size)]
    root, paths = merkle.tree(leaves)
    index = data.draw(st.integers(0, size - 1))
    assert merkle.root_from(leaves[index], index, size, paths[index]) == root
    assert merkle.root_from(merkle.leaf_hash(b"other"), index, size, paths[index]) != root
    assert merkle.root_from(leaves[index], index + 1, size, paths[index]) != root


@given(st.integers(2, 256), st.data())
def test_a_changed_path_fails_even_after_its_neighbours_have_passed(size, data):
    leaves = [merkle.leaf_hash(str(n).encode()) for n in range(size)]
    root, paths = merkle.tree(leaves)
    assert {merkle.root_from(leaves[n], n, size, paths[n]) for n in range(size)} == {root}
    index = data.draw(st.integers(0, size - 1))
    path = paths[index]
    at = data.draw(st.integers(0, len(path) - 1))
    for changed in (path[:at], path + path[: at + 1], path[:at] + bytes([path[at] ^ 1]) + path[at + 1 :]):
        assert merkle.root_from(leaves[index], index, size, changed) != root
