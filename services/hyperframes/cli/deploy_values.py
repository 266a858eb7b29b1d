"""A project as values for the Helm chart. Where its files name a variable, the values name a Secret."""

import json
import re
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from hyperframes.agents.distribution.channels import ChannelError, check_channels
from hyperframes.agents.llm import providers
from hyperframes.protocol.contracts import AgentContract
from hyperframes.protocol.documents import Document
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.project import Project, load_project
from hyperframes.protocol.team import AGENTS_FILE
from hyperframes.provisioner.bundle import DEFINITION_FOLDERS, TEMPLATES, bundle_of, texts_in
from hyperframes.sdk import BadInputError
from hyperframes.sdk.watch import read_files

# A ConfigMap holds 1 MiB.
MOST_BYTES = 1_000_000
# So does the Secret in which Helm keeps the chart, the values and the manifests, compressed and then in base64.
MOST_COMPRESSED_BYTES = 300_000

_LLM_AGENT = "llm-agent"
_READS = {"distribution-agent": "channels.yaml", "finance-agent": "sources.yaml", _LLM_AGENT: "models.yaml"}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SHELL_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_SECRET_NAME = re.compile(
    r"(password|passwd|secret|token|(api|access|private|secret).?key|authorization|cookie"
    r"|(?<!public)[_-]key|(^|[_-])(pass|passphrase|pwd))$",
    re.I,
)
_SECRET_IN_URL = re.compile(
    r"://[^/@:\s]*:(?!\$)[^/@\s]+@|[?&][\w-]*(password|secret|token|key)=(?!\$)[^&\s]", re.I
)


class _Dumper(yaml.SafeDumper):
    """Writes files as blocks, so that a change to one reads as the same change in a review."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        # A block would turn YAML's other line breaks into plain ones.
        plain = "|" if "\n" in value else style
        return super().represent_scalar(tag, value, '"' if re.search("[\x85\u2028\u2029]", value) else plain)


def as_yaml(values: dict[str, Any]) -> str:
    return yaml.dump(values, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=1_000_000)


def values_of(folder: Path, image: str | None) -> dict[str, Any]:
    project = load_project(read_files(folder))
    files = bundle_of(folder, project)
    try:
        check_channels(folder)
        models = providers.load(folder)
    except (ChannelError, BadInputError) as error:
        raise SetupError(str(error)) from None
    agents: dict[str, dict[str, Any]] = {}
    for name, contract in project.agents.items():
        if contract.run:
            file = _READS.get(name, "")
            env = _environment(
                name, contract, set(_variables(file, Document(file, files.get(file, b"")).data))
            )
            if name == _LLM_AGENT:
                env = _provider_keys(project, models) | env
            own = not contract.run.startswith("hyperframes.") or (contract.mcp and contract.mcp.command)
            agents[name] = ({"image": image} if image and own else {}) | ({"env": env} if env else {})
    others = [
        path for path in files if "/" in path and not path.startswith((*DEFINITION_FOLDERS, f"{TEMPLATES}/"))
    ]
    if others and _LLM_AGENT in agents:
        agents[_LLM_AGENT]["folders"] = sorted({path.partition("/")[0] for path in others})
    return {"project": _carried(files), "agents": agents}


def _environment(name: str, contract: AgentContract, variables: set[str]) -> dict[str, Any]:
    """`env` in agents.yaml may use the variables of the shell that starts a local stack."""
    plain, place = {}, f"{AGENTS_FILE}: {name}"
    if contract.mcp:
        variables |= set(_variables(place, contract.mcp.model_dump()))
    variables -= contract.env.keys()
    for setting, value in contract.env.items():
        _refuse_secret(place, setting, value)
        variables |= {found[1] or found[2] for found in _SHELL_VARIABLE.finditer(value)}
        plain[setting] = _SHELL_VARIABLE.sub(lambda found: f"$({found[1] or found[2]})", value)
    return plain | {each: _from_secret(name, each) for each in sorted(variables)}


def _from_secret(agent: str, key: str, **more: bool) -> dict[str, Any]:
    return {"secretKeyRef": {"name": f"{agent.replace('_', '-')}-env", "key": key, **more}}


def _provider_keys(project: Project, models: providers.Models) -> dict[str, Any]:
    """The keys that the providers in use read unless told otherwise. A server may need none."""
    dumped = [workflow.model_dump() for workflow in project.workflows.values()]
    used = {value for key, value in texts_in(dumped) if key == "provider"}
    used.add((project.agents[_LLM_AGENT].default_model or "").partition("/")[0])
    used.add((models.embeddings and models.embeddings.provider) or "")
    told = {name for name, own in models.providers.items() if own.api_key_env or own.api_key_file}
    keys = [f"{providers.variable_prefix(name)}_API_KEY" for name in sorted(used - told - {""})]
    return {key: _from_secret(_LLM_AGENT, key, optional=True) for key in keys}


def _variables(place: str, data: Any) -> Iterator[str]:
    for key, value in texts_in(data):
        if key in ("env", "api_key_env"):
            yield value
        # The channels' own check knows which of their settings are secrets.
        elif place != "channels.yaml":
            _refuse_secret(place, key, value)
        yield from _VARIABLE.findall(value)


def _refuse_secret(place: str, key: str, value: str) -> None:
    named = _SECRET_NAME.search(key) and value and not re.search(r"\$\{\w+\}|^\$\w+$", value)
    if named or _SECRET_IN_URL.search(value):
        remedy = "name its variable in api_key_env" if place == providers.FILE_NAME else "write ${NAME} there"
        raise SetupError(
            f"{place}: `{key}` seems to hold a secret, and values are no place for one; "
            f"{remedy}, and it will come from a Secret"
        )


def _carried(files: Mapping[str, bytes]) -> dict[str, dict[str, str]]:
    text, binary = {}, {}
    for name, content in files.items():
        is_key = name.startswith(DEFINITION_FOLDERS) or "/" not in name
        if is_key and not re.fullmatch(r"[\w./-]+", name, re.ASCII):
            raise SetupError(
                f"{name}: a ConfigMap takes only A-Z, a-z, 0-9 and -_. in a file's name; rename it"
            )
        try:
            text[name] = content.decode()
        except UnicodeDecodeError:
            binary[name] = b64encode(content).decode()
    carried = {"files": text, "binaryFiles": binary}
    for unit, size, most in (
        ("bytes", sum(map(len, files.values())), MOST_BYTES),
        ("bytes once compressed", len(zlib.compress(json.dumps(carried).encode())), MOST_COMPRESSED_BYTES),
    ):
        if size > most:
            largest = max(files, key=lambda name: len(files[name]))
            raise SetupError(
                f"the project's files have {size:,} {unit} and a Helm release holds {most:,}; "
                f"move large ones, such as {largest}, to a volume of the agent that reads them"
            )
    return carried
