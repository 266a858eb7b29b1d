import asyncio
import base64
import logging
from datetime import UTC, datetime

import pytest

from hyperframes.agents.distribution import dingtalk, feishu
from hyperframes.sdk import BadInputError, ForbiddenError, SkillError
from tests.integration.distribution.loopback import Reply

CHATS = ["slack", "dingtalk", "wecom", "feishu", "feishu_app"]
FIELDS = {
    "Name": "vendor",
    "Amount": {"from": "amount", "as": "number"},
    "Day": {"from": "date", "as": "date"},
}


async def failure(delivery):
    with pytest.raises(SkillError) as caught:
        await delivery
    return caught.value


def test_signatures_match_known_values():
    assert feishu.sign("test-secret", 1700000000) == "mbm4Y4oluIPQ00qlBIhX8vAZ0EKv3nw0LuTb91jPL84="
    assert dingtalk.sign("test-secret", 1700000000000) == "BYMqUCZnSqbfPf1GCfZftO7Rg2g6P+Rp3/4+bLNtSGA="


@pytest.mark.parametrize("kind", [*CHATS, "webhook"])
async def test_a_step_sends_once_however_often_it_runs(office, vendors, kind, caplog):
    caplog.set_level(logging.DEBUG)
    office.configure(kind)
    receipt = await office.deliver()
    assert await office.deliver() == receipt
    assert (receipt["status"], len(vendors.texts)) == ("delivered", 1)
    assert "Total 12.50" in vendors.texts[0]
    assert "data.csv" not in f"{vendors.texts}{vendors.events}{vendors.files}"
    assert "T0KEN" not in caplog.text + str(receipt)
    await office.deliver("another step")
    assert len(vendors.texts) == 2


@pytest.mark.parametrize("kind", ["wecom", "feishu_app"])
@pytest.mark.parametrize(("role", "count"), [("admin", 2), ("analyst", 1), ("operator", 0)])
async def test_files_follow_the_role(office, vendors, kind, role, count):
    office.configure(kind, role)
    receipt = await office.deliver()
    assert vendors.files == [("report.pdf", office.PDF), ("data.csv", office.ROWS)][:count]
    assert [file["name"] for file in receipt["files"]] == [name for name, _ in vendors.files]
    assert ("12.50" in vendors.texts[0]) == (role != "operator")


async def test_a_reference_that_misstates_its_roles_is_stopped_by_the_store(office, server):
    office.configure("wecom")
    with pytest.raises(ForbiddenError):
        await office.deliver(files=[], rows=office.report["rows"].model_copy(update={"roles": None}))
    assert server.requests == []


@pytest.mark.parametrize(("roles", "count"), [(["admin"], 3), (["analyst"], 2), (["analyst", "admin"], 3)])
async def test_a_handover_holds_what_the_user_may_read(office, roles, count):
    result = await office.harness.call("hand_over", {**office.report, "note": "Ask finance."}, roles=roles)
    assert [file["name"] for file in result.payload["files"]] == ["report.pdf", "report.md", "data.csv"][
        :count
    ]
    assert result.payload["message"] == "June spend\n\nTotal 12.50\n\nAsk finance."


@pytest.mark.parametrize("kind", CHATS)
async def test_long_text_is_cut_to_the_limit_and_keeps_its_reference(office, vendors, kind):
    office.configure(kind)
    receipt = await office.deliver(text='支出"&\n😀' * 20_000)
    assert receipt["shortened"]
    assert "…\n\n" in vendors.texts[0]
    assert vendors.texts[0].splitlines()[-1].startswith("Reference: ")
    assert len(vendors.texts[0].encode()) > 2000


@pytest.mark.parametrize("kind", ["slack", "wecom", "feishu", "feishu_app"])
async def test_a_vendors_name_mentions_nobody(office, vendors, kind):
    office.configure(kind)
    await office.deliver(title="<!channel>", text='<at user_id="all">x</at>', data={"name": "<@all>"})
    assert "<" not in vendors.texts[0]
    assert "@all" in vendors.texts[0]


async def test_a_file_that_cannot_go_is_named(office, vendors):
    office.configure("wecom", attach=["*"])
    receipt = await office.deliver(files=[office.harness.upload(b"tiny", name="说明.txt")], language="zh")
    assert {"name": "说明.txt", "reason": "too_small"} in receipt["omitted"]
    assert "未附上的文件：说明.txt" in vendors.texts[0]


async def test_a_keyword_leads_the_message(office, vendors):
    office.configure("dingtalk", keyword="报告")
    await office.deliver()
    assert vendors.texts[0].startswith("报告 June spend")


@pytest.mark.parametrize(("kind", "burst"), [("slack", 3), ("dingtalk", 22), ("wecom", 22), ("feishu", 7)])
async def test_a_burst_stays_under_the_rate_limit(office, vendors, server, kind, burst):
    office.configure(kind)
    await asyncio.gather(*(office.deliver(f"step {n}", files=[]) for n in range(burst)))
    assert len(vendors.texts) == len(server.requests) == burst


@pytest.mark.parametrize(
    ("kind", "reply", "seconds"),
    [
        ("slack", Reply(status=429, headers={"Retry-After": 30}), 30),
        ("webhook", Reply(status=503, headers={"Retry-After": 12}), 12),
        ("wecom", Reply({"errcode": 45009}), 60),
        ("feishu", Reply({"code": 11232}), 5),
        ("feishu_app", Reply({"code": 99991400}, 400, {"x-ogw-ratelimit-reset": 9}), 9),
    ],
)
async def test_throttling_is_waited_out(office, vendors, clock, kind, reply, seconds):
    office.configure(kind)
    vendors.script, start = [reply], clock()
    await office.deliver()
    assert (len(vendors.texts), round(clock() - start)) == (1, seconds)


async def test_a_blocked_robot_is_left_alone_for_its_ten_minutes(office, vendors, server, clock):
    office.configure("dingtalk")
    vendors.script = [Reply({"errcode": 130101})]
    for _ in range(2):
        error = await failure(office.deliver())
        assert (error.code, error.retryable, len(server.requests)) == ("channel_throttled", True, 1)
    clock.now += 600
    assert (await office.deliver())["status"] == "delivered"


@pytest.mark.parametrize(
    ("kind", "reply", "code"),
    [
        ("feishu", Reply({"code": 19024, "StatusCode": 0}), "channel_refused"),
        ("dingtalk", Reply({"errcode": 987654, "errmsg": "T0KEN"}), "channel_refused"),
        ("dingtalk", Reply({"errcode": -1}), "channel_unavailable"),
        ("wecom", Reply({"errcode": 93000}), "channel_refused"),
        ("wecom", Reply("<html>Sign in</html>"), "outcome_unknown"),
        ("slack", Reply("channel_is_archived", 410), "channel_refused"),
        ("slack", Reply("rollup_error", 500), "outcome_unknown"),
        ("webhook", Reply(status=307, headers={"Location": "/hook/T0KEN"}), "channel_refused"),
        ("webhook", Reply(status=502), "channel_unavailable"),
    ],
)
async def test_a_failure_is_never_a_receipt_and_can_be_tried_again(office, vendors, kind, reply, code):
    office.configure(kind)
    vendors.script = [reply]
    error = await failure(office.deliver())
    assert (error.code, error.retryable, vendors.texts) == (code, code == "channel_unavailable", [])
    assert "T0KEN" not in str(error)
    await office.deliver()
    assert len(vendors.texts) == 1


@pytest.mark.parametrize("kind", ["dingtalk", "feishu", "feishu_app"])
async def test_a_wrong_secret_names_the_setting(office, kind):
    office.configure(kind)
    (office.folder / "secret.txt").write_text("stale")
    assert "secret" in str(await failure(office.deliver()))


@pytest.mark.parametrize(
    ("variable", "value", "remedy"),
    [
        ("HOOK_URL", "", "needs the variable HOOK_URL"),
        ("HOOK_URL", "T0KEN", "is not a URL"),
        ("HOOK_URL", "http://hooks.invalid/T0KEN", "use https"),
        ("HOOK_KEY", "T0KEN", "base64"),
    ],
)
async def test_an_unusable_secret_names_its_line(office, monkeypatch, variable, value, remedy):
    office.configure("webhook")
    monkeypatch.setenv(variable, value)
    error = await failure(office.deliver())
    assert (error.code, str(error)[:14]) == ("channel_misconfigured", "channels.yaml:")
    assert remedy in str(error)
    assert "T0KEN" not in str(error)


async def test_an_unknown_channel_lists_the_known(office):
    office.configure("slack")
    with pytest.raises(BadInputError, match="use one of team"):
        await office.deliver(channel="taem")


async def test_a_webhook_carries_data_and_signs_with_each_secret(office, vendors, server, monkeypatch):
    monkeypatch.setenv("NEXT_KEY", base64.b64encode(bytes(32)).decode())
    office.configure("webhook", secret=["${NEXT_KEY}", "${HOOK_KEY}"])
    await office.deliver(data={"total": "12.50"})
    assert len(server.requests[0].headers["webhook-signature"].split()) == 2
    assert vendors.events[0]["data"]["data"] == {"total": "12.50"}
    assert [file["name"] for file in vendors.events[0]["data"]["files"]] == ["report.pdf", "report.md"]


async def test_an_expired_token_is_renewed(office, vendors):
    office.configure("feishu_app")
    vendors.script = [lambda reply: setattr(vendors, "token", "t-2") or reply]
    await office.deliver()
    assert (len(vendors.texts), len(vendors.files)) == (1, 1)


def ledger(office, lines):
    return office.harness.upload("\n".join(["vendor,amount,date", *lines]).encode(), roles=["admin"])


async def test_bitable_rows_go_in_batches_and_resume_after_a_failure(office, vendors):
    office.configure("feishu_bitable", "admin", write="rows", fields=FIELDS)
    rows = ledger(office, [f"V{n},-{n}.50,2024-06-01" for n in range(1200)])
    vendors.script = [None, Reply({"code": 1254291}), Reply({"code": 1254607}, 400)]
    assert (await failure(office.deliver(rows=rows))).retryable
    assert (await office.deliver(rows=rows))["rows_written"] == 1200
    assert [record["Name"] for record in vendors.records] == [f"V{n}" for n in range(1200)]
    noon = datetime(2024, 6, 1, 12, tzinfo=UTC).timestamp() * 1000
    assert vendors.records[1] == {"Name": "V1", "Amount": -1.5, "Day": noon}


@pytest.mark.parametrize(
    ("role", "lines", "cause"),
    [
        ("analyst", ["A,1,"], "may not read these rows"),
        ("admin", ["A,1,"] * 600 + ["B,many,"], "line 602"),
        ("admin", ["A,1,"] * 20_001, "only 20,000"),
    ],
)
async def test_rows_that_cannot_all_be_written_are_not_begun(office, vendors, role, lines, cause):
    office.configure("feishu_bitable", role, write="rows", fields=FIELDS)
    assert cause in str(await failure(office.deliver(rows=ledger(office, lines))))
    assert vendors.records == []


@pytest.mark.parametrize(("where", "names"), [(None, "AB"), ({"file": "orders"}, "D"), ({}, "ABCD")])
async def test_a_reports_rows_are_by_default_those_that_make_up_its_spend(office, vendors, where, names):
    office.configure("feishu_bitable", "admin", write="rows", fields={"Name": "vendor"}, where=where)
    lines = "file,status,vendor,original_amount ledger,counted,A, ledger,repeat,B, ledger,excluded,C, orders,counted,D,"
    await office.deliver(rows=office.harness.upload(lines.replace(" ", "\n").encode("utf-8-sig")))
    assert [record["Name"] for record in vendors.records] == list(names)


async def test_a_bitable_gets_one_summary_record_by_default(office, vendors):
    office.configure("feishu_bitable")
    await office.deliver()
    assert vendors.records == [{"Name": "June spend"}]
