"""Write a report as Markdown and HTML with Jinja. Whatever a template prints is escaped for its format."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedEnvironment
from markupsafe import Markup

from hyperframes.agents.report.fonts import embedded_cjk
from hyperframes.sdk import BadInputError

_BUILT_IN = Path(__file__).parent / "templates"
_MARKDOWN_SYNTAX = re.compile(
    r"""[\\`*_\[\]<>|~#$@]
    | &(?=\#?\w+;)                        # an entity
    | :(?=//) | (?<=www)\.                # an address that would turn into a link
    | ^[-+=](?!\d)                        # a list, rule or underline, but not a signed number
    """,
    re.VERBOSE | re.IGNORECASE,
)


def markdown(data: dict[str, Any], *, folder: Path) -> str:
    page = _render("report.md", data, folder)
    return "".join(f"> {line}\n\n" for line in _left_out(data, page, _escape_markdown)) + page


def html(data: dict[str, Any], *, folder: Path) -> str:
    page = _render("report.html", {**data, "cjk_font": embedded_cjk(str(data))}, folder)
    lines = "".join(f"<p><strong>{line}</strong></p>" for line in _left_out(data, page, Markup.escape))
    body = re.search(r"<body[^>]*>", page, re.IGNORECASE)
    at = body.end() if body else 0
    return page[:at] + lines + page[at:]


def _left_out(data: dict[str, Any], page: str, escape: Callable[[str], str]) -> list[str]:
    """The marks and the frame id, where a user's template has not shown them."""
    report = data["report"]
    required = [*report["marks"], {"label": report["frame_label"], "value": report["frame_id"]}]
    return [
        escape(f"{fact['label']}: {fact['value']}") for fact in required if escape(fact["value"]) not in page
    ]


def _escape_markdown(value: object) -> str:
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(str(value).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)  # A numbered list.


def _render(name: str, data: dict[str, Any], folder: Path) -> str:
    if not (folder / name).is_file():
        return _environment(name, _BUILT_IN).get_template(name).render(data)
    try:
        return _environment(name, folder).get_template(name).render(data)
    except Exception as error:  # A template is a program, and can raise anything.
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise BadInputError(
            f"templates/{name}{line}: {error}. Fix it, or remove it to use the built-in layout."
        ) from error


@cache  # Jinja compiles a template once for each environment, and again when its file changes.
def _environment(name: str, folder: Path) -> jinja2.Environment:
    is_html = name.endswith(".html")
    built_in = jinja2.PrefixLoader({"hyperframes": jinja2.FileSystemLoader(_BUILT_IN)})
    return SandboxedEnvironment(
        loader=jinja2.ChoiceLoader([built_in, jinja2.FileSystemLoader(folder, encoding="utf-8-sig")]),
        autoescape=is_html,
        finalize=None if is_html else _escape_markdown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
