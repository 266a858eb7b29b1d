"""One report in every format."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from hyperframes.agents.report.compose import Occasion, compose, summarise
from hyperframes.agents.report.document import map_text
from hyperframes.agents.report.highlights import headline
from hyperframes.agents.report.inputs import Request
from hyperframes.agents.report.markup import html, markdown
from hyperframes.agents.report.pdf import typeset
from hyperframes.agents.report.rivals import converted
from hyperframes.agents.report.wording import Wording, choose_language
from hyperframes.sdk import BadInputError

# Control characters, and the direction overrides with which a name could reverse the figures beside it.
_INVISIBLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff]+")


@dataclass(frozen=True)
class Edition:
    title: str
    headline: str
    files: dict[str, bytes]


def publish(request: Request, occasion: Occasion, *, templates: Path) -> Edition:
    for name in ("report.typ", "report.md", "report.html"):
        if (templates / name).is_file() and not (templates / name).read_bytes().strip():
            raise BadInputError(
                f"templates/{name} is empty. Fill it in, or remove it to use the built-in layout."
            )
    say = Wording(choose_language(request.language), request.finance.currency)
    if request.competitive:
        request = request.model_copy(update={"competitive": converted(request.competitive, say.currency)})
    report = compose(request, occasion, say)
    summary = summarise(request, occasion)
    data = map_text({"report": asdict(report), "summary": summary}, _visible)
    marks = [f"[{mark.label}]" for mark in report.marks]
    title = (
        say("form.labelled", label=report.title, text=report.subtitle) if report.subtitle else report.title
    )
    return Edition(
        title=_visible(" ".join([*marks, title])),
        headline=_visible(" ".join([headline(request.finance, say), *(mark.value for mark in report.marks)])),
        files={
            "report.pdf": typeset(data, created=occasion.anchor, folder=templates),
            "summary.json": (json.dumps(summary, ensure_ascii=False, indent=2) + "\n").encode(),
            "report.md": markdown(data, folder=templates).encode(),
            "report.html": html(data, folder=templates).encode(),
        },
    )


def _visible(text: str) -> str:
    return _INVISIBLE.sub(" ", text)
