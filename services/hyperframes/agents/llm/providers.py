"""The providers: presets, the project's models.yaml laid over them, and their keys from the environment.

A request names a provider and nothing more, so no workflow can send a key anywhere but to its own address.
"""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from hyperframes.sdk import BadInputError

FILE_NAME = "models.yaml"

_PRESETS: dict[str, dict[str, Any]] = {
    "openai": {"max_tokens_field": "max_completion_tokens", "format_with_tools": True},
    "deepseek": {"structured_output": "json_object", "send_reasoning": True},
    "vllm": {},
    "ollama": {},
    "llamacpp": {},
}
_HOSTED = {"openai": "https://api.openai.com/v1", "deepseek": "https://api.deepseek.com"}
_ADDRESSES = _HOSTED | {"ollama": "http://127.0.0.1:11434/v1"}
_ADDRESS = re.compile(r"https?://[^\s/@?#]+(/[^\s?#]*)?")

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class Price(_Section):
    """For a million tokens."""

    input: Amount
    output: Amount = 0
    cached: Amount | None = None


class Provider(_Section):
    like: Literal["openai", "deepseek", "vllm", "ollama", "llamacpp"] | None = None
    """The preset whose quirks it shares. Its address and key are never taken over."""
    base_url: str | None = None
    api_key_env: Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")] | None = None
    api_key_file: Path | None = None
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    max_output_tokens: Annotated[int, Field(ge=1)] = 4096
    structured_output: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    format_with_tools: bool = False
    """Whether the server can hold the answer to a format and still let the model call tools."""
    send_reasoning: bool = False
    stream: bool = True
    silence_seconds: Annotated[float, Field(gt=0)] = 300
    extra_body: dict[str, Any] = {}
    prices: dict[str, Price] = {}

    @model_validator(mode="after")
    def _names_no_variable(self) -> Self:
        if "${" in f"{self.base_url} {self.extra_body}":
            raise ValueError(
                "${...} is not filled in here; use api_key_env, or set the variable NAME_BASE_URL"
            )
        return self


class Embeddings(_Section):
    provider: str | None = None
    model: str | None = None
    local: str | None = None
    """An ONNX model: its name on the Hugging Face hub, or its folder."""

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if (bool(self.provider), bool(self.model)) != (not self.local, not self.local):
            raise ValueError("give either `local`, or `provider` and `model`")
        return self


class Models(_Section):
    version: Literal[1] = 1
    providers: dict[str, Provider] = {}
    embeddings: Embeddings | None = None


def variable_prefix(provider: str) -> str:
    return re.sub(r"\W", "_", provider).upper()


class Endpoint:
    """A provider that is ready to be called."""

    def __init__(self, name: str, models: Models) -> None:
        if name not in models.providers and name not in _PRESETS:
            known = ", ".join(sorted({*_PRESETS, *models.providers}))
            raise BadInputError(
                f"there is no provider {name!r}; choose from {known}, or add it to {FILE_NAME}"
            )
        own = models.providers.get(name) or Provider()
        preset = _PRESETS.get(own.like or name, {})
        self.name = name
        self.settings = own.model_copy(update={k: preset[k] for k in preset.keys() - own.model_fields_set})
        prefix = variable_prefix(name)
        url = own.base_url or os.environ.get(f"{prefix}_BASE_URL") or _ADDRESSES.get(name, "")
        self.url = url.strip().rstrip("/").removesuffix("/chat/completions")
        if not _ADDRESS.fullmatch(self.url):
            remedy = f"set {prefix}_BASE_URL, or base_url in {FILE_NAME}, to one like https://HOST/v1"
            raise BadInputError(f"the provider {name} has no usable address; {remedy}")
        self.key_source = str(own.api_key_file or own.api_key_env or f"{prefix}_API_KEY")
        self.key = self._key()
        if not self.key and (own.api_key_env or own.api_key_file or self.url == _HOSTED.get(name)):
            raise BadInputError(
                f"the provider {name} has no key; set {self.key_source} and restart llm-agent"
            )

    def _key(self) -> str:
        file = self.settings.api_key_file
        try:
            key = (file.read_text() if file else os.environ.get(self.key_source, "")).strip()
        except OSError, UnicodeError:
            raise BadInputError(
                f"the key of {self.name} cannot be read from {file}; check the file"
            ) from None
        if not (key.isascii() and key.isprintable()):
            raise BadInputError(f"{self.key_source} holds more than a key; leave the key alone in it")
        return key

    def price(self, model: str) -> Price | None:
        return self.settings.prices.get(model) or self.settings.prices.get("*")


def load(project: Path = Path()) -> Models:
    """Read on each use, so that a change needs no restart."""
    try:
        return _parse((project / FILE_NAME).read_bytes())
    except FileNotFoundError:
        return _parse(b"")
    except OSError as error:
        raise BadInputError(f"{FILE_NAME}:1: {error.strerror}; make it a file that can be read") from None


@lru_cache(maxsize=2)
def _parse(content: bytes) -> Models:
    """No message quotes a value, since somebody may have pasted a key in."""
    try:
        return Models.model_validate(yaml.safe_load(content) or {})
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else 1
        raise BadInputError(
            f"{FILE_NAME}:{line}: this is not YAML; check the indentation and quotes"
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        place, problem = first["loc"], first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            sections: dict[int, type[_Section]] = {1: Models, 2: Embeddings, 3: Provider}
            problem = f"this is not a setting; choose from {', '.join(sections.get(len(place), Price).model_fields)}"
        where = ".".join(map(str, place)) or "its top"
        raise BadInputError(f"{FILE_NAME}:{_line(content, place)}: {where}: {problem}") from None


def _line(content: bytes, place: tuple[int | str, ...]) -> int:
    node, line = yaml.compose(content, yaml.SafeLoader), 0
    for part in place:
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if key.value == str(part):
                node, line = value, key.start_mark.line
    return line + 1
