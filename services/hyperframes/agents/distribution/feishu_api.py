"""Calls Feishu's or Lark's API as an app."""

from collections.abc import Awaitable, Callable
from typing import Any

import httpx

from hyperframes.agents.distribution.outcomes import RefusedError, UnavailableError, UnconfirmedError
from hyperframes.agents.distribution.settings import FeishuApp
from hyperframes.agents.distribution.web import Answer, Codes, Web, encode

_TOKEN_INVALID = 99991663
_REPEATED_REQUEST = 1254608

CODES = Codes(
    field="code",
    throttled={11232: 5, 99991400: None, 1254290: 1, 1254291: 1},
    busy=(1254607,),
    in_doubt=(1255040,),
    remedies={
        9499: "the message is malformed or too large for it",
        19001: "check the token in the channel's URL",
        19021: "check the channel's secret and this machine's clock",
        19022: "add this machine's address to the bot's IP list",
        19024: "set `keyword` to one of the bot's keywords",
        1254045: "a name in `fields` is not a column of the table",
        1254103: "the table is full, so point this channel at a new one",
        1254302: "give the app edit rights on the document",
        **dict.fromkeys(range(1254060, 1254070), "a column has another type, so set its `as` in `fields`"),
    },
)


class Api:
    def __init__(self, channel: FeishuApp, web: Web) -> None:
        self._web = web
        self._base = web.url(channel.api.rstrip("/") + "/", "api_url")
        self._login = encode({"app_id": channel.app_id, "app_secret": channel.app_secret.read("app_secret")})
        self._authorization: dict[str, str] = {}

    async def sign_in(self) -> None:
        answer = await self._web.post(self._base.join("auth/v3/tenant_access_token/internal"), self._login)
        try:
            token = CODES.require_success(answer).get("tenant_access_token")
        except RefusedError as error:
            cause = str(error).partition(";")[0]
            raise RefusedError(f"{cause} at sign-in; check app_id and app_secret") from None
        if not isinstance(token, str):
            raise UnavailableError("its answer to the sign-in had no token")
        self._authorization = {"Authorization": f"Bearer {token}"}

    async def post(self, path: str, query: dict[str, str], document: object) -> dict[str, Any]:
        url: httpx.URL = self._base.join(path).copy_with(params=query)
        return await self._call(lambda: self._web.post(url, encode(document), self._authorization))

    async def upload(self, name: str, content: bytes) -> str:
        url = self._base.join("im/v1/files")
        form = {"file_type": "pdf" if name.lower().endswith(".pdf") else "stream", "file_name": name}
        data = await self._call(
            lambda: self._web.upload(url, {"file": (name, content)}, form, self._authorization)
        )
        if not isinstance(file_key := data.get("file_key"), str):
            raise UnavailableError("its answer to an upload had no `file_key`")
        return file_key

    async def _call(self, request: Callable[[], Awaitable[Answer]]) -> dict[str, Any]:
        answer = await request()
        if answer.json().get("code") == _TOKEN_INVALID:
            await self.sign_in()
            answer = await request()
        if answer.json().get("code") == _REPEATED_REQUEST:
            raise UnconfirmedError(
                "it has seen this request, but not said how it ended", safe_to_repeat=False
            )
        data = CODES.require_success(answer).get("data")
        return data if isinstance(data, dict) else {}
