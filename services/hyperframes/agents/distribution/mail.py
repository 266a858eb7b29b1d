"""E-mail over SMTP. A server keeps no idempotency key, so silence after the content was sent is a doubt."""

import asyncio
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP

import aiosmtplib

from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.outcomes import (
    RefusedError,
    SendError,
    UnavailableError,
    UnconfirmedError,
)
from hyperframes.agents.distribution.parcel import Parcel, one_line
from hyperframes.agents.distribution.settings import Email
from hyperframes.sdk import Artifact

_REMEDIES = {
    530: "it wants a login or encryption; set username, password and security",
    535: "check username and password",
    552: "the message is too large; lower max_attachment_mb",
}


async def send_mail(channel: Email, parcel: Parcel, journal: Journal) -> Sent:
    password = channel.password.read("password") if channel.password else None
    room = channel.max_attachment_mb * 1e6
    parcel.choose_files(largest=room, in_all=room)
    message_id = f"<{journal.delivery_id}@{channel.sender[0][1].split('@')[1]}>"
    attachments = [(file, await parcel.read(file)) for file in parcel.files]
    content = await asyncio.to_thread(_compose, channel, parcel, message_id, attachments)

    async def submit(key: str) -> str:
        return json.dumps(await _submit(channel, password, content))

    refused = await journal.send("e-mail", Route(f"{channel.host} {channel.to}"), submit)
    return Sent(message_id=message_id, refused_recipients=json.loads(refused or "[]"))


def _compose(channel: Email, parcel: Parcel, message_id: str, files: list[tuple[Artifact, bytes]]) -> bytes:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    for header, mailboxes in (("From", channel.sender), ("To", channel.to)):
        message[header] = [Address(name, *address.split("@")) for name, address in mailboxes]
    message["Subject"] = _header_text(parcel.title)
    message["Date"] = datetime.now(UTC)
    message["Message-ID"] = message_id
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(f"{parcel.body()}\n\n{parcel.footer()}".strip())
    for file, content in files:
        known = re.match(r"(?!multipart|message)([\w.+-]+)/([\w.+-]+)", file.media_type, re.ASCII)
        maintype, subtype = known.groups() if known else ("application", "octet-stream")
        message.add_attachment(
            content,
            maintype,
            subtype,
            filename=_header_text(file.name),
            params={"charset": "utf-8"} if maintype == "text" else None,
        )
    return message.as_bytes()


def _header_text(text: str) -> str:
    # "=?" opens an encoded word, which would be decoded into whatever it spells, line breaks included.
    return one_line(text).replace("=?", "= ?")


async def _submit(channel: Email, password: str | None, content: bytes) -> list[str]:
    """Gives the addresses that the server refuses for good; the others get the message."""
    client = aiosmtplib.SMTP(
        hostname=channel.host,
        port=channel.port,
        username=channel.username,
        password=password,
        use_tls=channel.encryption == "tls",
        start_tls=channel.encryption == "starttls",
        timeout=channel.timeout_seconds,
    )
    content_sent = False
    try:
        await client.connect()
        await client.mail(channel.sender[0][1])
        refused = await _name_recipients(client, list(dict.fromkeys(address for _, address in channel.to)))
        content_sent = True
        await client.data(content, timeout=channel.timeout_seconds * 4)
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=2)
        return refused
    except (aiosmtplib.SMTPException, OSError) as error:
        raise _outcome(error, content_sent) from None
    finally:
        client.close()


async def _name_recipients(client: aiosmtplib.SMTP, addresses: list[str]) -> list[str]:
    refused = []
    for address in addresses:
        try:
            await client.rcpt(address)
        except aiosmtplib.SMTPRecipientRefused as error:
            # After a passing refusal nobody gets it yet, so that the retry repeats it to nobody.
            if error.code < 500:
                raise
            refused.append(address)
    if refused == addresses:
        raise RefusedError(
            "the mail server refused every recipient; check `to`, and whether it needs a login"
        )
    return refused


def _outcome(error: Exception, content_sent: bool) -> SendError:
    if isinstance(error, aiosmtplib.SMTPResponseException) and error.code >= 400:
        said = f"the mail server answered {error.code}"
        if error.code < 500:
            return UnavailableError(said)
        return RefusedError(f"{said}; {_REMEDIES.get(error.code, 'check `from`, and the log of the server')}")
    if content_sent:
        return UnconfirmedError("the mail server went silent after the message was sent")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return RefusedError(
            "the mail server's certificate is not trusted; name its authority in SSL_CERT_FILE"
        )
    if isinstance(error, OSError):
        return UnavailableError("the mail server could not be reached; check host, port and security")
    return RefusedError("the mail server does not offer this encryption or login; check port and security")
