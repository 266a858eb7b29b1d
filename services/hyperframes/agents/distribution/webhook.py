"""Standard Webhooks. The receiver drops repeats by `webhook-id`, so any doubt is settled by sending again."""

from base64 import b64decode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from standardwebhooks.webhooks import Webhook as Signer

from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.parcel import Parcel
from hyperframes.agents.distribution.settings import Secret, SettingError, Webhook
from hyperframes.agents.distribution.web import Web, encode

_FILE_FIELDS = {"artifact_id", "name", "media_type", "size", "sha256"}


async def send_webhook(channel: Webhook, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    url = web.url(channel.url.read("url"))
    signers = [_signer(secret) for secret in channel.secret]
    parcel.select(pdf_stands_for_all=False)
    message_id = f"msg_{journal.delivery_id}"
    event = {
        "title": parcel.title,
        "text": parcel.text,
        "data": parcel.data,
        "context_id": parcel.reference,
        "files": [file.model_dump(mode="json", include=_FILE_FIELDS) for file in parcel.files],
    }
    body = encode({"type": "hyperframes.delivery", "timestamp": parcel.time.isoformat(), "data": event})

    async def post(key: str) -> None:
        now = datetime.now(UTC)
        headers = {
            "webhook-id": message_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(message_id, now, body.decode()) for signer in signers),
        }
        (await web.post(url, body, headers)).require_success()

    await journal.send("event", Route(str(url), drops_repeats_for=timedelta.max), post)
    return Sent(message_id=message_id)


def _signer(secret: Secret) -> Signer:
    encoded = secret.read("secret").removeprefix("whsec_")
    with suppress(ValueError):
        if len(key := b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)) >= 24:
            return Signer(key)
    raise SettingError(
        "secret", "is not whsec_ and 24 or more bytes in base64; make one with `openssl rand -base64 32`"
    )
