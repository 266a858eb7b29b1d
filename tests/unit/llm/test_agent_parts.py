import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hyperframes.agents.llm import knowledge, providers
from hyperframes.agents.llm.completion import request_body
from hyperframes.agents.llm.messages import Binding, Chat
from hyperframes.agents.llm.recall import passages
from hyperframes.agents.llm.transport import retry_after
from hyperframes.sdk import BadInputError
from tests.projects import write_project

FILES = {
    "knowledge/a.md": "# Tents\nThey leak.\n## Poles\nThey bend.\n# Kettles\nThey boil.",
    "knowledge/b.json": '\ufeff{"rad": {"意图": 1}, "private": 2}',
    "knowledge/.draft.md": "secret",
    "channels.yaml": "secret",
    ".hyperframes/keys/token.txt": "secret",
}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "outside.md").write_text("secret")
    folder = write_project(tmp_path / "project", FILES)
    (folder / "knowledge/out.md").symlink_to(tmp_path / "outside.md")
    (folder / "knowledge/in.md").symlink_to(folder / "channels.yaml")
    return folder


def text(project, source, **more):
    return knowledge.prefix("s", "p", knowledge.documents([Binding(source=source, **more)], project))


def endpoint(folder, name, content=""):
    return providers.Endpoint(name, providers.load(write_project(folder, {"models.yaml": content})))


def test_the_agent_starts_without_its_heavy_libraries():
    heavy = {"hyperframes.agents.llm.transport", "numpy", "onnxruntime", "mcp"}
    code = f"import sys, hyperframes.agents.llm.agent; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize(
    "source",
    [
        "../outside.md",
        "knowledge/out.md",
        "knowledge/in.md",
        "channels.yaml",
        ".hyperframes/keys",
        ".",
        "a\0.md",
    ],
)
def test_knowledge_is_confined_to_the_projects_documents(project, source):
    with pytest.raises(BadInputError):
        text(project, source)


def test_an_absolute_path_outside_is_refused(project):
    with pytest.raises(BadInputError, match="outside the project"):
        text(project, str(project.parent / "outside.md"))


def test_a_folder_gives_its_visible_files_in_order(project):
    found = text(project, "./knowledge/")
    assert found.index("They leak.") < found.index("意图")
    assert "secret" not in found


def test_scope_keys_choose_keys_and_headings(project):
    found = text(project, "knowledge", keys=["tents", "rad"], layer="INTENT")
    assert [part in found for part in ("They bend.", "意图", "They boil.", "private")] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(BadInputError, match="'Stoves'"):
        text(project, "knowledge", keys=["Stoves"])


def test_a_comment_in_a_block_of_code_does_not_end_a_section(project):
    guide = "# Install\n```inline``` first\n```sh\n# as root\nmake\n```\nThen reboot.\n# Use\nPress on."
    found = text(write_project(project, {"guide.md": guide}), "guide.md", keys=["Install"])
    assert ("Then reboot." in found, "Press on." in found) == (True, False)


def test_a_providers_key_file_is_no_knowledge(project):
    models = "providers: {openai: {api_key_file: knowledge/key.txt}}"
    write_project(project, {"models.yaml": models, "knowledge/key.txt": "sk-secret"})
    assert "sk-secret" not in text(project, "knowledge")
    with pytest.raises(BadInputError, match="a key"):
        text(project, "knowledge/key.txt")


def test_searched_knowledge_stays_out_of_the_prefix_and_may_be_large(project):
    write_project(project, {"big.txt": "word " * 200_000})
    assert "word" not in text(project, "big.txt", layer="RECALL")
    with pytest.raises(BadInputError, match="RECALL"):
        text(project, "big.txt")


@given(
    st.lists(
        st.sampled_from(["word ", "句子。", "\n", "\n\n", "# Head\n", "x" * 900, "😀" * 300]), max_size=60
    )
)
def test_passages_are_short_and_lose_nothing(parts):
    found = passages("".join(parts))
    assert all(0 < len(passage.encode()) <= 800 for passage in found)
    assert "".join("".join(found).split()) == "".join("".join(parts).split())


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "2"}, 2),
        ({"retry-after": "Thu, 01 Jan 1970 00:01:50 GMT"}, 10),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert retry_after(headers, now=100) == seconds


def test_a_provider_like_another_does_not_get_its_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    assert (
        endpoint(tmp_path, "own", "providers: {own: {like: openai, base_url: 'http://127.0.0.1:1'}}").key
        == ""
    )


def test_a_hosted_provider_needs_its_key(tmp_path, monkeypatch):
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    monkeypatch.delenv("DEEPSEEK_BASE_URL", raising=False)
    with pytest.raises(BadInputError, match="set DEEPSEEK_API_KEY"):
        endpoint(tmp_path, "deepseek")


def test_a_fault_in_the_settings_names_its_line_and_not_its_value(tmp_path):
    with pytest.raises(
        BadInputError, match=r"models.yaml:3: providers.openai.api_key: .*api_key_env"
    ) as raised:
        endpoint(tmp_path, "openai", "providers:\n  openai:\n    api_key: sk-secret")
    assert "sk-secret" not in raised.value.message


@pytest.mark.parametrize(
    ("name", "cap", "alone", "with_tools"),
    [
        ("openai", "max_completion_tokens", "json_schema", "json_schema"),
        ("deepseek", "max_tokens", "json_object", None),
        ("llamacpp", "max_tokens", "json_schema", None),
    ],
)
def test_each_provider_is_asked_in_its_own_way(tmp_path, name, cap, alone, with_tools):
    provider = endpoint(tmp_path, name, f"providers: {{{name}: {{base_url: 'http://127.0.0.1:1/v1'}}}}")
    for tools, style in (([], alone), ([{"name": "t"}], with_tools)):
        chat = Chat(
            provider=name, model="m", task="t", max_tokens=9, tools=tools, answer_schema={"type": "object"}
        )
        body = request_body(chat, "prefix", provider)
        assert (body[cap], body.get("response_format", {}).get("type")) == (9, style)
