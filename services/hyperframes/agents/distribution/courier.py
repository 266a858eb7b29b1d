"""Takes one delivery to its channel, and answers with a receipt or an error that says what to do next."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any, cast

from hyperframes.agents.distribution import bitable, dingtalk, feishu, mail, settings, slack, webhook, wecom
from hyperframes.agents.distribution.channels import FILE_NAME, ChannelError, ChannelFile
from hyperframes.agents.distribution.journal import Journal
from hyperframes.agents.distribution.messages import Delivery, Receipt, Sent, SentFile
from hyperframes.agents.distribution.outcomes import RefusedError, SendError, ThrottledError
from hyperframes.agents.distribution.pacing import Pacer
from hyperframes.agents.distribution.parcel import Parcel
from hyperframes.agents.distribution.web import Web
from hyperframes.sdk import BadInputError, Context, SkillError

_WEB_SENDERS: dict[type, Callable[[Any, Parcel, Journal, Web], Awaitable[Sent]]] = {
    settings.Webhook: webhook.send_webhook,
    settings.Slack: slack.send_slack,
    settings.FeishuBot: feishu.send_bot,
    settings.FeishuChat: feishu.send_chat,
    settings.Bitable: bitable.send_records,
    settings.Dingtalk: dingtalk.send_dingtalk,
    settings.Wecom: wecom.send_wecom,
}


async def deliver(request: Delivery, ctx: Context, pacer: Pacer) -> Receipt:
    name = request.channel
    # A fault in the file waits for a person, who mends it and tries again; the run and its report stay.
    try:
        channels = ChannelFile(Path.cwd())
        if name not in channels.names:
            known = f"use one of {', '.join(channels.names)}, or add it" if channels.names else "add it"
            raise BadInputError(f"There is no channel named {name[:100]!r}; {known} to {FILE_NAME}")
        channel = channels.channel(name)
    except ChannelError as error:
        raise SkillError(str(error), code="channel_misconfigured") from None
    parcel, journal = Parcel(request, channel, ctx), Journal(ctx, name, pacer)
    await journal.load()
    try:
        sent = await _send(channel, parcel, journal)
    except settings.SettingError as error:
        raise SkillError(
            channels.fault(name, (error.setting,), str(error)), code="channel_misconfigured"
        ) from None
    except RefusedError as error:
        raise SkillError(f"Channel {name} refused the delivery: {error}", code="channel_refused") from None
    except SendError as error:
        code = "channel_throttled" if isinstance(error, ThrottledError) else "channel_unavailable"
        raise SkillError(
            f"Channel {name} has not taken the delivery: {error}", code=code, retryable=True
        ) from None
    return Receipt(
        channel=name,
        type=channel.type,
        role=channel.role,
        status="partial" if sent.refused_recipients else "delivered",
        delivery_id=journal.delivery_id,
        delivered_at=journal.finished_at,
        files=[SentFile(name=file.name, sha256=file.sha256) for file in parcel.files],
        omitted=parcel.omitted,
        shortened=parcel.shortened,
        **sent.model_dump(),
    )


async def _send(channel: settings.Channel, parcel: Parcel, journal: Journal) -> Sent:
    if isinstance(channel, settings.Email):
        return await mail.send_mail(channel, parcel, journal)
    async with aclosing(Web(cast(settings.WebChannel, channel))) as web:
        return await _WEB_SENDERS[type(channel)](channel, parcel, journal, web)
