"""The `hyperframes` command. Only the module of the command that was typed is imported."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from hyperframes.protocol.errors import HyperFramesError, UnavailableError

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2

# Help panel, then module, then its commands. Each command is a function or a Typer group of that name.
_COMMANDS = {
    "Start here": {"demo": ["demo"], "scaffold": ["init"], "run": ["run"]},
    "Project": {"checks": ["check", "contracts", "rules"]},
    "Local stack": {"lifecycle": ["up", "down", "status", "serve"]},
    "Runs and frames": {"control": ["emit", "runs", "tasks", "decide", "signal", "cancel", "retry", "token"]},
    "Audit": {"audit": ["trace", "evidence", "trust", "verify", "audit", "forget"]},
    "Operations": {
        "keys": ["keys"],
        "drill": ["drill"],
        "deadletters": ["dead-letters"],
        "backup": ["backup", "restore"],
        "deploy": ["deploy"],
        "bench": ["bench"],
    },
}


def _root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Teams of expert agents that a business can trust. Try `hyperframes demo`."""
    if version:
        from importlib.metadata import version as version_of

        print(version_of("hyperframes-runtime"))
        raise typer.Exit


def build(typed: str) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_root)
    entries = [
        (panel, module, command)
        for panel, modules in _COMMANDS.items()
        for module, commands in modules.items()
        for command in commands
    ]
    for panel, module, command in [entry for entry in entries if entry[2] == typed] or entries:
        target = getattr(import_module(f"hyperframes.cli.{module}"), command.replace("-", "_"))
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=command, rich_help_panel=panel)
        else:
            app.command(command, rich_help_panel=panel)(target)
    return app


def main() -> None:
    # Searching modules for garbage, as they load and again on the way out, is a sixth of a short command's time.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
    try:
        build(sys.argv[1] if len(sys.argv) > 1 else "")(prog_name="hyperframes")
    except HyperFramesError as error:
        print(f"error: {error.message}", file=sys.stderr)
        if "--json" in sys.argv:
            import json

            print(json.dumps({"error": {"code": error.code, "message": error.message}}))
        sys.exit(EXIT_FAILED if isinstance(error, UnavailableError) else EXIT_BAD_INPUT)
    except OSError as error:
        print(f"error: {error.filename or 'the system says'}: {error.strerror or error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)


if __name__ == "__main__":
    main()
