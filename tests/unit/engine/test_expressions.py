import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.protocol.expressions import MISSING, Condition, ExpressionError, Path
from hyperframes.protocol.templates import Template

SCOPE = {
    "input": {"n": 6, "total": "16616002.03", "ok": True, "none": None, "day": "2024-06-01", "名": "值"},
    "rows": [{"a": 1}, {"a": 3}],
    "routed": {"my-step": {"some-agent": {"x y": 2}}},
    "user": {"role": "admin", "roles": ("admin", "analyst")},
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)
PIECES = [
    *"()[]{}'\",:*?@.$-",
    " ",
    "$.input.n",
    "$.rows",
    "${",
    "==",
    "<",
    " in ",
    " and ",
    "not ",
    "1",
    "null",
    "a",
]


@pytest.mark.parametrize(
    ("source", "holds"),
    [
        ("$.input.n > 5", True),
        ("$.input.n>6", False),
        ("$.input.n == 6.0", True),
        ("$.input.total > 5000000", True),
        ('$.input.total > "900"', True),
        ('$.input.day < "2024-10-01"', True),
        ("$.input.ok == 1", False),
        ("$.input.ok > 0", False),
        ("$.input.none == null", True),
        ("$.input.gone == null", False),
        ("$.input.gone != 1", False),
        ("not $.input.gone == 1", True),
        ("$.input.gone not in [1]", False),
        ("$.user.role in ['admin', \"auditor\"]", True),
        ('"analyst" in $.user.roles', True),
        ("$.input.n > 9 and $.input.ok or $.input.n == 6", True),
        ("$.input.n > 9 and ($.input.ok or $.input.n == 6)", False),
        ("3 in $.rows[*].a", True),
        ("$.rows[?(@.a > 3)]", False),
        ("$.routed.my-step.some-agent['x y'] == 2", True),
        ('$.input.名 == "值"', True),
        ('$.rows[-1] == {"a": 3}', True),
    ],
)
def test_conditions(source, holds):
    assert Condition(source).holds(SCOPE) is holds


@pytest.mark.parametrize(
    ("source", "remedy"),
    [
        ("$.a = 1", "write '=='"),
        ("$.a == 1 && $.b == 2", "write 'and'"),
        ("$.role == admin", "quoted text"),
        ("($.a == 1", "expected ')'"),
        ("__import__('os')", "a path such as"),
        ("$..a", "start with a name"),
        ("$.a[?(@.b =~ '(a+)+')]", "not a path"),
        ("(" * 100 + "$.a" + ")" * 100, "nests more than"),
        ("$.a or " * 2000 + "$.a", "the limit is"),
    ],
)
def test_a_bad_condition_says_how_to_write_it(source, remedy):
    with pytest.raises(ExpressionError) as caught:
        Condition(source)
    assert remedy in str(caught.value)


def test_a_path_tells_missing_from_null():
    assert Path("$.input.none").find(SCOPE) is None
    assert [Path(path).find(SCOPE) for path in ("$.input.n.x", "$.rows[2]", "$.input.day[0]")] == [
        MISSING
    ] * 3


def test_a_placeholder_alone_keeps_its_type_and_in_text_is_written_out():
    template = Template({"n": "${input.n}", "text": "${input.n} of ${rows[0]} $${x}", "gone": "${a.b}"})
    assert template.render(SCOPE) == {"n": 6, "text": '6 of {"a":1} ${x}', "gone": None}
    assert template.roots == {"input", "rows", "a"}


def test_a_field_with_a_gap_is_left_out_and_a_list_is_never_shortened():
    missing = []
    template = Template({"n": "${input.n}", "both": ["${input.n}", "${a}"], "text": "is ${b}"})
    assert template.render(SCOPE, missing) == {"n": 6}
    assert [path.source for path in missing] == ["$.a", "$.b"]


@given(JSON)
def test_what_is_read_stays_data(value):
    scope = {"a": {"value": value, "bait": "${secret}"}, "secret": 1}
    assert Template(["${a.value}", "${a.bait}"]).render(scope) == [value, "${secret}"]
    assert Condition(f"$.a.value == {json.dumps(value)}").holds(scope)


@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_compiles_and_runs_or_is_an_expression_error(source):
    with contextlib.suppress(ExpressionError):
        Condition(source).holds(SCOPE)
    with contextlib.suppress(ExpressionError):
        Template(source).render(SCOPE)
