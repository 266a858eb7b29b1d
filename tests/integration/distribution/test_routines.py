"""Deliveries on a real stack: a mail server and a chat vendor on loopback, and everything else as shipped."""

import asyncio
import re
import threading
from datetime import UTC, datetime, timedelta
from io import BytesIO
from zoneinfo import ZoneInfo

import pytest
import pytest_asyncio
from aiosmtpd.smtp import SMTP
from pypdf import PdfReader

from hyperframes.sdk import Client
from hyperframes.sdk.stack import Stack
from tests.integration.distribution.loopback import Reply, Server
from tests.integration.distribution.test_mail import Mailbox
from tests.projects import REPO, write_project

pytestmark = pytest.mark.asyncio(loop_scope="module")

CHANNELS = """
    channels:
      finance-team: &mail
        {{type: email, role: analyst, host: 127.0.0.1, port: {port}, from: r@example.com, to: team@example.com}}
      owners: {{<<: *mail, role: admin, to: owner@example.com}}
      chat: {{type: wecom, role: analyst, url: "${{CHAT_URL}}"}}
"""


def ledger(month, amount):
    return f"Date,Supplier,Amount\n{month:%Y-%m}-01,Acme,{amount}\n{month:%Y-%m}-28,Bolt,10.00\n"


async def until(check):
    async with asyncio.timeout(60):
        while not (found := await check()):
            await asyncio.sleep(0.1)
    return found


class Site:
    def __init__(self):
        self.mailbox, self.posts, self.hold, self.held = Mailbox(), [], False, threading.Event()

    def chat(self, request):
        if request.path.endswith("upload_media"):
            return Reply({"errcode": 0, "media_id": "m"})
        self.posts.append(request.json["msgtype"])
        if self.hold and self.posts[-1] == "file":
            self.hold = False
            self.held.set()
            return self.server.closing.wait() and None
        return Reply({"errcode": 0})

    def attachments(self):
        return {
            str(m["to"]): [part.get_filename() for part in m.iter_attachments()]
            for m in self.mailbox.messages
        }


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    site = Site()
    smtp = await asyncio.get_running_loop().create_server(
        lambda: SMTP(site.mailbox, hostname="mail.test"), "127.0.0.1", 0
    )
    channels = CHANNELS.format(port=smtp.sockets[0].getsockname()[1])
    site.project = write_project(tmp_path_factory.mktemp("office"), {"channels.yaml": channels})
    with Server(site.chat) as site.server:
        environment = {"CHAT_URL": f"{site.server.url}/send?key=T0KEN", "NO_PROXY": "127.0.0.1"}
        with Stack(site.project, environment) as site.stack:
            async with Client.connect(project=site.project) as site.client:
                yield site
    smtp.close()


async def test_a_kill_mid_send_asks_a_person_and_leaves_other_channels_alone(site):
    client, site.hold = site.client, True
    site.mailbox.messages.clear()
    write_project(site.project, {"june.csv": ledger(datetime(2024, 6, 1, tzinfo=UTC), "90.00")})
    wanted = {"currency": "GBP", "deliver_to": ["chat", "finance-team", "owners"]}
    run = await client.start("campaign-report", wanted, files={"ledger": site.project / "june.csv"})

    async def mails_have_receipts():
        view = await client.get(run.run_id)
        assert view.status == "RUNNING", str(view)
        return site.held.is_set() and view.open_waits == 1

    await until(mails_have_receipts)
    await asyncio.to_thread(site.stack.kill, "distribution-agent")
    (task,) = await until(lambda: client.tasks(run.run_id))
    assert (task.reason_code, site.posts) == ("outcome_unknown", ["text", "file"])
    assert site.attachments() == {
        "team@example.com": ["report.pdf"],
        "owner@example.com": ["report.pdf", "data.csv"],
    }

    await client.decide(task, "RESUME")
    assert (await client.wait(run.run_id, timeout=60)).status == "COMPLETED"
    assert (site.posts, len(site.mailbox.messages)) == (["text", "file", "file"], 2)
    assert not any("T0KEN" in log.read_text() for log in site.stack.log("stack").parent.glob("*.log"))


async def test_the_documented_monthly_routine(site):
    client = site.client
    site.mailbox.messages.clear()
    page = (REPO / "docs" / "monthly-report.md").read_text()
    files = dict(re.findall(r"```yaml\n# (\S+)\n(.*?)```", page, re.DOTALL))
    del files["channels.yaml"]
    # Due in a few seconds, where the page says the first of the month.
    due = datetime.now(ZoneInfo("Europe/London")) + timedelta(seconds=8)
    routine = files.pop("workflows/monthly-report.yaml").replace("0 8 1 * *", f"{due:%S %M %H} * * *")
    last = due.replace(day=1) - timedelta(days=1)
    before = last.replace(day=1) - timedelta(days=1)
    files |= {
        f"ledgers/{last:%Y-%m}.csv": ledger(last, "140.00"),
        f"ledgers/{before:%Y-%m}.csv": ledger(before, "90.00"),
    }
    write_project(site.project, files | {"workflows/monthly-report.yaml": routine})

    (task,) = await until(client.tasks)
    assert task.activity_id == "approve", task
    shown = await client.read(task.show["report"], run_id=task.run_id)
    assert site.mailbox.messages == []
    await client.decide(task, "CONFIRM")
    assert (await client.wait(task.run_id, timeout=60)).status == "COMPLETED"
    (message,) = site.mailbox.messages
    assert [part.get_content() for part in message.iter_attachments()] == [shown]
    text = " ".join(page.extract_text() for page in PdfReader(BytesIO(shown)).pages)
    assert "150.00" in text
    assert "100.00" in text
