"""Runs, their tasks, and single frames."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from starlette.responses import Response

from hyperframes.gateway.endpoints import Visit, endpoint, json_response
from hyperframes.protocol.api import (
    EMIT_WAIT_SECONDS,
    Cancellation,
    Decision,
    Emitted,
    NewFrame,
    NewRun,
    Seconds,
    WorkflowList,
)
from hyperframes.protocol.runs import RunPage, RunsQuery, RunView, TaskPage, TasksQuery, TaskView


class Wait(Struct, frozen=True):
    wait: Annotated[Seconds, Meta(description="Hold the answer until the end, or for this many seconds.")] = 0


class WaitForReplies(Struct, frozen=True):
    wait: Annotated[Seconds, Meta(description="Hold the answer for replies this long.")] = EMIT_WAIT_SECONDS


@endpoint("GET", "/v1/workflows", limited=True)
async def list_workflows(visit: Visit) -> WorkflowList:
    """List the workflows, with the schema of each one's input."""
    return await visit.direct.workflows()


@endpoint("POST", "/v1/runs", limited=True, idempotent=True)
async def start_run(visit: Visit, query: Wait, body: NewRun) -> RunView:
    """Start a run."""
    return await visit.direct.start(body, visit.sending, query.wait)


@endpoint("GET", "/v1/runs")
async def list_runs(visit: Visit, query: RunsQuery) -> RunPage:
    """List the runs that the caller may see, those in progress first."""
    return await visit.direct.runs(query)


@endpoint("GET", "/v1/runs/{run_id}", limited=True)
async def get_run(visit: Visit, run_id: str, query: Wait) -> RunView:
    """Read a run: its result, or what it waits for and what would clear that."""
    return await visit.direct.run(run_id, query.wait)


@endpoint("POST", "/v1/runs/{run_id}/signals/{event:path}", idempotent=True)
async def signal_run(visit: Visit, run_id: str, event: str, body: Any) -> RunView:
    """Deliver an outside event. One that comes early is kept for its wait."""
    return await visit.direct.signal(run_id, event, body, visit.sending)


@endpoint("POST", "/v1/runs/{run_id}/cancel", idempotent=True)
async def cancel_run(visit: Visit, run_id: str, body: Cancellation) -> RunView:
    """Cancel a run, with its children, open tasks, timers and running skills."""
    return await visit.direct.cancel(run_id, body, visit.sending)


@endpoint("POST", "/v1/runs/{run_id}/retry", idempotent=True)
async def retry_run(visit: Visit, run_id: str) -> RunView:
    """Take a failed run up again at the step that failed."""
    return await visit.direct.retry(run_id, visit.sending)


@endpoint("GET", "/v1/tasks")
async def list_tasks(visit: Visit, query: TasksQuery) -> TaskPage:
    """List the open tasks that the caller may decide, oldest first."""
    return await visit.direct.tasks(query)


@endpoint("GET", "/v1/tasks/{confirm_id}")
async def get_task(visit: Visit, confirm_id: str) -> TaskView:
    """Read an open task. This decides nothing."""
    return await visit.direct.task(confirm_id)


@endpoint("POST", "/v1/tasks/{confirm_id}", idempotent=True)
async def decide_task(visit: Visit, confirm_id: str, body: Decision) -> RunView:
    """Decide a task. It is 409 if already decided, and 403 if not the caller's."""
    return await visit.direct.decide(confirm_id, body, visit.sending)


@endpoint("POST", "/v1/frames", limited=True, idempotent=True, statuses=(200, 202))
async def emit_frame(visit: Visit, query: WaitForReplies, body: NewFrame) -> Annotated[Response, Emitted]:
    """Send one frame to a skill. It is 202 if the frame is on record but replies are still to come."""
    sent = await visit.direct.emit(body, visit.sending, query.wait)
    return json_response(sent, 200 if sent.complete and query.wait else 202)


@endpoint("GET", "/v1/frames/{frame_id}", limited=True)
async def get_frame(visit: Visit, frame_id: str, query: Wait) -> Emitted:
    """Read a frame, and its replies so far."""
    return await visit.direct.frame(frame_id, query.wait)
