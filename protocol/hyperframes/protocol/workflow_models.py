"""The settings of an activity that a language model drives."""

from typing import Annotated

from pydantic import Field

from hyperframes.protocol.workflow_parts import Assignee, Id, Label, LlmConfig, Part

LLM_AGENT = "llm-agent"
ASK_PERSON = "ask_person"
RECALL = "recall"
"""The names of the two tools that the platform itself can offer."""


class Tool(Part):
    skill: Label
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None = None
    """What the model calls it. By default the skill's own name."""
    description: str | None = None
    """By default the contract's."""
    confirm: bool = False
    """A person must confirm the exact arguments of each call."""
    assignee: Assignee | None = None
    """Who confirms. By default the activity's assignee."""
    not_requester: bool = False

    shorthand = "skill"

    @property
    def function(self) -> str:
        return self.name or self.skill.rpartition(".")[2]

    @property
    def needs_confirmation(self) -> bool:
        # Naming who confirms, and forgetting `confirm`, must not let the call through unseen.
        return self.confirm or self.not_requester or self.assignee is not None


class HarnessRole(Part):
    name: Id
    instructions: str = ""
    llm_config: LlmConfig | None = None

    shorthand = "name"
