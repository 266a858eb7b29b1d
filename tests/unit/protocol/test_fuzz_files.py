"""Whatever is in a contracts or rules file, it loads and works, or the problem has its file and line."""

import json
from contextlib import suppress

import pytest
import yaml

from hyperframes.protocol import wire
from hyperframes.protocol.documents import MAX_PROBLEMS, Document, ProjectError
from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.project import load_project
from hyperframes.protocol.schemas import Validator, misfits
from tests.desk import AGENTS, Desk
from tests.unit.protocol.fuzzing import ODD_VALUES, damaged, effort, mutated, noting, rounds

RULES = """
- rule_id: copy
  match: {receiver: tax-agent, skill: assess, kind: request}
  timezone: Asia/Shanghai
  condition: $.input.amount > 5 and $.anchor.weekday in ["Saturday"]
  actions:
    - {type: route_to_agent, agent: clerk-agent, payload_mapping: {n: $.input.amount, who: [$.user.id]}}
    - {type: set_metadata, key: depth, value: full}
    - {type: transform_payload, version: "1.0", template: '{"amount": {{ .amount }}, "by": "{{ $.user.id }}"}'}
- rule_id: stop
  match: {sender: gateway, receiver: clerk-agent}
  actions: [{type: skip, reason: Closed.}]
"""
SCHEMA = {
    "type": "object",
    "required": ["amount"],
    "additionalProperties": {"type": "string"},
    "properties": {
        "amount": {"type": ["number", "null"], "minimum": 0, "exclusiveMaximum": 1e9},
        "unit": {"enum": ["EUR", "USD"], "pattern": "^[A-Z]+$"},
        "rows": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/row"}}, {"type": "null"}]},
    },
    "$defs": {"row": {"oneOf": [{"const": 1}, {"type": "array", "items": {"$ref": "#/$defs/row"}}]}},
}
CONTRACTS = yaml.safe_load(AGENTS)
TAX = CONTRACTS["agents"]["tax-agent"]
TAX["skills"]["assess"] |= {
    "versions": {"0.9": dict(TAX["skills"]["assess"])},
    "input_schema": SCHEMA,
    "retired": ["0.8"],
    "requires": [{"condition": "not $.metadata.poor", "reason": "Poor."}],
    "cache": "1h",
}
CONTRACTS["agents"]["spare"] = json.loads(json.dumps(TAX))
TAX |= {"standby": "spare", "rate": "5/s", "roles": ["analyst"], "env": {"A": "b"}, "concurrency": 2}
YAML_PIECES = [
    *(bytes([c]) for c in b"[]{}:-#&*!|>'\"?%@\t\n\r\x00"),
    *(
        b" !!%s " % tag
        for tag in b"int bool float null timestamp binary set omap pairs map seq str merge".split()
    ),
    *(
        b" &a ",
        b" *a ",
        b"<<: ",
        b"\n---\n",
        b"\n? ",
        b"1e999",
        b"9" * 200,
        b"\\ud800",
        b"!%ff ",
        b"\xef\xbb\xbf",
    ),
]


def outcome(files):
    """Whether the files load. If they do, a request and its reply must be admitted or refused by name."""
    desk = Desk()
    try:
        desk.project = load_project(files)
    except ProjectError as error:
        assert error.problems
        for problem in error.problems:
            assert problem.message
            assert 1 <= problem.line <= len(files[problem.file].decode(errors="replace").splitlines()) + 2
        return False
    with suppress(RejectedError):
        desk.submit(desk.sign(desk.root("gateway", user=wire.User("ann", ("analyst",)))))
        for request in list(desk.delivered):
            desk.send(desk.reply(request, {"tax_rate": 0.2}))
    return True


@effort
@pytest.mark.parametrize("file", ["agents.yaml", "rules/a.yaml"])
@pytest.mark.parametrize("level", ["data", "text"])
def test_any_change_to_a_file_loads_or_is_placed(file, level, effort):
    data = {"agents.yaml": CONTRACTS, "rules/a.yaml": yaml.safe_load(RULES)}
    files = {"agents.yaml": yaml.safe_dump(CONTRACTS).encode(), "rules/a.yaml": RULES.encode()}
    assert outcome(files)
    outcomes = set()
    for number, rng in rounds(150 * effort):
        if level == "data":
            content = json.dumps(mutated(data[file], rng), ensure_ascii=False, indent=1).encode()
        else:
            content = damaged(files[file], rng, YAML_PIECES)
        with noting(number, content):
            outcomes.add(outcome(files | {file: content}))
    assert outcomes == {True, False}


@effort
def test_a_json_file_reads_as_json_does(effort):
    for number, rng in rounds(200 * effort):
        text = "".join(rng.choices("a \t\n\\u\"'/#:\x7f\x85\xa0\u2028\ufeff\uffff三😀", k=6))
        value = mutated({"a": [text, {text: 1}], "b": -1.5e-7}, rng)
        written = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice((None, "\t")))
        with noting(number, written):
            assert Document("a.json", written.encode(rng.choice(("utf-8", "utf-16")))).data == value


@effort
def test_a_schema_fits_itself_and_explains_whatever_it_refuses(effort):
    large = {"amount": 1, "rows": [[1, [1]]] * 300}
    for number, rng in rounds(300 * effort):
        schema = mutated(SCHEMA, rng)
        try:
            validator = Validator(schema) if isinstance(schema, dict) else None
        except ValueError:
            continue
        with noting(number, schema):
            if validator:
                assert misfits(schema, schema, strict=True) == []
                assert all(misfits(schema, SCHEMA, strict=True) + misfits(SCHEMA, schema))
                for value in (rng.choice(ODD_VALUES), large | {"unit": rng.choice(ODD_VALUES)}):
                    assert validator.violations(value) != ""


def nested(depth, value):
    for _ in range(depth):
        value = [value]
    return value


LIST = {"type": "array", "items": {"type": "string"}}
TREE = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "minItems": n} for n in range(3)]}


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (LIST, [1] * 250_000, '[0]: the value is not of type "string"'),
        (
            {"anyOf": [LIST, {"type": "null"}]},
            ["a"] + [1] * 250_000,
            '[1]: the value is not of type "string"',
        ),
        (TREE, nested(60, 1), "the value has none of the allowed forms"),
    ],
    ids=["list", "optional list", "recursive union"],
)
def test_a_payload_that_is_wrong_all_over_gets_its_first_fault(schema, value, expected):
    assert Validator(schema).violations(value) == expected


def test_schemas_whose_references_multiply_are_compared():
    def doubling(last):
        steps = {
            str(n): {"type": "object", "properties": {name: {"$ref": f"#/$defs/{n + 1}"} for name in "ab"}}
            for n in range(40)
        }
        return {"$ref": "#/$defs/0", "$defs": steps | {"40": {"type": last}}}

    assert misfits(doubling("number"), doubling("integer"))[0].endswith(
        ".a may be number, but must be integer"
    )
    circle = {"anyOf": [{"$ref": "#"} for _ in range(9)] + [{"type": "string"}]}
    assert misfits(circle, {"type": "null"}) == ["the payload may be string, but must be null"]


def test_a_change_beside_a_union_or_within_a_map_is_seen():
    def schema(kind):
        either = [{"required": ["a"]}, {"required": ["b"]}]
        return {"properties": {"a": {"additionalProperties": {"type": kind}}}, "anyOf": either}

    assert misfits(schema("string"), schema("number")) == ["a.* may be string, but must be number"]


BOMB = b"a0: &a0 [1,1]\n" + b"".join(b"a%d: &a%d [*a%d,*a%d]\n" % (n + 1, n + 1, n, n) for n in range(40))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a: 1\nb: !!bool maybe", "a.yaml:2: a value cannot start with !"),
        (b"a: !!binary aGk=", "a.yaml:1: a value cannot start with !"),
        (b"a: 1\nb: 1e999", "a.yaml:2: this number is too large"),
        (BOMB + b"? *a40\n: 1", "a key must be a name"),
        (b"a: 1\nb: {{ .x }}", "a.yaml:2: a key must be a name"),
        ("a: 1\nb: 供应商".encode("gbk"), "a.yaml:2: this is not UTF-8"),
        (b"a: 1\nb: \x07", "a.yaml:2: unacceptable character"),
    ],
    ids=["bad tag", "bytes", "infinity", "aliases in a key", "bare template", "gbk", "control"],
)
def test_what_json_cannot_hold_is_refused_at_its_line(content, expected):
    with pytest.raises(ProjectError) as refused:
        Document("a.yaml", content)
    assert expected in refused.value.message


def test_a_version_keeps_its_last_zero():
    text = b"{version: 1.10, retired: [1.20, 1.3], versions: {2.10: x}, price: 1.10}"
    expected = {"version": "1.10", "retired": ["1.20", 1.3], "versions": {"2.10": "x"}, "price": 1.1}
    assert Document("a.yaml", text).data == expected


def test_a_file_full_of_mistakes_gets_a_bounded_list():
    rule = {"rule_id": "a"} | {f"k{n}": 1 for n in range(5000)}
    with pytest.raises(ProjectError) as refused:
        load_project({"rules/a.json": json.dumps([rule]).encode()})
    assert len(refused.value.problems) == MAX_PROBLEMS
