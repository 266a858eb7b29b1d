"""Typeset a report with Typst.

Data reaches Typst as JSON and never as markup. The output is PDF/A, under which a character that no font
has is an error and not a blank box; such characters are then found and written as their code points.
Nothing depends on the clock or on the machine's fonts, so the same report gives the same bytes.
"""

import json
import re
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import typst

from hyperframes.agents.report.fonts import font_folders
from hyperframes.agents.report.glyphs import legible
from hyperframes.sdk import BadInputError

_PACKAGES = Path(__file__).parent / "templates"
_STAMP = '#import "@hyperframes/report:1.0.0": report, stamp\n#show: stamp\n'
_PROBE = b'#set text(font: "Noto Sans")\n#for piece in json(bytes(sys.inputs.pieces)) { par(piece) }'


def typeset(data: dict[str, Any], *, created: datetime, folder: Path) -> bytes:
    """Make the PDF, with `folder`'s `report.typ` if there is one. `data` holds `report` and `summary`."""
    custom = (folder / "report.typ").is_file()
    if custom:
        _refuse_downloads(folder)
    own = sorted((path, path.stat().st_mtime_ns) for path in folder.glob("fonts/**/*")) if custom else []
    fonts = _fonts(folder / "fonts", tuple(own)) if own else _fonts(None, ())
    compiler = typst.Compiler(root=folder if custom else _PACKAGES, font_paths=fonts, package_path=_PACKAGES)
    source = (_STAMP + ('#include "/report.typ"' if custom else "#report()")).encode()

    def compile_(main: bytes, **inputs: object) -> bytes:
        as_json = {name: json.dumps(value) for name, value in inputs.items()}
        pdf = compiler.compile(
            main, sys_inputs=as_json, pdf_standards="a-2b", timestamp=int(created.timestamp())
        )
        return cast(bytes, pdf)

    def drawable(pieces: list[str]) -> bool:
        try:
            compile_(_PROBE, pieces=pieces)
        except typst.TypstError:
            return False
        return True

    try:
        try:
            pdf = compile_(source, **data)
        except typst.TypstError:
            pdf = compile_(source, **legible(data, drawable))
    except typst.TypstError as error:
        if not custom:
            raise
        fault = error.diagnostic.partition("help: while including `/report.typ`")[0].strip()
        raise BadInputError(
            f"templates/report.typ cannot be typeset. Fix it, or remove it to use the built-in layout.\n"
            f"{fault}"
        ) from error
    if b"hyperframes:frame_id=" not in pdf:
        raise BadInputError(
            "templates/report.typ sets the document's keywords, which hold the audit ID. Remove that."
        )
    return pdf


@lru_cache(maxsize=2)
def _fonts(own: Path | None, _files: object) -> typst.Fonts:
    """Kept until a file changes, because loading the Chinese font takes longer than typesetting does."""
    folders = [*font_folders(), *([own] if own else [])]
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=folders)


def _refuse_downloads(folder: Path) -> None:
    for path in sorted(folder.rglob("*.typ")):
        if re.search(rb'(import|include)\s*"@preview/', path.read_bytes()):
            raise BadInputError(
                f"templates/{path.relative_to(folder)} imports a package from the network (@preview). "
                "Copy the package into templates/ and import it by path."
            )
