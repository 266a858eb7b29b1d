"""`bench`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from hyperframes.cli.display import Json

SUITES = ("main-job", "runs", "frames", "ledgers", "scale", "strain", "audit", "models", "console")
_BY_DEFAULT = SUITES[:2]


def bench(
    suites: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(SUITES)}, or all. By default the first two.")
    ] = None,
    large: Annotated[bool, typer.Option("--large", help="Use the full sizes, which take minutes.")] = False,
    project: Annotated[
        Path | None, typer.Option(exists=True, help="Take chain5 and fan8 from this project.")
    ] = None,
    ledger: Annotated[
        Path | None, typer.Option(exists=True, help="Time the main job on this ledger, in GBP.")
    ] = None,
    orders: Annotated[Path | None, typer.Option(exists=True, help="And on these orders.")] = None,
    as_json: Json = False,
) -> None:
    """Measure the product on throwaway stacks, with every default on. Results are checked as well as timed."""
    from hyperframes.cli.benchmarks.figures import PROJECT, Report, signature_microseconds

    chosen = SUITES if suites == ["all"] else suites or _BY_DEFAULT
    if unknown := set(chosen) - set(SUITES):
        raise typer.BadParameter(f"there is no suite {min(unknown)!r}; choose from {', '.join(SUITES)}")
    files = {name: path for name, path in (("ledger", ledger), ("orders", orders)) if path}
    report = Report(large, project or PROJECT, files)
    for suite in chosen:
        print(f"\n{suite}", file=sys.stderr)
        report("this machine checks one signature in", signature_microseconds(), "µs")
        import_module(f"hyperframes.cli.benchmarks.{suite.replace('-', '_')}").measure(report)
    if as_json:
        print(msgspec.json.encode({"figures": report.figures}).decode())
