"""An agent as its author writes it: a name and some skills."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, overload

from hyperframes.protocol.errors import SetupError, SkillError
from hyperframes.protocol.schemas import misfits
from hyperframes.sdk.skills import SkillFunction

if TYPE_CHECKING:
    from hyperframes.protocol.contracts import AgentContract


class Agent:
    def __init__(self, name: str) -> None:
        self.name = name
        self.skills: dict[tuple[str, str | None], SkillFunction] = {}
        self.starters: list[Callable[[], object]] = []

    @overload
    def skill[F: Callable[..., Any]](self, function: F, /) -> F: ...

    @overload
    def skill[F: Callable[..., Any]](
        self, /, *, name: str | None = None, version: str | None = None
    ) -> Callable[[F], F]: ...

    def skill[F: Callable[..., Any]](
        self, function: F | None = None, /, *, name: str | None = None, version: str | None = None
    ) -> Any:
        """Offer a function as a skill. With a `version` it serves that version alone; otherwise all the rest."""

        def register(function: F) -> F:
            key = name or function.__name__, version
            if key in self.skills:
                raise SetupError(f"{self.name} has two skills named {key[0]!r}; give one a name= or version=")
            self.skills[key] = SkillFunction(function, key[0])
            return function

        return register if function is None else register(function)

    def on_start[F: Callable[..., Any]](self, function: F) -> F:
        """Run a plain function before the agent takes work, to load a model, say."""
        self.starters.append(function)
        return function

    def find(self, skill: str, version: str) -> SkillFunction:
        if found := self.skills.get((skill, version)) or self.skills.get((skill, None)):
            return found
        message = f"the running code of {self.name} has no skill {skill} {version}; deploy code that has"
        raise SkillError(message, code="unknown_skill", retryable=True)

    def breaches(self, contract: AgentContract) -> list[tuple[str, str]]:
        """Where this code cannot keep the contract, as (skill, how and what to do)."""
        found, sync = [], "change the code, or run `hyperframes contracts sync`"
        for name, skill in contract.skills.items():
            for version, schemas in {skill.version: skill, **skill.versions}.items():
                try:
                    code = self.find(name, version)
                except SkillError:
                    # `contracts sync` never removes a contract.
                    has_other = any(written == name for written, _ in self.skills)
                    remedy = sync if has_other else "change the code, or remove its contract"
                    found.append((name, f"the code has no skill {name} {version}; {remedy}"))
                    continue
                takes = misfits(schemas.input_schema, code.input_schema())
                gives = misfits(code.output_schema(), schemas.output_schema)
                found += [
                    (name, f"{name} {version} cannot take the contract's input: {how}; {sync}")
                    for how in takes
                ]
                found += [
                    (name, f"{name} {version} may break the contract's output: {how}; {sync}")
                    for how in gives
                ]
        return found

    def run(self, name: str | None = None) -> NoReturn:
        """Serve until a signal, as `hyperframes serve` does. A standby that shares this code gives its `name`."""
        from hyperframes.sdk import lifecycle
        from hyperframes.sdk.settings import Settings
        from hyperframes.sdk.worker import Worker

        lifecycle.run(Settings.of(name or self.name), lambda node: Worker(self, node).serve())
