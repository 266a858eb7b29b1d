"""Workflow files as people get them wrong: valid ones with a few settings or characters changed."""

import copy
import json
import random
from contextlib import suppress
from functools import cache

import yaml
from pydantic import ValidationError

from hyperframes.protocol.workflows import Workflow
from tests.unit.engine.simulation import Author

PATHS = [
    "input",
    "input.n",
    "input[0]",
    "input.*",
    "input..n",
    "input.list[*]",
    "input.list[::0]",
    "a0",
    "a1.n",
]
PATHS += ["item", "user.roles", "routed", "feedback", "error.code", "input.list[?(@.n > 'x')]", "absent", ""]
WORDS = [
    "",
    " ",
    "END",
    "input",
    "main",
    "leaf",
    "a0",
    "a1",
    "a2",
    "bump",
    "lenient",
    "counter.bump",
    "role:",
]
WORDS += [
    "1ms",
    "0s",
    "3650d",
    "9999d",
    "2030-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "* * * * *",
    "${",
]
WORDS += ["长\n\x00", "😀", "x" * 64, "长" * 200, "x" * 300, "a b", "../x", "1.0", "2.0", "#", "bad_input"]
NUMBERS = [0, -1, 1, 2, 0.5, 1000, 10**12, 2**64, 10**400, 1e308, float("inf"), float("nan")]
SCHEMAS = [
    {"$ref": "#"},
    {"$ref": "#/$defs/absent"},
    {"anyOf": [{"$ref": "#"}, {"$ref": "#"}]},
    {"allOf": [{"$ref": "#"}]},
    {"properties": {"n": {"$ref": "#"}}},
    {"properties": {"n": True, "note": {"default": 2**64}}},
    {"type": ["object", "null"], "required": ["n"]},
    {"type": "array", "items": False},
    {"pattern": "("},
]
INPUTS = [{"n": 0}, {"n": 1, "list": [{"n": 1}, 2, None], "note": "长"}, {"n": "1"}, {}, [], "text", 2**64]
SLIPS = [
    *":-#{}[]\"'&*!|>?,\t\n ",
    "\n  ",
    ": ",
    "- ",
    "{{ x }}",
    "<<: ",
    "*x",
    "&x ",
    "---\n",
    "\ufeff",
    "\x00",
]
SLIPS += [
    f"!!{tag} " for tag in ("binary", "set", "bool", "int", "float", "timestamp", "omap", "pairs", "null")
]
SLIPS += ["1e999", "1_", '"\\ud800"', "? [a]\n: ", "1: 2\n", "null: "]


@cache
def _vocabulary():
    """Each model's settings by its `type`, every setting's name, and every word that one of them offers."""
    schema = Workflow.model_json_schema()
    models = [model.get("properties", {}) for model in (schema, *schema["$defs"].values())]
    by_type = {fields.get("type", {}).get("const"): list(fields) for fields in models}
    by_type[None] = list(schema["properties"])
    offered = [word for fields in models for field in fields.values() for word in field.get("enum", ())]
    return by_type, [name for fields in models for name in fields], [*offered, *filter(None, by_type)]


def _value(rng, depth=0):
    _, names, offered = _vocabulary()
    match rng.randrange(11 if depth < 2 else 8):
        case 0 | 1:
            return rng.choice([word := rng.choice(WORDS), word, [word]])
        case 2:
            return rng.choice(offered)
        case 3:
            return rng.choice(NUMBERS)
        case 4:
            return rng.choice([None, True, False, [], {}])
        case 5:
            return rng.choice(["${%s}", "${%s}", "a ${%s}"]) % rng.choice(PATHS)
        case 6:
            return (
                f"$.{rng.choice(PATHS)} {rng.choice(['', '> 1', 'in [1]', '== $.input', '< 1e999', '= 1'])}"
            )
        case 7:
            return copy.deepcopy(rng.choice(SCHEMAS))
        case 8:
            return [_value(rng, depth + 1) for _ in range(rng.randint(1, 2))]
        case 9:
            return {rng.choice([*names, 1, None]): _value(rng, depth + 1) for _ in range(rng.randint(1, 2))}
    return [{"cron": "0 8 * * *", "user": rng.choice(WORDS), "input": _value(rng, depth + 1)}]


def _containers(value):
    if isinstance(value, dict | list):
        yield value
        for member in value.values() if isinstance(value, dict) else value:
            yield from _containers(member)


def _mistype(rng, source):
    found = [part for part in _containers(source) if part]
    part = rng.choice(found)
    key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
    luck = rng.random()
    if luck < 0.6:
        part = rng.choice([p for p in found if p is source or (isinstance(p, dict) and "id" in p)])
        settings = _vocabulary()[0]
        part[rng.choice(settings.get(str(part.get("type")), settings[None]))] = _value(rng)
    elif luck < 0.85:
        part[key] = _value(rng)
    elif luck < 0.93:
        part[key] = copy.deepcopy(rng.choice(found))
    else:
        del part[key]


def _mistyped(rng, source, tries):
    """Most mistakes are caught at once. With more tries, it is likelier to be one that gets further."""
    for _ in range(tries):
        changed = copy.deepcopy(source)
        _mistype(rng, changed)
        with suppress(ValidationError):
            Workflow.model_validate(changed)
            break
    return changed


def mistaken_project(seed):
    """The files of the workflow `main`, which has the mistakes, and of `leaf`; and an input for a run."""
    rng = random.Random(seed)
    author = Author(rng, tame=False)
    main, leaf = author.workflow("main", ["leaf"], 1), author.workflow("leaf", [], 0)
    slips = rng.choice([0, 0, 0, 1, 2])
    for _ in range(0 if slips else rng.choice([1, 2, 3])):
        main = _mistyped(rng, main, tries=rng.choice([1, 20, 20, 20]))
    as_json = rng.random() < 0.3
    text = (
        json.dumps(main, indent="\t")
        if as_json
        else yaml.dump(main, Dumper=yaml.CSafeDumper, sort_keys=False)
    )
    for _ in range(slips):
        starts = [at + 2 for at in range(len(text)) if text.startswith(": ", at)]
        at = rng.choice(starts) if rng.random() < 0.6 else rng.randrange(len(text))
        text = text[:at] + rng.choice(SLIPS) + text[at + rng.randrange(3) :]
    files = {f"workflows/main.{'json' if as_json else 'yaml'}": text, "workflows/leaf.json": json.dumps(leaf)}
    return {path: content.encode() for path, content in files.items()}, rng.choice([*INPUTS, *INPUTS[:2] * 4])
