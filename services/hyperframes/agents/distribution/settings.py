"""The settings of each type of channel. A secret is only ever named here, and read when it is needed."""

import os
import re
from email.utils import getaddresses
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

SUMMARY_VALUES = ("title", "text", "reference", "time")

_Filled = Annotated[str, Field(min_length=1)]
_Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
_ANY_CASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class SettingError(Exception):
    """A setting cannot be used. The message never quotes its value."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(problem)
        self.setting = setting


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Secret(_Settings):
    env: str | None = None
    file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _named(cls, value: Any) -> Any:
        if isinstance(value, str) and (variable := re.fullmatch(r"\$\{(\w+)\}", value)):
            return {"env": variable[1]}
        if not isinstance(value, dict) or len(value) != 1 or not all(value.values()):
            raise ValueError("is a secret, so keep it out of this file; write {env: NAME} or {file: PATH}")
        return value

    def read(self, setting: str) -> str:
        if self.file is None:
            value = os.environ.get(self.env or "", "")
            problem = f"needs the variable {self.env}; set it where HyperFrames starts, and restart"
        else:
            problem = f"needs the file {self.file}; put the secret in it, readable by this user"
            try:
                value = self.file.expanduser().read_text("utf-8-sig")
            except OSError, UnicodeError:
                value = ""
        if not value.strip():
            raise SettingError(setting, problem)
        return value.strip()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _mailboxes(written: list[str]) -> list[tuple[str, str]]:
    entries = [entry.replace(";", ",").strip(", \n") for entry in written]
    found = getaddresses(entries)
    if not all(re.fullmatch(r"[!-?A-~]+@[\w.-]+", address) and name.isprintable() for name, address in found):
        raise ValueError("is not an e-mail address; write name@example.com or Name <name@example.com>")
    if sum(entry.count("@") for entry in entries) > sum(
        f"{name}{address}".count("@") for name, address in found
    ):
        raise ValueError("holds addresses that run together; put a comma between them")
    return [(name, _ascii_domain(address)) for name, address in found]


def _ascii_domain(address: str) -> str:
    local, domain = address.split("@")
    return f"{local}@{domain.encode('idna').decode()}"


_Mailboxes = Annotated[
    list[Any],
    Field(min_length=1),
    _ONE_OR_MORE,
    AfterValidator(lambda written: _mailboxes(list(map(str, written)))),
]


class Channel(_Settings):
    type: Annotated[str, _ANY_CASE]
    role: Annotated[_Filled, AfterValidator(lambda role: _built_in_role(role) or role)]
    timeout_seconds: float = Field(default=30, gt=0, le=120)
    attach: Annotated[list[str], _ONE_OR_MORE] | None = None


def _built_in_role(role: str) -> str | None:
    return role.lower() if role.lower() in ("admin", "analyst", "auditor", "operator") else None


class Email(Channel):
    host: Annotated[str, Field(pattern=r"^([\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*)$")]
    port: int = Field(default=587, gt=0, lt=65536)
    security: Annotated[Literal["starttls", "tls", "none"], _ANY_CASE] | None = None
    username: str | None = None
    password: Secret | None = None
    sender: _Mailboxes = Field(alias="from")
    to: _Mailboxes
    max_attachment_mb: float = Field(default=18, gt=0, le=100)

    @property
    def encryption(self) -> str:
        return self.security or (
            "tls" if self.port == 465 else "none" if is_loopback(self.host) else "starttls"
        )

    @model_validator(mode="after")
    def _safe_login(self) -> Self:
        if len(self.sender) > 1:
            raise ValueError('has several senders; give one, with any comma in its name inside "quotes"')
        if (self.username is None) != (self.password is None):
            raise ValueError("has half a login; give both username and password, or neither")
        if self.password and self.encryption == "none" and not is_loopback(self.host):
            raise ValueError("would send its password unencrypted; set security to starttls or tls")
        return self


class WebChannel(Channel):
    allow_http: bool = False


class Webhook(WebChannel):
    url: Secret
    secret: Annotated[
        list[Secret], Field(min_length=1), BeforeValidator(lambda v: v if isinstance(v, list) else [v])
    ]


class Slack(WebChannel):
    url: Secret


class Wecom(WebChannel):
    url: Secret


class _Bot(WebChannel):
    url: Secret
    secret: Secret | None = None
    keyword: str = Field(default="", max_length=100)


class Dingtalk(_Bot):
    pass


class FeishuBot(_Bot):
    pass


class FeishuApp(WebChannel):
    app_id: _Filled
    app_secret: Secret
    api_url: str | None = None

    @property
    def api(self) -> str:
        host = "open.larksuite.com" if self.type.startswith("lark") else "open.feishu.cn"
        return self.api_url or f"https://{host}/open-apis"


class FeishuChat(FeishuApp):
    chat_id: _Identifier


class Column(_Settings):
    source: _Filled = Field(alias="from")
    kind: Annotated[Literal["text", "number", "date"], _ANY_CASE] = Field(default="text", alias="as")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: Any) -> Any:
        return {"from": value} if isinstance(value, str) else value


class Bitable(FeishuApp):
    app_token: _Identifier
    table_id: _Identifier
    write: Annotated[Literal["summary", "rows"], _ANY_CASE] = "summary"
    fields: dict[str, Column] = Field(min_length=1)
    where: dict[str, Annotated[list[str], _ONE_OR_MORE]] | None = None

    @model_validator(mode="after")
    def _known_values(self) -> Self:
        if self.write == "summary" and any(c.source not in SUMMARY_VALUES for c in self.fields.values()):
            raise ValueError(
                f"writes a summary; fill its fields from {', '.join(SUMMARY_VALUES)}, or set write: rows"
            )
        return self


TYPES: dict[str, type[Channel]] = {
    "email": Email,
    "smtp": Email,
    "webhook": Webhook,
    "slack": Slack,
    "feishu": FeishuBot,
    "feishu_app": FeishuChat,
    "feishu_bitable": Bitable,
    "lark": FeishuBot,
    "lark_app": FeishuChat,
    "lark_bitable": Bitable,
    "dingtalk": Dingtalk,
    "wecom": Wecom,
}
