import asyncio
from concurrent.futures import ThreadPoolExecutor
from secrets import token_hex

import pytest
from pydantic import BaseModel

from hyperframes.sdk import (
    BlockingClient,
    Client,
    ConflictError,
    ForbiddenError,
    NotFoundError,
    RejectedError,
    SetupError,
    UnavailableError,
    client_roots,
)
from tests.integration.gateway.office import token_for


@pytest.fixture(params=["bus", "http"])
async def client(request, stack):
    token = token_for(stack, token_hex(4), "admin") if request.param == "http" else None
    async with Client.connect(project=stack.project, token=token) as opened:
        yield opened


async def test_runs_are_waited_for_or_followed_later(client):
    runs = await asyncio.gather(*(client.run("chain5", {"n": n}) for n in range(50)))
    assert [(run.status, run.output["n"]) for run in runs] == [("COMPLETED", n + 5) for n in range(50)]
    started = await client.start("slow3", {"n": 0})
    assert started.status == (await client.get(started.run_id)).status == "RUNNING"
    assert (await client.wait(started.run_id)).output["n"] == 3
    listed = await client.runs(workflow="chain5", user=started.user, limit=30)
    assert len({run.run_id for run in listed} & {run.run_id for run in runs}) == 30


async def test_a_run_with_a_person_and_an_event_is_driven_from_its_events(client):
    run_id, numbers = (await client.start("review", {"n": 0})).run_id, []
    async for event in client.events(run_id):
        numbers.append(event["id"])
        if event["type"] == "human_confirm":
            [task] = await client.tasks(run_id)
            await client.decide(task, "confirm")
            with pytest.raises(ConflictError):
                await client.decide(task, "CONFIRM")
        if event["type"] == "event_waiting":
            await client.signal(run_id, "ci.finished", {"build": 7})
    assert numbers == list(range(1, len(numbers) + 1))
    assert (await client.get(run_id)).output == {"n": 2, "build": 7}
    assert [event["id"] async for event in client.events(run_id, after=5)] == numbers[5:]


async def test_a_timeout_raises_and_the_run_goes_on_until_it_is_cancelled(client):
    key = token_hex()
    with pytest.raises(UnavailableError, match="still"):
        await client.run("listen", timeout=0.2, idempotency_key=key)
    run = await client.start("listen", idempotency_key=key)
    assert (await client.cancel(run.run_id, comment="no longer")).status == "TERMINATED"


async def test_a_failed_run_is_a_result_and_can_be_retried(client, tmp_path):
    run = await client.run("refuse", {"text": "no amounts", "unless": str(tmp_path / "mended")})
    assert (run.status, run.error.message, run.error.bad_input) == ("FAILED", "no amounts", True)
    (tmp_path / "mended").touch()
    await client.retry(run.run_id)
    assert (await client.wait(run.run_id)).status == "COMPLETED"


async def test_emit_takes_models_and_gives_every_reply(client):
    class Count(BaseModel):
        n: int

    replies = await client.emit("counter-agent", "bump", Count(n=6_000_000))
    assert [(reply.sender, reply.status) for reply in replies] == [
        ("counter-agent", "ok"),
        ("witness-agent", "ok"),
    ]
    frame_id = await client.send("counter-agent", "bump_slowly", {"n": 1})
    with pytest.raises(UnavailableError, match="not yet answered"):
        await client.replies(await client.send("clerk", "speak", {"text": "", "until": "never"}), timeout=0.1)
    assert (await client.replies(frame_id))[0].payload["n"] == 2


async def test_files_go_up_and_come_down_and_a_repeat_with_them_is_the_same_run(client, tmp_path):
    source, key = tmp_path / "账 本.txt", token_hex()
    source.write_bytes(b"ledger" * 400_000)
    run, again = [await client.run("copy", files={"source": source}, idempotency_key=key) for _ in range(2)]
    assert (again.run_id, again.output) == (run.run_id, run.output)
    saved = await client.download(run.output["files"][0], tmp_path / "copy.txt")
    assert saved.read_bytes() == source.read_bytes()
    source.write_bytes(b"another")
    with pytest.raises(ConflictError):
        await client.run("copy", files={"source": source}, idempotency_key=key)
    with pytest.raises(NotFoundError):
        await client.download(f"art-{'0' * 16}-{'0' * 32}", saved)
    assert sorted(tmp_path.iterdir()) == sorted([source, saved]) and saved.stat().st_size == 2_400_000


async def test_a_result_too_large_for_a_frame_is_unwrapped(client):
    expected = {"text": "x" * 2_000_000}
    assert (await client.run("inflate", {"size": 2_000_000})).output == expected
    assert (await client.emit("clerk", "inflate", {"size": 2_000_000}))[0].payload == expected


async def test_refusals_are_the_same_errors_either_way(client):
    assert "chain5" in [flow.id for flow in await client.workflows()]
    for attempt, branch, code in (
        (client.run("chian5"), RejectedError, "unknown_workflow"),
        (client.emit("counter-agent", "bump", {"n": "1"}), RejectedError, "protocol_violation"),
        (client.emit("clerk", "speak", {"text": object()}), RejectedError, "bad_request"),
        (client.emit("clerk", "speak", {"text": "x" * 600_000}), RejectedError, "oversized_frame"),
        (client.start("listen", idempotency_key="a\nb"), RejectedError, "bad_request"),
        (client.get("../../healthz"), NotFoundError, "not_found"),
    ):
        with pytest.raises(RejectedError) as caught:
            await attempt
        assert (type(caught.value), caught.value.code) == (branch, code)


async def test_a_key_repeated_on_another_day_gives_the_first_frame(stack, monkeypatch):
    name = token_hex()
    async with Client.connect(project=stack.project) as client:
        first = await client.emit("clerk", "tally", {"name": name}, idempotency_key=name)
        today = client_roots.now()
        monkeypatch.setattr(client_roots, "now", lambda: today + 40 * 86_400_000)
        assert await client.emit("clerk", "tally", {"name": name}, idempotency_key=name) == first
    assert (stack.project / f"{name}.tally").read_text() == "x"


async def test_a_declared_sender_acts_as_itself_within_its_contract(stack, monkeypatch):
    monkeypatch.setenv("HYPERFRAMES_SENDER", "billing")
    async with Client.connect(project=stack.project) as client:
        assert (await client.emit("counter-agent", "bump", {"n": 1}))[0].user.id == "billing"
        run = await client.start("chain5", {"n": 0}, idempotency_key=token_hex())
        assert [event["type"] async for event in client.events(run.run_id)][-1] == "run_completed"
        with pytest.raises(ForbiddenError):
            await client.emit("counter-agent", "bump_slowly", {"n": 1})


async def test_a_run_over_http_outlives_the_gateway(stack):
    name = token_hex()
    async with Client.connect(project=stack.project, token=token_for(stack, name)) as client:
        given = {"text": "hello", "until": str(stack.project / name)}
        running = asyncio.create_task(client.run("speak", given))
        while not (listed := await client.runs()):
            await asyncio.sleep(0.02)
        events = client.events(listed[0].run_id)
        seen = [await anext(events)]
        stack.kill("gateway")
        (stack.project / name).touch()
        assert (await running).output == {"text": "hello"}
        numbers = [event["id"] for event in seen + [event async for event in events] if "id" in event]
        assert numbers == list(range(1, (await running).last_event_id + 1))
        assert len(await client.runs()) == 1


def test_threads_share_a_blocking_client(stack):
    with BlockingClient.connect(project=stack.project) as client, ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: client.run("chain5", {"n": n}), range(8)))
        assert [run.output["n"] for run in runs] == list(range(5, 13))
        assert list(client.events(runs[0].run_id))[-1]["type"] == "run_completed"
        assert next(client.events(client.start("listen").run_id))["id"] == 1
    with pytest.raises(SetupError, match="closed"):
        client.run("chain5")


def test_the_blocking_client_has_every_method():
    assert {name for name in vars(Client) if name[0] != "_"} <= vars(BlockingClient).keys()


def test_without_a_stack_or_a_token_the_error_says_what_to_do(tmp_path):
    with pytest.raises(SetupError, match="hyperframes up"):
        BlockingClient.connect(project=tmp_path)
    with pytest.raises(SetupError, match="HYPERFRAMES_TOKEN"):
        BlockingClient.connect(url="http://127.0.0.1:1")
