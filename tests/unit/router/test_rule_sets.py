import json

from hypothesis import given
from hypothesis import strategies as st

from hyperframes.protocol.rule_sets import Matching
from hyperframes.protocol.rules import Rule, RuleScope, fires
from hyperframes.protocol.wire import User
from tests.desk import Desk

VALUES = st.sampled_from([0, 1, 1.0, -0.0, "1", "1.00", "a", "", True, False, None, [1], ["a", 1], {"a": 1}])
LITERALS = VALUES.map(json.dumps)
PATHS = st.sampled_from(
    ["$.input.a", "$.input['a']", "$.input.b", "$.input.a[*]", "$.input.a[0]", "$.metadata.a"]
)
OPERANDS = PATHS | LITERALS
COMPARISONS = st.one_of(
    st.builds("{} == {}".format, PATHS, LITERALS),
    st.builds("{} in {}".format, PATHS, st.lists(VALUES, max_size=3).map(json.dumps)),
    st.builds("{} {} {}".format, OPERANDS, st.sampled_from(["==", "!=", "<", "in", "not in"]), OPERANDS),
    PATHS,
)
CONDITIONS = st.recursive(
    COMPARISONS,
    lambda inner: st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or", "and not"]), inner),
    max_leaves=3,
)
FIELDS = st.dictionaries(st.sampled_from("ab"), VALUES)


def rules_of(conditions):
    actions = [{"type": "skip"}]
    return [Rule(rule_id=f"r{n}", condition=each, actions=actions) for n, each in enumerate(conditions)]


def scope_of(payload, metadata=None):
    return RuleScope(None, payload, User("someone"), metadata or {})


@given(st.lists(CONDITIONS, min_size=12, max_size=20), st.lists(FIELDS, min_size=8, max_size=8), FIELDS)
def test_the_same_rules_fire_in_the_same_order_as_when_each_is_tried(conditions, payloads, metadata):
    rules = rules_of(conditions)
    matching = Matching(rules)
    for scope in (scope_of(payload, metadata) for payload in payloads):
        assert [r for r in matching.candidates(scope) if fires(r, scope)] == [
            r for r in rules if fires(r, scope)
        ]


def test_a_rule_for_each_customer_is_found_by_the_customer():
    conditions = [
        *(f'$.input.kind == "invoice" and $.input.customer == {n}' for n in range(500)),
        *(f'$.input.customer in ["c{n}", "d{n}"] or {n} == $.input.customer' for n in range(500)),
        "$.input.total > 5",
    ]
    found = Matching(rules_of(conditions)).candidates(scope_of({"kind": "invoice", "customer": "7.0"}))
    assert [rule.rule_id for rule in found] == ["r7", "r507", "r1000"]


def test_a_rule_still_sees_the_metadata_that_an_earlier_one_set():
    rules = "- {rule_id: tier, actions: [{type: set_metadata, key: tier, value: 3}]}\n" + "".join(
        f"- {{rule_id: t{n}, condition: $.metadata.tier == {n}, actions: [{{type: skip}}]}}\n"
        for n in range(9)
    )
    desk = Desk({"rules/router.yaml": rules})
    frame, _ = desk.submit(desk.sign(desk.root("billing", "tax-agent", "assess", {"amount": 5})))
    assert frame.seal.rules == ("tier", "t3")
