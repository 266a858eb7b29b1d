import asyncio
import ssl
from email import message_from_bytes, policy

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

from hyperframes.sdk import SkillError


class Mailbox:
    def __init__(self):
        self.messages, self.recipients, self.refusals, self.script = [], [], {}, []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.refusals:
            envelope.rcpt_tos.append(address)
        return self.refusals.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        step = self.script.pop(0) if self.script else "250 OK"
        if step in ("250 OK", "hang up"):
            self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
            self.recipients.append(envelope.rcpt_tos)
        if step == "hang up":
            server.transport.abort()
        return step


@pytest.fixture
def mailbox():
    return Mailbox()


@pytest.fixture
async def start(office, mailbox):
    servers = []

    async def start(implicit_tls=None, smtp=None, **settings):
        server = await asyncio.get_running_loop().create_server(
            lambda: SMTP(mailbox, hostname="mail.test", **(smtp or {})), "127.0.0.1", 0, ssl=implicit_tls
        )
        servers.append(server)
        usual = {
            "type": "email",
            "role": "analyst",
            "host": "127.0.0.1",
            "port": server.sockets[0].getsockname()[1],
        }
        people = {"from": "财务 <reports@example.com>", "to": ["cfo@example.com", "ap@example.com"]}
        office.write(**{**usual, **people, **settings})
        return server

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


async def code(delivery):
    with pytest.raises(SkillError) as caught:
        await delivery
    return caught.value.code


@pytest.mark.parametrize(("role", "count"), [("admin", 2), ("analyst", 1)])
async def test_an_admin_gets_the_rows_and_an_analyst_the_pdf_only(office, mailbox, start, role, count):
    await start(role=role)
    receipt = await office.deliver(title="六月支出", text="合计 12.50\n.\nend")
    assert await office.deliver() == receipt
    (message,) = mailbox.messages
    files = [(part.get_filename(), part.get_payload(decode=True)) for part in message.iter_attachments()]
    assert files == [("report.pdf", office.PDF), ("data.csv", office.ROWS)][:count]
    assert (message["subject"], message["from"]) == ("六月支出", "财务 <reports@example.com>")
    assert message["message-id"] == receipt["message_id"]
    assert message.get_body().get_content().splitlines()[:3] == ["合计 12.50", ".", "end"]


@pytest.mark.parametrize("title", ["A\r\nBcc: x@example.com", "=?utf-8?q?A=0D=0ABcc:_x@example.com?="])
async def test_a_title_stays_in_the_subject(office, mailbox, start, title):
    await start()
    await office.deliver(title=title, files=[office.harness.upload(b"x", name=title, media_type="a\r\nb")])
    assert "bcc" not in mailbox.messages[0]
    assert "x@example.com" in mailbox.messages[0]["subject"]


async def test_a_file_over_the_limit_is_named_and_the_rest_go(office, mailbox, start):
    await start(role="admin", max_attachment_mb=0.00003)
    assert {"name": "data.csv", "reason": "too_large"} in (await office.deliver())["omitted"]
    assert "Not attached: data.csv" in mailbox.messages[0].get_body().get_content()


async def test_starttls_and_a_login(office, mailbox, start, tls, monkeypatch):
    def authenticator(server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"reports", b"right"), handled=False)

    smtp = {
        "tls_context": tls,
        "require_starttls": True,
        "auth_required": True,
        "authenticator": authenticator,
    }
    await start(smtp=smtp, security="starttls", username="reports", password={"env": "MAIL_PASSWORD"})
    monkeypatch.setenv("MAIL_PASSWORD", "wrong")
    with pytest.raises(SkillError, match="535; check username and password"):
        await office.deliver()
    monkeypatch.setenv("MAIL_PASSWORD", "right")
    await office.deliver()
    assert len(mailbox.messages) == 1


async def test_tls_needs_a_trusted_certificate(office, mailbox, start, tls, monkeypatch):
    await start(implicit_tls=tls, security="tls")
    await office.deliver()
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(SkillError, match="not trusted"):
        await office.deliver("another step")
    assert len(mailbox.messages) == 1


async def test_starttls_is_never_dropped_for_plain_text(office, mailbox, start):
    await start(security="starttls")
    assert (await code(office.deliver()), mailbox.messages) == ("channel_refused", [])


async def test_one_dead_address_does_not_stop_the_others(office, mailbox, start):
    await start()
    mailbox.refusals["cfo@example.com"] = "550 no such user"
    receipt = await office.deliver()
    assert (receipt["status"], receipt["refused_recipients"]) == ("partial", ["cfo@example.com"])
    assert mailbox.recipients == [["ap@example.com"]]
    mailbox.refusals["ap@example.com"] = "550 no such user"
    assert await code(office.deliver("another step")) == "channel_refused"


async def test_passing_failures_are_retried_and_nobody_gets_two(office, mailbox, start):
    (await start()).close()
    assert await code(office.deliver()) == "channel_unavailable"
    await start()
    mailbox.refusals, mailbox.script = {"ap@example.com": "451 greylisted"}, ["452 disk full"]
    assert await code(office.deliver()) == "channel_unavailable"
    mailbox.refusals = {}
    assert await code(office.deliver()) == "channel_unavailable"
    await office.deliver()
    assert mailbox.recipients == [["cfo@example.com", "ap@example.com"]]


async def test_a_hang_up_after_the_content_waits_for_a_person(office, mailbox, start):
    await start()
    mailbox.script = ["hang up"]
    assert [await code(office.deliver(frame_id="first")) for _ in range(2)] == ["outcome_unknown"] * 2
    assert len(mailbox.messages) == 1
    await office.deliver(frame_id="person")
    assert len(mailbox.messages) == 2
