"""The types of activity. A new one is a model in `protocol.workflows`, a `Kind`, and a line in this table."""

from collections.abc import Mapping
from types import MappingProxyType

from hyperframes.engine.core.machine import Kind
from hyperframes.engine.kinds.blocks import ForEachKind, ParallelKind
from hyperframes.engine.kinds.children import SubprocessKind
from hyperframes.engine.kinds.human import HumanKind
from hyperframes.engine.kinds.instant import ChoiceKind, FailKind, SetKind
from hyperframes.engine.kinds.llm.loop import LlmKind
from hyperframes.engine.kinds.pauses import EventKind, TimerKind
from hyperframes.engine.kinds.task import TaskKind

KINDS: Mapping[str, Kind] = MappingProxyType(
    {
        "TASK": TaskKind(),
        "SUBPROCESS": SubprocessKind(),
        "PARALLEL": ParallelKind(),
        "FOR_EACH": ForEachKind(),
        "HUMAN": HumanKind(),
        "AGENT_EVENT": EventKind(),
        "TIMER": TimerKind(),
        "CHOICE": ChoiceKind(),
        "SET": SetKind(),
        "FAIL": FailKind(),
        "LLM_AGENT": LlmKind(),
    }
)
