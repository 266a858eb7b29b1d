"""The gRPC API, with health and reflection. Only health answers without a token."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.message import Message
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from hyperframes.gateway import hyperframes_pb2 as pb
from hyperframes.gateway.endpoints import MAX_BODY_BYTES
from hyperframes.gateway.gateway import Gateway
from hyperframes.gateway.grpc_messages import checked, event_message, fields_of, message_of
from hyperframes.gateway.problems import status_of
from hyperframes.gateway.sign_in import Caller
from hyperframes.protocol import api
from hyperframes.protocol.api import Cancellation, Decision, NewFrame, NewRun
from hyperframes.protocol.errors import SetupError
from hyperframes.protocol.runs import EventsQuery, TasksQuery
from hyperframes.sdk.client_direct import Direct
from hyperframes.sdk.client_link import Sending

_SERVICE = pb.DESCRIPTOR.services_by_name["Gateway"]
# The two versions of reflection differ only in name.
_REFLECTION = ("grpc.reflection.v1.ServerReflection", reflection.SERVICE_NAME)
_STATUSES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}

Context = grpc.aio.ServicerContext[Any, Any]
Fields = dict[str, Any]
Operation = Callable[[Direct, Fields, Sending], Awaitable[Any]]


def _wait(fields: Fields, default: float = 0) -> float:
    return checked(fields.pop("wait_seconds", default), api.Seconds)


async def _emit(direct: Direct, fields: Fields, sending: Sending) -> Any:
    wait = _wait(fields, api.EMIT_WAIT_SECONDS)
    return await direct.emit(checked(fields, NewFrame), sending, wait)


async def _get_replies(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.frame(fields.get("frame_id", ""), _wait(fields))


async def _start(direct: Direct, fields: Fields, sending: Sending) -> Any:
    wait = _wait(fields)
    return await direct.start(checked(fields, NewRun), sending, wait)


async def _get(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.run(fields.get("run_id", ""), _wait(fields))


async def _list_tasks(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.tasks(checked(fields, TasksQuery))


async def _decide(direct: Direct, fields: Fields, sending: Sending) -> Any:
    confirm_id, fields["shownHash"] = fields.pop("confirm_id", ""), fields.pop("shown_hash", None)
    return await direct.decide(confirm_id, checked(fields, Decision), sending)


async def _signal(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.signal(
        fields.get("run_id", ""), fields.get("event", ""), fields.get("body", {}), sending
    )


async def _cancel(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.cancel(fields.pop("run_id", ""), checked(fields, Cancellation), sending)


async def _retry(direct: Direct, fields: Fields, sending: Sending) -> Any:
    return await direct.retry(fields.get("run_id", ""), sending)


_OPERATIONS: dict[str, Operation] = {
    "Emit": _emit,
    "GetReplies": _get_replies,
    "Start": _start,
    "Get": _get,
    "ListTasks": _list_tasks,
    "Decide": _decide,
    "Signal": _signal,
    "Cancel": _cancel,
    "Retry": _retry,
}


class _Service:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._reflection = reflection.aio.ReflectionServicer(
            (_SERVICE.full_name, health.SERVICE_NAME, *_REFLECTION)
        )

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        methods: dict[str, grpc.RpcMethodHandler[Any, Any]] = {}
        for method in _SERVICE.methods:
            asked, answer = getattr(pb, method.input_type.name), getattr(pb, method.output_type.name)
            if method.server_streaming:
                handler = grpc.unary_stream_rpc_method_handler(
                    self._watch, asked.FromString, answer.SerializeToString
                )
            else:
                unary = partial(self._answer, _OPERATIONS[method.name], answer)
                handler = grpc.unary_unary_rpc_method_handler(
                    unary, asked.FromString, answer.SerializeToString
                )
            methods[method.name] = handler
        reflect: grpc.RpcMethodHandler[Any, Any] = grpc.stream_stream_rpc_method_handler(
            self._reflect,
            reflection_pb2.ServerReflectionRequest.FromString,
            reflection_pb2.ServerReflectionResponse.SerializeToString,
        )
        return [
            grpc.method_handlers_generic_handler(_SERVICE.full_name, methods),
            *(
                grpc.method_handlers_generic_handler(name, {"ServerReflectionInfo": reflect})
                for name in _REFLECTION
            ),
        ]

    async def _answer(
        self, operation: Operation, kind: type[Message], request: Message, context: Context
    ) -> Message:
        async with self._admitted(context) as caller:
            fields = fields_of(request)
            sending = Sending(fields.pop("idempotency_key", None), False, _metadata(context, "traceparent"))
            return message_of(kind, await operation(self._gateway.direct(caller), fields, sending))

    async def _watch(self, request: Message, context: Context) -> AsyncIterator[pb.Event]:
        async with self._admitted(context) as caller:
            query = checked(fields_of(request), EventsQuery)
            async with aclosing(self._gateway.direct(caller).events(query.run_id, query.after)) as events:
                async for event in events:
                    self._gateway.sign_in.check(caller)
                    yield event_message(event)

    async def _reflect(self, requests: AsyncIterator[Any], context: Context) -> AsyncIterator[Any]:
        async with self._admitted(context):
            async for answer in self._reflection.ServerReflectionInfo(requests, context):
                yield answer

    @asynccontextmanager
    async def _admitted(self, context: Context) -> AsyncIterator[Caller]:
        """Signs the caller in, and turns whatever goes wrong in the block into gRPC's terms."""
        try:
            caller = await self._gateway.sign_in.bearer(_metadata(context, "authorization"))
            with self._gateway.admit(caller):
                yield caller
        except Exception as error:
            refusal = self._gateway.explain(error)
            status = _STATUSES.get(status_of(refusal), grpc.StatusCode.INVALID_ARGUMENT)
            await context.abort(status, refusal.message[:2000], (("hyperframes-code", refusal.code),))


def _metadata(context: Context, name: str) -> str | None:
    return next((str(value) for key, value in context.invocation_metadata() or () if key == name), None)


async def serve(gateway: Gateway, host: str, port: int, *, drain_seconds: float) -> None:
    # With gRPC's default, a second server on the same port would silently take half of the calls.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_BODY_BYTES)]
    server = grpc.aio.server(handlers=_Service(gateway).handlers(), options=options)
    healthy = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
    await healthy.set(_SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    try:
        server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except RuntimeError as error:
        message = f"cannot listen on {host}:{port}; set HYPERFRAMES_GRPC_PORT to a free port"
        raise SetupError(message, code="port_busy") from error
    await server.start()
    await gateway.node.stopping.wait()
    await healthy.enter_graceful_shutdown()
    await server.stop(drain_seconds)
