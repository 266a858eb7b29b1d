import datetime

from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EmitRequest(_message.Message):
    __slots__ = ("receiver", "skill", "payload", "payload_json", "version", "metadata", "notify", "idempotency_key", "wait_seconds")
    RECEIVER_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_JSON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    receiver: str
    skill: str
    payload: _struct_pb2.Value
    payload_json: str
    version: str
    metadata: _struct_pb2.Struct
    notify: str
    idempotency_key: str
    wait_seconds: float
    def __init__(self, receiver: _Optional[str] = ..., skill: _Optional[str] = ..., payload: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., payload_json: _Optional[str] = ..., version: _Optional[str] = ..., metadata: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., notify: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class GetRepliesRequest(_message.Message):
    __slots__ = ("frame_id", "wait_seconds")
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    frame_id: str
    wait_seconds: float
    def __init__(self, frame_id: _Optional[str] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class StartRequest(_message.Message):
    __slots__ = ("workflow", "input", "input_json", "notify", "idempotency_key", "wait_seconds")
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    INPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    workflow: str
    input: _struct_pb2.Value
    input_json: str
    notify: str
    idempotency_key: str
    wait_seconds: float
    def __init__(self, workflow: _Optional[str] = ..., input: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., input_json: _Optional[str] = ..., notify: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("run_id", "wait_seconds")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    wait_seconds: float
    def __init__(self, run_id: _Optional[str] = ..., wait_seconds: _Optional[float] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("run_id", "after")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    after: int
    def __init__(self, run_id: _Optional[str] = ..., after: _Optional[int] = ...) -> None: ...

class ListTasksRequest(_message.Message):
    __slots__ = ("run_id", "limit", "cursor")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    limit: int
    cursor: str
    def __init__(self, run_id: _Optional[str] = ..., limit: _Optional[int] = ..., cursor: _Optional[str] = ...) -> None: ...

class DecideRequest(_message.Message):
    __slots__ = ("confirm_id", "operation", "target", "comment", "data", "data_json", "shown_hash", "idempotency_key")
    CONFIRM_ID_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    SHOWN_HASH_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    confirm_id: str
    operation: str
    target: str
    comment: str
    data: _struct_pb2.Value
    data_json: str
    shown_hash: str
    idempotency_key: str
    def __init__(self, confirm_id: _Optional[str] = ..., operation: _Optional[str] = ..., target: _Optional[str] = ..., comment: _Optional[str] = ..., data: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., data_json: _Optional[str] = ..., shown_hash: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class SignalRequest(_message.Message):
    __slots__ = ("run_id", "event", "body", "body_json", "idempotency_key")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    BODY_JSON_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    event: str
    body: _struct_pb2.Value
    body_json: str
    idempotency_key: str
    def __init__(self, run_id: _Optional[str] = ..., event: _Optional[str] = ..., body: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., body_json: _Optional[str] = ..., idempotency_key: _Optional[str] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("run_id", "comment")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    comment: str
    def __init__(self, run_id: _Optional[str] = ..., comment: _Optional[str] = ...) -> None: ...

class RetryRequest(_message.Message):
    __slots__ = ("run_id",)
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    def __init__(self, run_id: _Optional[str] = ...) -> None: ...

class Emitted(_message.Message):
    __slots__ = ("frame_id", "context_id", "complete", "replies", "run_id")
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    REPLIES_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    frame_id: str
    context_id: str
    complete: bool
    replies: _containers.RepeatedCompositeFieldContainer[Frame]
    run_id: str
    def __init__(self, frame_id: _Optional[str] = ..., context_id: _Optional[str] = ..., complete: _Optional[bool] = ..., replies: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ..., run_id: _Optional[str] = ...) -> None: ...

class Frame(_message.Message):
    __slots__ = ("frame_id", "kind", "status", "version", "sender", "receiver", "skill", "user", "parents", "references", "timestamp", "anchor_timestamp", "context_id", "signature", "payload", "payload_json", "metadata", "provenance", "chain_length", "rule_set", "rules", "erased", "debug_trace")
    FRAME_ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    SENDER_FIELD_NUMBER: _ClassVar[int]
    RECEIVER_FIELD_NUMBER: _ClassVar[int]
    SKILL_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    PARENTS_FIELD_NUMBER: _ClassVar[int]
    REFERENCES_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    SIGNATURE_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_JSON_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    CHAIN_LENGTH_FIELD_NUMBER: _ClassVar[int]
    RULE_SET_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    ERASED_FIELD_NUMBER: _ClassVar[int]
    DEBUG_TRACE_FIELD_NUMBER: _ClassVar[int]
    frame_id: str
    kind: str
    status: str
    version: str
    sender: str
    receiver: str
    skill: str
    user: User
    parents: _containers.RepeatedScalarFieldContainer[str]
    references: _containers.RepeatedScalarFieldContainer[str]
    timestamp: _timestamp_pb2.Timestamp
    anchor_timestamp: _timestamp_pb2.Timestamp
    context_id: str
    signature: str
    payload: _struct_pb2.Value
    payload_json: str
    metadata: _struct_pb2.Struct
    provenance: _containers.RepeatedCompositeFieldContainer[Step]
    chain_length: int
    rule_set: str
    rules: _containers.RepeatedScalarFieldContainer[str]
    erased: bool
    debug_trace: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, frame_id: _Optional[str] = ..., kind: _Optional[str] = ..., status: _Optional[str] = ..., version: _Optional[str] = ..., sender: _Optional[str] = ..., receiver: _Optional[str] = ..., skill: _Optional[str] = ..., user: _Optional[_Union[User, _Mapping]] = ..., parents: _Optional[_Iterable[str]] = ..., references: _Optional[_Iterable[str]] = ..., timestamp: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., anchor_timestamp: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., context_id: _Optional[str] = ..., signature: _Optional[str] = ..., payload: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., payload_json: _Optional[str] = ..., metadata: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., provenance: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., chain_length: _Optional[int] = ..., rule_set: _Optional[str] = ..., rules: _Optional[_Iterable[str]] = ..., erased: _Optional[bool] = ..., debug_trace: _Optional[_Iterable[str]] = ...) -> None: ...

class User(_message.Message):
    __slots__ = ("id", "roles", "role")
    ID_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    id: str
    roles: _containers.RepeatedScalarFieldContainer[str]
    role: str
    def __init__(self, id: _Optional[str] = ..., roles: _Optional[_Iterable[str]] = ..., role: _Optional[str] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("step", "service", "timestamp", "permissions", "data_hash")
    STEP_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    TIMESTAMP_FIELD_NUMBER: _ClassVar[int]
    PERMISSIONS_FIELD_NUMBER: _ClassVar[int]
    DATA_HASH_FIELD_NUMBER: _ClassVar[int]
    step: str
    service: str
    timestamp: _timestamp_pb2.Timestamp
    permissions: _containers.RepeatedScalarFieldContainer[str]
    data_hash: str
    def __init__(self, step: _Optional[str] = ..., service: _Optional[str] = ..., timestamp: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., permissions: _Optional[_Iterable[str]] = ..., data_hash: _Optional[str] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ("run_id", "status", "output", "output_json", "error", "workflow", "definition", "user", "context_id", "parent_run_id", "started_at", "ended_at", "waiting", "open_waits", "spent", "last_event_id")
    class SpentEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_JSON_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    DEFINITION_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    OPEN_WAITS_FIELD_NUMBER: _ClassVar[int]
    SPENT_FIELD_NUMBER: _ClassVar[int]
    LAST_EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    status: str
    output: _struct_pb2.Value
    output_json: str
    error: RunError
    workflow: str
    definition: str
    user: str
    context_id: str
    parent_run_id: str
    started_at: _timestamp_pb2.Timestamp
    ended_at: _timestamp_pb2.Timestamp
    waiting: _containers.RepeatedCompositeFieldContainer[Waiting]
    open_waits: int
    spent: _containers.ScalarMap[str, float]
    last_event_id: int
    def __init__(self, run_id: _Optional[str] = ..., status: _Optional[str] = ..., output: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., output_json: _Optional[str] = ..., error: _Optional[_Union[RunError, _Mapping]] = ..., workflow: _Optional[str] = ..., definition: _Optional[str] = ..., user: _Optional[str] = ..., context_id: _Optional[str] = ..., parent_run_id: _Optional[str] = ..., started_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., ended_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., waiting: _Optional[_Iterable[_Union[Waiting, _Mapping]]] = ..., open_waits: _Optional[int] = ..., spent: _Optional[_Mapping[str, float]] = ..., last_event_id: _Optional[int] = ...) -> None: ...

class RunError(_message.Message):
    __slots__ = ("code", "message", "activity_id", "bad_input")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_ID_FIELD_NUMBER: _ClassVar[int]
    BAD_INPUT_FIELD_NUMBER: _ClassVar[int]
    code: str
    message: str
    activity_id: str
    bad_input: bool
    def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ..., activity_id: _Optional[str] = ..., bad_input: _Optional[bool] = ...) -> None: ...

class Waiting(_message.Message):
    __slots__ = ("run_id", "activity_id", "cause", "on", "since", "deadline", "attempt", "last_error", "confirm_id", "clears")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_ID_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    ON_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    CONFIRM_ID_FIELD_NUMBER: _ClassVar[int]
    CLEARS_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    activity_id: str
    cause: str
    on: str
    since: _timestamp_pb2.Timestamp
    deadline: _timestamp_pb2.Timestamp
    attempt: int
    last_error: RunError
    confirm_id: str
    clears: str
    def __init__(self, run_id: _Optional[str] = ..., activity_id: _Optional[str] = ..., cause: _Optional[str] = ..., on: _Optional[str] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., deadline: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., attempt: _Optional[int] = ..., last_error: _Optional[_Union[RunError, _Mapping]] = ..., confirm_id: _Optional[str] = ..., clears: _Optional[str] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("id", "type", "at", "run_id", "activity_id", "data", "data_json")
    ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_ID_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DATA_JSON_FIELD_NUMBER: _ClassVar[int]
    id: int
    type: str
    at: _timestamp_pb2.Timestamp
    run_id: str
    activity_id: str
    data: _struct_pb2.Value
    data_json: str
    def __init__(self, id: _Optional[int] = ..., type: _Optional[str] = ..., at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., run_id: _Optional[str] = ..., activity_id: _Optional[str] = ..., data: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., data_json: _Optional[str] = ...) -> None: ...

class TaskPage(_message.Message):
    __slots__ = ("tasks", "cursor")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    cursor: str
    def __init__(self, tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("confirm_id", "run_id", "workflow", "activity_id", "human_mode", "available_operations", "reason_code", "failed_activity_id", "title", "show", "show_json", "shown_hash", "form", "form_json", "targets", "assignee", "requester", "escalated", "created_at", "deadline")
    CONFIRM_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    WORKFLOW_FIELD_NUMBER: _ClassVar[int]
    ACTIVITY_ID_FIELD_NUMBER: _ClassVar[int]
    HUMAN_MODE_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    REASON_CODE_FIELD_NUMBER: _ClassVar[int]
    FAILED_ACTIVITY_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    SHOW_FIELD_NUMBER: _ClassVar[int]
    SHOW_JSON_FIELD_NUMBER: _ClassVar[int]
    SHOWN_HASH_FIELD_NUMBER: _ClassVar[int]
    FORM_FIELD_NUMBER: _ClassVar[int]
    FORM_JSON_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    ASSIGNEE_FIELD_NUMBER: _ClassVar[int]
    REQUESTER_FIELD_NUMBER: _ClassVar[int]
    ESCALATED_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    confirm_id: str
    run_id: str
    workflow: str
    activity_id: str
    human_mode: str
    available_operations: _containers.RepeatedScalarFieldContainer[str]
    reason_code: str
    failed_activity_id: str
    title: str
    show: _struct_pb2.Value
    show_json: str
    shown_hash: str
    form: _struct_pb2.Value
    form_json: str
    targets: _struct_pb2.Struct
    assignee: People
    requester: str
    escalated: bool
    created_at: _timestamp_pb2.Timestamp
    deadline: _timestamp_pb2.Timestamp
    def __init__(self, confirm_id: _Optional[str] = ..., run_id: _Optional[str] = ..., workflow: _Optional[str] = ..., activity_id: _Optional[str] = ..., human_mode: _Optional[str] = ..., available_operations: _Optional[_Iterable[str]] = ..., reason_code: _Optional[str] = ..., failed_activity_id: _Optional[str] = ..., title: _Optional[str] = ..., show: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., show_json: _Optional[str] = ..., shown_hash: _Optional[str] = ..., form: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., form_json: _Optional[str] = ..., targets: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., assignee: _Optional[_Union[People, _Mapping]] = ..., requester: _Optional[str] = ..., escalated: _Optional[bool] = ..., created_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., deadline: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class People(_message.Message):
    __slots__ = ("users", "roles")
    USERS_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    users: _containers.RepeatedScalarFieldContainer[str]
    roles: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, users: _Optional[_Iterable[str]] = ..., roles: _Optional[_Iterable[str]] = ...) -> None: ...
