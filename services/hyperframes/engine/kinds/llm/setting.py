"""The model and the knowledge that an activity gets from where it stands: its workflow, its scene, their callers."""

from collections.abc import Iterator
from typing import Any, cast

from hyperframes.engine.core.machine import ActivityError, Machine
from hyperframes.engine.core.state import Token
from hyperframes.protocol.workflow_models import LLM_AGENT
from hyperframes.protocol.workflow_parts import LlmConfig
from hyperframes.protocol.workflows import LlmAgent, Task

SEARCHED_ONLY = "RECALL"
"""The layer of knowledge that is searched, and never loaded whole."""


def activity_of(m: Machine, token: Token) -> LlmAgent:
    return cast(LlmAgent, m.place(token).activity)


def model(m: Machine, token: Token, own: LlmConfig | None) -> dict[str, Any]:
    """Each setting comes from the nearest llmConfig that has it. A model's name counts only for its provider."""
    chosen: dict[str, Any] = {}
    for config in filter(None, (own, activity_of(m, token).llm_config, *_inherited(m, token))):
        stated = config.model_dump(by_alias=False, exclude_unset=True, exclude_none=True)
        if stated.get("provider", "openai") != chosen.get("provider", stated.get("provider", "openai")):
            stated.pop("model", None)
        chosen = stated | chosen
    if "model" not in chosen:
        message = (
            f"{token.at} has no model; add `llmConfig: {{provider: ..., model: ...}}`, "
            f"or give {LLM_AGENT} a default_model in agents.yaml"
        )
        raise ActivityError("no_model", message, bad_input=True)
    return {"provider": "openai"} | chosen


def _inherited(m: Machine, token: Token) -> Iterator[LlmConfig | None]:
    overruled: list[LlmConfig | None] = []
    for run in m.tree.enclosing(token.run):
        own, caller = m.definition.plans[run.plan].workflow.llm_config, m.tree.tokens[run.key].parent
        scene = m.place(m.tree.tokens[caller]).activity if caller else None
        if not isinstance(scene, Task):
            yield own
        elif scene.llm_config_inherit == "SCENE_GROUP" or (
            scene.sg_llm_config and "llm_config_inherit" not in scene.model_fields_set
        ):
            yield from (scene.sg_llm_config, own)
        else:
            overruled += (scene.sg_llm_config, own)
    yield from overruled
    if (contract := m.world.team.agents.get(LLM_AGENT)) and contract.default_model:
        provider, _, name = contract.default_model.partition("/")
        yield LlmConfig(provider=provider, model=name)


def knowledge(m: Machine, token: Token) -> list[dict[str, Any]]:
    """The scene group's, the workflow's own and the activity's. A caller's knowledge stays with the caller."""
    bindings = [*m.plan(token).workflow.knowledge_bindings, *activity_of(m, token).knowledge_bindings]
    if scene := m.tree.runs[token.run].scene:
        task = cast(Task, m.definition.plans[scene[0]].by_id[scene[1]].activity)
        bindings = task.sg_knowledge_bindings + bindings
    return [{"layer": b.layer.upper(), "source": b.source_ref, "keys": b.scope_keys} for b in bindings]


def recalls(m: Machine, token: Token) -> bool:
    return activity_of(m, token).recall or any(b["layer"] == SEARCHED_ONLY for b in knowledge(m, token))
