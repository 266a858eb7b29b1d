"""Seeded mutations of good input. Each test runs briefly by default, and a hundred times as long under `long`."""

import copy
import random
from contextlib import contextmanager

import pytest

effort = pytest.mark.parametrize(
    "effort", [1, pytest.param(100, marks=[pytest.mark.long, pytest.mark.timeout(1800)])]
)

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 1e308, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 253_402_300_799_999),
    *(
        "",
        " ",
        "a",
        "\x00",
        "\n",
        "\x1b[2J",
        "供应商😀",
        "x" * 300,
        "1.0",
        "1.10",
        "../..",
        "*",
        ">",
        "a.b",
        "#",
    ),
    *(
        "$",
        "$.",
        "$.input",
        "$.input[*]",
        "${",
        "${input}",
        "{{",
        "{{ . }}",
        "{{ .a }}",
        "slot0tols",
        "slot9tols",
    ),
    *(
        [],
        [None],
        [[]],
        ["a", "a"],
        {},
        {"": None},
        {"a": {}},
        {"$ref": "#"},
        {"$artifact": {}},
        {"type": "null"},
    ),
]


def rounds(count):
    """A generator of its own for each round, so that the number in a failure's note repeats it."""
    return ((number, random.Random(number)) for number in range(count))


@contextmanager
def noting(number, given):
    try:
        yield
    except Exception as error:
        error.add_note(f"round {number}, given {str(given)[:3000]}")
        raise


def mutated(value, rng):
    """JSON data with one to three parts replaced, removed, renamed or copied from elsewhere in it."""
    box = [copy.deepcopy(value)]
    for _ in range(rng.choice((1, 1, 2, 3))):
        places = list(_places(box))
        holder, key = rng.choice(places)
        other, other_key = rng.choice(places)
        how = rng.random()
        if how < 0.15 and holder is not box:
            del holder[key]
        elif how < 0.25 and isinstance(holder, dict):
            holder[str(other_key)] = holder.pop(key)
        elif how < 0.35 and isinstance(holder[key], str):
            holder[key] = damaged(holder[key].encode(), rng).decode(errors="ignore")
        else:
            holder[key] = copy.deepcopy(other[other_key] if how < 0.6 else rng.choice(ODD_VALUES))
    return box[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def damaged(data, rng, pieces=()):
    """Bytes with a few stretches flipped, cut, repeated or replaced by one of the `pieces`."""
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, size = rng.randrange(len(data) + 1), rng.choice((0, 1, 1, 2, 8, 40))
        new = rng.choice((b"", rng.randbytes(size), b"\xff" * size, data[at : at + size] * 3))
        data = data[:at] + (rng.choice(pieces) if pieces and rng.random() < 0.7 else new) + data[at + size :]
    return data
