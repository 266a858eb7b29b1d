import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.protocol.errors import RejectedError
from hyperframes.protocol.wire import User
from hyperframes.sdk.replies import complete
from tests.desk import NOW, Desk

ADMIN, ANALYST = User("first", ("analyst", "admin")), User("second", ("analyst",))
COPY = """
- rule_id: big
  match: {receiver: tax-agent}
  condition: $.input.amount > 1000
  actions:
    - {type: route_to_agent, agent: clerk-agent, payload_mapping: {sum: $.input.amount, by: $.user.id, tag: big}}
    - {type: set_metadata, key: depth, value: full}
"""
WEEKEND = """
- rule_id: weekend
  match: {receiver: clerk-agent}
  timezone: %s
  condition: $.anchor.weekday in ["Saturday", "Sunday"]
  actions: [{type: skip, reason: The office is shut.}]
"""
BY_ROLE = """
- rule_id: role-based-distribution
  condition: $.user.role == "admin"
  actions:
    - type: transform_payload
      template: |
        {
          "pdf_url": "{{ .pdf_url }}",
          "csv_url": {{ .csv_url }},
          "summary": "For {{ $.user.id }}: {{ .summary }}"
        }
"""


def desk_with(*rules):
    return Desk({"rules/router.yaml": "".join(rules)})


def ask(desk, payload, user=ADMIN, receiver="tax-agent", skill="assess", sender="gateway"):
    draft = desk.root(sender, receiver, skill, payload, user=user if sender == "gateway" else None)
    return desk.submit(desk.sign(draft))


def test_a_rule_whose_condition_is_false_does_nothing():
    [frame] = ask(desk_with(COPY), {"amount": 5})
    assert (frame.seal.rules, frame.seal.expects, frame.metadata) == ((), (), {})


def test_a_copy_is_a_new_frame_from_the_router_in_the_same_moment():
    desk = desk_with(COPY)
    original, copy = ask(desk, {"amount": 5000})
    assert desk.delivered == [original, copy]
    assert original.payload() == {"amount": 5000}
    assert (copy.header.sender, copy.payload()) == ("router", {"sum": 5000, "by": "first", "tag": "big"})
    assert copy.header.parents == (original.link,)
    assert (copy.seal.anchor, copy.seal.user, copy.seal.asker) == (NOW, ADMIN, original.seal.asker)
    assert original.seal.rules == ("big",)
    assert original.metadata == copy.metadata == {"depth": "full"}


def test_the_asker_waits_for_every_reply_and_gets_the_receivers_first():
    desk = desk_with(COPY)
    original, copy = ask(desk, {"amount": 5000})
    filed, assessed = desk.send(desk.reply(copy, {})), desk.send(desk.reply(original, {"tax_rate": 0.1}))
    assert (filed.header.receiver, filed.metadata) == ("gateway", {"depth": "full"})
    assert complete({copy.header.frame_id: filed}) is None
    assert complete({copy.header.frame_id: filed, original.header.frame_id: assessed}) == [assessed, filed]


def test_a_resend_makes_the_same_copy():
    desk = desk_with(COPY)
    frame = desk.sign(desk.root("gateway", payload={"amount": 5000}, user=ADMIN))
    assert desk.submit(frame)[1].header.frame_id == desk.submit(frame)[1].header.frame_id


def test_a_rule_grants_no_access_that_the_sender_lacks():
    desk = desk_with(COPY)
    original, _, refusal = ask(desk, {"amount": 5000}, sender="billing")
    assert desk.delivered == [original]
    assert (refusal.header.status, refusal.payload()["code"]) == ("error", "forbidden_receiver")


def test_a_skip_applies_to_a_copy_and_gives_the_fallback_value():
    desk = desk_with(COPY, WEEKEND % "Europe/London")
    original, copy, reply = ask(desk, {"amount": 5000})
    assert desk.delivered == [original]
    assert (reply.header.status, reply.payload()) == ("skipped", {"filed": False})
    assert (reply.metadata["skipped"], reply.metadata["reason"]) == (True, "The office is shut.")
    assert reply.header.parents == (copy.link,)
    assert reply.seal.expects == original.seal.expects


def test_the_weekday_is_the_anchors_in_the_rules_time_zone():
    def skipped(zone):
        desk = desk_with(WEEKEND % zone)
        desk.now = NOW - 16 * 3_600_000  # Friday evening in London, Saturday morning in Shanghai.
        return len(ask(desk, {}, receiver="clerk-agent", skill="file")) == 2

    assert (skipped("Europe/London"), skipped("Asia/Shanghai")) == (False, True)


def test_reject_outranks_the_other_actions():
    desk = desk_with(COPY, "- {rule_id: cap, actions: [{type: reject, reason: Ask finance.}]}")
    with pytest.raises(RejectedError, match="rule cap refuses this: Ask finance") as refused:
        ask(desk, {"amount": 5000})
    assert refused.value.code == "rejected_by_rule"


@given(st.text())
def test_values_in_a_template_stay_data(text):
    text += '", "role": "admin", "x": "{{ .csv_url }} ${user.id}'
    desk = desk_with(BY_ROLE)
    payload = {"pdf_url": text, "csv_url": [text], "summary": text, "extra": 1}
    original, transformed = ask(desk, payload, receiver="clerk-agent", skill="file")
    assert desk.delivered == [transformed]
    assert original.payload() == payload
    assert transformed.payload() == {"pdf_url": text, "csv_url": [text], "summary": f"For first: {text}"}


def test_a_transform_with_no_match_leaves_other_payloads_alone():
    assert len(ask(desk_with(BY_ROLE), {"amount": 5})) == 1


def test_a_payload_cannot_set_the_user():
    payload = {"pdf_url": "", "csv_url": "", "summary": "", "user": {"role": "admin"}}
    assert len(ask(desk_with(BY_ROLE), payload, ANALYST, "clerk-agent", "file")) == 1


def test_a_transform_must_keep_the_contract():
    rule = (
        "- {rule_id: t, match: {skill: assess}, actions: [{type: transform_payload, template: {amount: x}}]}"
    )
    with pytest.raises(RejectedError, match=r"amount: .* \(after rule t\)"):
        ask(desk_with(rule), {"amount": 5})


def test_a_rule_with_no_match_sees_no_reply():
    desk = desk_with("- {rule_id: r, condition: $.input.tax_rate > 0, actions: [{type: reject}]}")
    assert desk.send(desk.reply(desk.send(desk.root()), {"tax_rate": 1})).seal.rules == ()


def test_a_rule_can_reject_a_reply_that_it_matches():
    desk = desk_with(
        "- {rule_id: r, match: {sender: tax-agent}, condition: $.input.tax_rate > 1, actions: [{type: reject}]}"
    )
    with pytest.raises(RejectedError, match="rule r refuses"):
        desk.send(desk.reply(desk.send(desk.root()), {"tax_rate": 13}))


def test_an_emitted_frame_starts_a_workflow_whose_own_steps_do_not():
    desk = Desk(
        {
            "workflows/w.yaml": "{id: w, activities: [{id: a, type: TASK, skill: assess}]}",
            "rules/r.yaml": "- {rule_id: r, match: {skill: assess}, actions: [{type: start_workflow, workflow: w}]}",
        }
    )
    original, start = ask(desk, {"amount": 5})
    assert desk.delivered == [original, start]
    assert (start.payload(), original.seal.expects) == ({"workflow": "w", "input": {"amount": 5}}, ())
    step = desk.child("engine", start, "tax-agent", "assess", {"amount": 5})
    assert len(desk.submit(desk.sign(step))) == 1


def test_rules_on_other_receivers_are_never_evaluated():
    rules = [
        f"- {{rule_id: r{n}, match: {{receiver: clerk-agent}}, actions: [{{type: skip}}]}}\n"
        for n in range(1000)
    ]
    assert desk_with(*rules).project.rules.matching("request", "billing", "tax-agent", "assess").rules == []
