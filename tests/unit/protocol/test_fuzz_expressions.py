"""Any text is an expression that works on any data and leaves it alone, or is refused with our own error."""

import copy

import pytest

from hyperframes.protocol import wire
from hyperframes.protocol.expressions import MISSING, Condition, ExpressionError, Path
from hyperframes.protocol.rules import TransformPayload
from hyperframes.protocol.templates import Template
from tests.unit.protocol.fuzzing import damaged, effort, mutated, noting, rounds

ROWS = [{"金额": "2.50", "tags": ["a"]}, {"金额": 1.5, "tags": []}, {"金额": None, "where": {"金额": 9}}, 7]
SCOPE = {"input": {"n": 6, "day": "2024-06-01", "rows": ROWS}, "user": {"roles": ["admin"]}}
CONDITIONS = [
    "$.input.n >= 5.5e0 and not ($.input.day < \"2024\" or 'admin' not in $.user.roles)",
    '$.input.rows[?(@.金额 > 1 and "a" in @.tags)].金额 == ["2.50"] or ${input.rows[-1]} != {"a": [null]}',
    "$.input..金额 and $.input['rows'][::-2].* and $.input.rows[1:3][*]",
]
PIECES = [
    *(bytes([c]) for c in b"()[]{}'\",:*?@.$-\\ "),
    *(
        b"..",
        b"${",
        b"$${",
        b"{{",
        b"}}",
        b"[*]",
        b"[?(@)]",
        b" in ",
        b"not ",
        b"1e999",
        b"9" * 30,
        b"\\ud800",
    ),
    "٣²".encode(),
]


@effort
def test_any_condition_holds_or_not_or_is_refused(effort):
    outcomes = set()
    for number, rng in rounds(1500 * effort):
        source = damaged(rng.choice(CONDITIONS).encode(), rng, PIECES).decode(errors="ignore")
        scope = {"input": mutated(SCOPE["input"], rng), "user": SCOPE["user"]}
        before = copy.deepcopy(scope)
        with noting(number, (source, scope)):
            try:
                condition = Condition(source)
            except ExpressionError:
                outcomes.add("refused")
                continue
            outcomes.add(condition.holds(scope))
            assert scope == before
    assert outcomes == {True, False, "refused"}


@effort
@pytest.mark.parametrize(
    ("good", "build"),
    [
        ("${input.n} of ${input.rows[*].金额} $${x} ${['user'].roles[0]}", Template),
        (
            '{"n": {{ .n }}, "t": "on {{.day}}: {{ $.user.roles[0] }}", "all": [{{ . }}, {{ .rows[*].tags }}]}',
            lambda text: TransformPayload(type="transform_payload", template=text).mapping,
        ),
    ],
    ids=["workflow", "rule"],
)
def test_any_template_gives_json_or_is_refused(good, build, effort):
    rendered = 0
    for number, rng in rounds(700 * effort):
        source = damaged(good.encode(), rng, PIECES).decode(errors="ignore")
        scope = {"input": mutated(SCOPE["input"], rng), "user": SCOPE["user"]}
        with noting(number, (source, scope)):
            try:
                template = build(source)
            except ValueError:
                continue
            strictly = template.render(scope, [])
            assert wire.to_json([template.render(scope), None if strictly is MISSING else strictly])
            rendered += 1
    assert rendered > 50


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("rows[*].金额", ["2.50", 1.5, None]),
        ("rows[?(@.金额 > 2)].tags", [["a"]]),
        ('rows[?(@.金额 < 2 or "a" in @.tags)].金额', ["2.50", 1.5]),
        ("rows[?(@ == 7)]", [7]),
        ("rows[*].where.*", [9]),
        ("rows[-2:][*]", [None, {"金额": 9}]),
        ("rows..金额", ["2.50", 1.5, None, 9]),
        ("day[*]", []),
        ("gone[*]", MISSING),
    ],
)
def test_a_path_that_finds_a_list_reads_names_and_money_as_a_condition_does(path, found):
    assert Path(f"$.input.{path}").find(SCOPE) == found


@pytest.mark.parametrize("path", ["$.a..b..c", "$.a..b[?(@..c)]", "$.a[::0]", "$.a[?($.b)]", "$.a[?()]"])
def test_a_path_with_no_bound_or_no_meaning_is_refused(path):
    with pytest.raises(ExpressionError):
        Path(path)


@pytest.mark.parametrize("template", ["{{." + " " * 500_000, '{"{{ .name }}": 1}'], ids=["open", "key"])
def test_a_field_that_is_unclosed_or_stands_for_a_name_is_refused(template):
    with pytest.raises(ValueError, match=r"only fields|plain text"):
        TransformPayload(type="transform_payload", template=template)
