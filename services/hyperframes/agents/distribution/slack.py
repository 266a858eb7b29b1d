"""Slack's incoming webhooks: text only, with failures in the HTTP status."""

import html

from hyperframes.agents.distribution.journal import Journal, Route
from hyperframes.agents.distribution.messages import Sent
from hyperframes.agents.distribution.outcomes import UnconfirmedError
from hyperframes.agents.distribution.pacing import Rate
from hyperframes.agents.distribution.parcel import Parcel
from hyperframes.agents.distribution.settings import Slack
from hyperframes.agents.distribution.web import Web, encode

_MAX_CHARACTERS = 40_000


async def send_slack(channel: Slack, parcel: Parcel, journal: Journal, web: Web) -> Sent:
    url = web.url(channel.url.read("url"))
    parcel.choose_files()
    text = parcel.chat_text(
        lambda text: html.escape(text, quote=False), lambda text: len(text) <= _MAX_CHARACTERS
    )
    body = encode({"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False})

    async def post(key: str) -> None:
        answer = await web.post(url, body)
        answer.require_success()
        if answer.body.lstrip().startswith(b"<"):
            raise UnconfirmedError("a web page answered in Slack's place")

    await journal.send("message", Route(str(url), [Rate(1, 1)]), post)
    return Sent()
