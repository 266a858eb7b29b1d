"""A Python function as a skill: its parameters from a payload, its result as one, and the schemas of both."""

import asyncio
import contextvars
import dataclasses
import inspect
from collections.abc import Callable
from concurrent.futures import Executor
from functools import cached_property, partial
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import is_typeddict

from hyperframes.protocol.errors import BadInputError
from hyperframes.protocol.schemas import JsonSchema
from hyperframes.sdk.context import Artifact, Context


class _ContractSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a name, and knows that a result has all of its model's fields."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        always_written = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return always_written or super().field_is_required(field, total)


def _is_whole_payload(kind: Any) -> bool:
    model = inspect.isclass(kind) and issubclass(kind, BaseModel) and kind is not Artifact
    return model or dataclasses.is_dataclass(kind) or is_typeddict(kind) or (get_origin(kind) or kind) is dict


class SkillFunction:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function, self.name = function, name
        self._is_async = inspect.iscoroutinefunction(function)

    @cached_property
    def _shape(self) -> tuple[str | None, str | None, TypeAdapter[Any], TypeAdapter[Any]]:
        """The parameter for the context, the one for the whole payload, and the two adapters."""
        hints = get_type_hints(self.function, include_extras=True)
        parameters = dict(inspect.signature(self.function).parameters)
        context = next((n for n in parameters if Context in (hints.get(n), *get_args(hints.get(n)))), None)
        if context is None and "ctx" in parameters and "ctx" not in hints:
            context = "ctx"
        parameters.pop(context or "", None)
        result = TypeAdapter(hints.get("return", Any))
        if len(parameters) == 1 and _is_whole_payload(hints.get(whole := next(iter(parameters)))):
            return context, whole, TypeAdapter(hints[whole]), result
        fields: dict[str, Any] = {
            name: (hints.get(name, Any), ... if parameter.default is parameter.empty else parameter.default)
            for name, parameter in parameters.items()
        }
        return context, None, TypeAdapter(create_model(self.name, **fields)), result

    def input_schema(self) -> JsonSchema:
        return self._shape[2].json_schema(schema_generator=_ContractSchema)

    def output_schema(self) -> JsonSchema:
        return self._shape[3].json_schema(mode="serialization", schema_generator=_ContractSchema)

    async def run(self, payload: bytes, context: Context, threads: Executor | None) -> bytes:
        context_parameter, whole, given, result = self._shape
        try:
            value = given.validate_json(payload)
        except ValidationError as error:
            wrong = [f"{'.'.join(map(str, e['loc'])) or 'input'}: {e['msg']}" for e in error.errors()[:5]]
            raise BadInputError("; ".join(wrong).replace("Value error, ", "")) from None
        arguments = {whole: value} if whole else dict(value)
        if context_parameter:
            arguments[context_parameter] = context
        if self._is_async:
            returned = await self.function(**arguments)
        else:
            returned = await _in_thread(partial(self.function, **arguments), threads)
        # The router judges the result against the contract, and names the field.
        return result.dump_json(returned, by_alias=True, warnings=False)


async def _in_thread(work: Callable[[], Any], threads: Executor | None) -> Any:
    running = asyncio.get_running_loop().run_in_executor(threads, contextvars.copy_context().run, work)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # A thread cannot be stopped, so it keeps its slot and its scratch folder until it ends.
        await asyncio.wait([running])
        running.exception()
        raise
