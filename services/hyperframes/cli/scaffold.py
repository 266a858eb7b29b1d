"""`init`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from hyperframes.protocol.errors import SetupError

_NEXT = """\
Made {count} files in {folder}. From there, try:

  hyperframes check
  hyperframes run quote --input '{{"quantity": 3, "unit_price": "19.99"}}'
  {test}"""


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="By default this folder.")] = Path(),
) -> None:
    """Scaffold a project with one agent, one workflow and its tests."""
    template = Path(__file__).with_name("template")
    # A .txt suffix keeps tools from taking the template's files for the platform's own.
    files = {
        folder / str(path.relative_to(template)).removesuffix(".txt"): path
        for path in template.rglob("*")
        if path.is_file()
    }
    optional = (".gitignore", "pytest.ini")
    if taken := [str(target) for target in files if target.exists() and target.name not in optional]:
        raise SetupError(f"{', '.join(sorted(taken))} would be overwritten; choose an empty folder")
    files = {target: source for target, source in files.items() if not target.exists()}
    for target, source in files.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(source.read_bytes())
    test = "pytest" if find_spec("pytest") else "pip install pytest && python -m pytest"
    print(_NEXT.format(count=len(files), folder=folder.resolve(), test=test))
