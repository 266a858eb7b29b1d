import json
import threading
import time

import pytest
from huggingface_hub import hf_hub_download

from hyperframes.sdk import BlockingClient, ForbiddenError
from hyperframes.sdk.stack import Stack
from tests.integration.llm.office import KEY, environment, events, open_task, token
from tests.integration.llm.provider import calls, refuses, says, stream, whole
from tests.projects import cli, example_project, write_project

BUMP, DONE = calls(("bump", {"n": 41})), says({"n": 42})

DESK = """
import asyncio

from hyperframes.sdk import Agent, Context

agent, vault = Agent("desk-agent"), Agent("vault-agent")
together = asyncio.Barrier(3)


@agent.skill
async def meet() -> dict:
    await together.wait()
    return {}


@agent.skill
async def jot(ctx: Context) -> dict:
    await ctx.memory.put("door", "The door code is 4711.", share_with="MODEL_RECALL")
    await ctx.memory.put("safe", "The safe code is 9999.")
    await ctx.memory.put("till", "The till code is 8888.", share_with="FINANCE_READ_INVOICE")
    return {}


@vault.skill
async def unlock() -> dict:
    return {"gold": 1}
"""
AGENTS = """
  desk-agent:
    responsibility_scope: Meets and takes notes.
    run: desk:agent
    skills:
      meet: &anything
        input_schema: {type: object}
        output_schema: {type: object, error_handling: {on_missing_input: structured_error}}
      jot: *anything
  vault-agent: {responsibility_scope: Keeps gold., run: "desk:vault", roles: [treasurer], skills: {unlock: *anything}}
"""
MODELS = """
providers:
  openai:
    prices: {example-model: {input: 2, cached: 0.5, output: 8}}
  deepseek:
    base_url: %s/deepseek
    prices: {"*": {input: 1, cached: 0.1}}
embeddings: {provider: openai, model: words}
"""


def workflow(id, *before, provider="openai", **activity):
    step = {
        "id": "answer",
        "type": "LLM_AGENT",
        "prompt": "Help with ${input.n}.",
        "tools": ["bump"],
    } | activity
    flow = {
        "id": id,
        "llmConfig": {"provider": provider, "model": "example-model"},
        "activities": [*before, step],
    }
    return {f"workflows/{id}.json": json.dumps(flow)}


FILES = {
    "desk.py": DESK,
    "knowledge/rules.md": "Always be brief.",
    "knowledge/manual.md": "# Kettles\nDescale the kettle with vinegar.\n# Tents\nDry the tent before packing.",
    **workflow("quick", retry={"maxAttempts": 2, "backoff": "10ms"}),
    **workflow("meeting", tools=["meet", "unlock"]),
    **workflow("careful", tools=[{"skill": "bump", "confirm": True}]),
    **workflow("thinker", provider="deepseek"),
    **workflow("nowhere", provider="nobody"),
    **workflow("known", knowledgeBindings=[{"sourceRef": "knowledge/rules.md"}]),
    **workflow("newsy", knowledgeBindings=[{"layer": "RECALL", "sourceRef": "knowledge/news.md"}]),
    **workflow("nosy", knowledgeBindings=[{"sourceRef": "models.yaml"}]),
    **workflow(
        "searching",
        {"id": "note", "type": "TASK", "skill": "jot", "input": {}},
        historyRounds=1,
        knowledgeBindings=[{"layer": "RECALL", "sourceRef": "knowledge/manual.md"}],
    ),
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    project = example_project(
        tmp_path_factory.mktemp("models"), FILES | {"models.yaml": MODELS % provider.url}
    )
    write_project(project, {"agents.yaml": (project / "agents.yaml").read_text() + AGENTS})
    with Stack(project, environment(provider) | {"DEEPSEEK_API_KEY": "deep-key"}) as stack:
        yield stack


@pytest.fixture
def client(stack):
    with BlockingClient.connect(project=stack.project) as client:
        yield client


@pytest.fixture
def local_embeddings(stack):
    name, models = "Xenova/all-MiniLM-L6-v2", (stack.project / "models.yaml").read_text()
    try:
        hf_hub_download(name, "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    write_project(
        stack.project, {"models.yaml": models.replace("provider: openai, model: words", f"local: {name}")}
    )
    yield
    write_project(stack.project, {"models.yaml": models})


def run(client, name="ask", n=41):
    return client.run(name, {"n": n}, timeout=60)


def last_result(request):
    return json.loads(request["messages"][-1]["content"])


def test_the_example_runs_unchanged_and_its_key_reaches_only_the_provider(stack, provider):
    provider.script(BUMP, DONE)
    done = json.loads(cli(stack.project, "run", "ask", "--input", '{"n": 41}', "--json").stdout)
    assert done["output"] == {"n": 42}
    assert provider.keys == {"/v1/chat/completions": {f"Bearer {KEY}"}}
    assert [message["role"] for message in provider.requests[1]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    frames = json.loads(cli(stack.project, "trace", done["run_id"], "--json").stdout)["frames"]
    first, second = (f["metadata"] for f in frames if (f["sender"], f["skill"]) == ("llm-agent", "chat"))
    assert (first["gen_ai.tool.name"], second["gen_ai.response.finish_reasons"]) == ("bump", "stop")
    assert (first["gen_ai.provider.name"], first["usage_input_tokens"]) == ("openai", 100)
    [tool] = (f for f in frames if f["receiver"] == "counter-agent")
    assert tool["metadata"]["gen_ai.operation.name"] == "execute_tool"
    assert "add one" not in json.dumps([frame["metadata"] for frame in frames])


def test_only_the_engine_may_call_the_agent(client, provider):
    provider.script()
    with pytest.raises(ForbiddenError):
        client.emit("llm-agent", "chat", {"provider": "openai", "model": "m", "task": "Hello"})
    assert provider.requests == []


def test_parallel_tool_calls_run_at_once(client, provider):
    provider.script(calls(*[("meet", "")] * 3), says("Met."))
    assert run(client, "meeting").output == "Met."


def test_a_tool_works_only_for_the_users_roles(stack, provider):
    for role, seen in (("analyst", "forbidden_role"), ("treasurer", "gold")):
        provider.script(calls(("unlock", {})), says("So."))
        with BlockingClient.connect(url=stack.status().url, token=token(stack, "ana", role)) as client:
            assert run(client, "meeting").status == "COMPLETED"
        assert seen in provider.requests[1]["messages"][-1]["content"]


def test_a_tool_waits_for_a_persons_confirmation(client, provider):
    provider.script(BUMP, says("42"))
    started = client.start("careful", {"n": 41})
    task = open_task(client, started)
    assert task.show["arguments"] == {"n": 41}
    client.decide(task, "CONFIRM")
    assert client.wait(started.run_id).output == "42"


def test_retry_after_is_waited_out(client, provider):
    asked_at = []

    def busy_once(_):
        asked_at.append(time.monotonic())
        return DONE if asked_at[1:] else refuses(429, retry_after=1)

    provider.script(otherwise=busy_once)
    done = run(client)
    assert (done.output, done.spent["calls"]) == ({"n": 42}, 1)
    assert asked_at[1] - asked_at[0] >= 1


@pytest.mark.parametrize(
    "first",
    [
        says("The first half of", finish=None, broken=True),
        says("The first half of", finish=None),
        calls(("bump", {"n": 1}), finish=None, broken=True),
        refuses(500),
        whole("<html>A proxy's page</html>"),
        says("The first half of", finish="model_length"),
        says("The first half of", usage={"prompt_tokens": 100, "completion_tokens": 4096}),
    ],
)
def test_a_broken_answer_is_asked_for_again_and_never_used(client, provider, first):
    provider.script(first, says("Whole."))
    done = run(client, "quick")
    assert (done.output, events(client, done, "tool_called")) == ("Whole.", [])


def test_a_broken_stream_is_charged_for(client, provider):
    provider.script(says("The first half of", finish=None, broken=True), says("Whole."))
    spent = run(client, "quick").spent
    assert (spent["calls"], spent["tokens"] > 110) == (2, True)


@pytest.mark.parametrize(
    ("refusal", "reason"),
    [
        (refuses(401, f"Incorrect API key provided: {KEY}"), "provider_unauthorised"),
        (refuses(400, f"Your key {KEY} cannot use this model"), "provider_refused"),
        (refuses(429, code="insufficient_quota", retry_after=0), "provider_quota"),
        (refuses(429, retry_after=3600), "provider_busy"),
        (refuses(400, code="context_length_exceeded"), "context_too_long"),
        (refuses(307, location="/elsewhere"), "provider_refused"),
    ],
)
def test_what_waiting_cannot_cure_goes_to_a_person_and_the_key_is_never_stored(
    stack, client, provider, refusal, reason
):
    provider.script(refusal, DONE)
    started = client.start("ask", {"n": 41})
    task = open_task(client, started)
    assert (task.reason_code, len(provider.requests)) == (reason, 1)
    client.decide(task, "RESUME")
    assert client.wait(started.run_id).output == {"n": 42}
    stored = [*stack.settings.state.glob("logs/*"), *stack.settings.state.glob("data/nats/**/*.blk")]
    content = b"".join(path.read_bytes() for path in stored)
    assert [text.encode() in content for text in (reason, KEY, provider.url)] == [True, False, False]


def test_malformed_tool_calls_go_back_to_the_model(client, provider):
    provider.script(calls(("bump", '{"n": 4'), ("rm -rf", {}), ("bump", {"n": 41})), DONE)
    assert run(client).output == {"n": 42}
    told = [message["content"] for message in provider.requests[1]["messages"][-3:]]
    assert ["not valid JSON" in told[0], "no tool" in told[1], "42" in told[2]] == [True] * 3


def test_calls_with_no_ids_or_all_one_index_are_told_apart(client, provider):
    def piece(n, **more):
        return {"function": {"name": "bump", "arguments": {"n": n}}} | more

    unstreamed = whole(
        {"choices": [{"message": {"tool_calls": [piece(1), piece(2)]}, "finish_reason": "stop"}]}
    )
    one_index = stream([{"tool_calls": [piece(n, index=0, id=f"c{n}")]} for n in (3, 4)], "tool_calls")
    provider.script(unstreamed, one_index, DONE)
    run(client)
    results = [message for message in provider.requests[2]["messages"] if message["role"] == "tool"]
    assert [json.loads(message["content"])["n"] for message in results] == [2, 3, 4, 5]
    assert len({message["tool_call_id"] for message in results}) == 4


def test_text_streams_while_the_model_writes(client, provider):
    seen = threading.Event()

    def slowly():
        while not seen.wait(0.06):
            yield {"content": "more "}

    provider.script(stream(slowly(), "stop"))
    for event in client.events(client.start("quick", {"n": 1}).run_id):
        if event["type"] == "skill_progress" and "more" in event["text"]:
            seen.set()
    assert event["type"] == "run_completed"


def test_the_prefix_is_the_same_in_every_call_and_its_saving_is_reported(client, provider):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
    provider.script(BUMP, says("A."), BUMP, says("B.", usage=usage))
    run(client, "known", 1)
    spent = run(client, "known", 2).spent
    [prefix] = {json.dumps([request["tools"], request["messages"][0]]) for request in provider.requests}
    assert prefix.index("# SYSTEM") < prefix.index("# PROCESS") < prefix.index("Always be brief.")
    assert (spent["cached_tokens"], spent["saving"]) == (800, pytest.approx(800 * 1.5 / 1e6))
    assert spent["cost"] == pytest.approx((300 * 2 + 800 * 0.5 + 20 * 8) / 1e6)


def test_deepseek_gets_its_reasoning_back_and_its_cache_hits_count_once(client, provider):
    usage = {"prompt_tokens": 100, "completion_tokens": 1, "prompt_cache_hit_tokens": 40}
    usage["prompt_tokens_details"] = {"cached_tokens": 40}
    provider.script(calls(("bump", {"n": 1}), before=[{"reasoning_content": "Hm."}]), says("2", usage=usage))
    assert run(client, "thinker").spent["cached_tokens"] == 40
    assert provider.requests[1]["messages"][2]["reasoning_content"] == "Hm."
    assert provider.keys == {"/deepseek/chat/completions": {"Bearer deep-key"}}


@pytest.mark.parametrize(("name", "cause"), [("nowhere", "no provider 'nobody'"), ("nosy", "settings file")])
def test_a_wrong_setting_fails_the_run_before_any_call(client, provider, name, cause):
    provider.script()
    assert cause in run(client, name).error.message
    assert provider.requests == []


def test_recall_finds_knowledge_shared_memory_and_its_own_old_rounds_only(client, provider):
    def searches(query):
        return calls(("recall", {"query": query}))

    jotted = calls(("bump", {"n": 1, "note": "a purple walrus"}))
    provider.script(
        jotted,
        searches("descale kettle"),
        searches("safe till door code"),
        searches("purple walrus"),
        says("."),
    )
    assert run(client, "searching").status == "COMPLETED"
    kettle, code, walrus = (last_result(request)["passages"] for request in provider.requests[2:])
    assert "vinegar" in kettle[0]["text"]
    assert [secret in json.dumps(code) for secret in ("4711", "9999", "8888")] == [True, False, False]
    assert (walrus[0]["source"], "walrus" in walrus[0]["text"]) == ("an earlier round", True)
    assert "vinegar" not in provider.requests[0]["messages"][0]["content"]
    provider.script(searches("purple walrus"), says("."))
    run(client, "searching")
    assert "walrus" not in provider.requests[1]["messages"][-1]["content"]


def test_searches_that_start_together_pay_for_the_knowledge_once(stack, client, provider):
    write_project(stack.project, {"knowledge/news.md": "The shop opens at nine."})
    provider.script(calls(*[("recall", {"query": f"opens {n}"}) for n in range(6)]), says("Nine."))
    assert run(client, "newsy").output == "Nine."
    assert provider.embedded.count("The shop opens at nine.") == 1


@pytest.mark.parametrize(
    ("query", "answer"), [("How do I get rid of limescale?", "vinegar"), ("camping gear storage", "packing")]
)
def test_a_local_model_recalls_by_meaning(stack, client, provider, local_embeddings, query, answer):
    provider.script(calls(("recall", {"query": query}), ("recall", {"query": "entrance PIN"})), says("."))
    assert run(client, "searching").status == "COMPLETED"
    manual, memory = (json.loads(m["content"])["passages"] for m in provider.requests[1]["messages"][-2:])
    assert (answer in manual[0]["text"], "4711" in memory[0]["text"]) == (True, True)
    assert ("9999" in json.dumps(memory), provider.embedded) == (False, [])
