"""A task that comes up while a command follows its run: ask for the answer, or say how to give it."""

import select
import sys
import termios
from typing import Any

from hyperframes.cli.connection import Connection, part
from hyperframes.cli.display import plain, say
from hyperframes.cli.inputs import read_json
from hyperframes.cli.results import describe_task, how_to_answer
from hyperframes.protocol.api import Decision
from hyperframes.protocol.errors import ConflictError, ForbiddenError, NotFoundError, RejectedError
from hyperframes.protocol.runs import RunView, TaskView

_RECHECK_SECONDS = 1.0
_WITH_COMMENT = ("REJECT", "BACKWARD", "DELEGATE", "TERMINATE", "SEND", "SPECIAL_FORWARD")


def attend(gateway: Connection, confirm_id: str) -> None:
    path = f"/v1/tasks/{part(confirm_id)}"
    try:
        task = gateway.get(path, TaskView)
    except ConflictError, NotFoundError:
        return None
    except ForbiddenError as error:
        return say(
            plain(
                f"  Waiting for someone else ({error.message}). They run: hyperframes decide {confirm_id} OPERATION"
            )
        )
    say(f"\n{describe_task(task)}")
    if sys.stdin.isatty() and sys.stderr.isatty():
        try:
            if _Interview(gateway, task, path).conduct():
                return None
        except (ConflictError, ForbiddenError) as error:
            return say(f"\n{plain(error.message)}")
    return say(f"{how_to_answer(task)}\n")


class _Interview:
    def __init__(self, gateway: Connection, task: TaskView, path: str) -> None:
        self._gateway, self._task, self._path = gateway, task, path

    def conduct(self) -> bool:
        """False if the person leaves it for later."""
        # What was typed before the task appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        while True:
            try:
                if (operation := self._operation()) is None:
                    return False
                self._gateway.post(self._path, self._decision(operation), RunView)
                return True
            except EOFError:
                return False
            except ConflictError, ForbiddenError:
                raise
            except RejectedError as error:
                say(plain(error.message))

    def _operation(self) -> str | None:
        operations = self._task.available_operations
        menu = "  ".join(f"[{number}] {name}" for number, name in enumerate(operations, 1))
        # Nothing is the default, so that a stray Enter approves nothing.
        while answer := self._ask(f"{menu}  (Enter: later)").upper():
            if chosen := [name for number, name in enumerate(operations, 1) if answer in (str(number), name)]:
                return chosen[0]
        return None

    def _decision(self, operation: str) -> Decision:
        task, target, data = self._task, None, None
        if operation == "DELEGATE":
            target = self._ask("To whom (a user, or role:NAME)")
        elif choices := task.targets.get(operation):
            target = self._ask(f"To which step ({', '.join(choices)}; Enter: {choices[0]})") or choices[0]
        if operation == "INTERVENE_EXCEPTION":
            data = self._json("The step's result")
        elif task.form and operation in ("CONFIRM", "SPECIAL_FORWARD"):
            data = self._form(task.form)
        comment = self._ask("Comment (Enter: none)") if operation in _WITH_COMMENT else None
        return Decision(operation, target, comment or None, data, shown_hash=task.shown_hash)

    def _json(self, what: str) -> Any:
        answer = self._ask(f"{what}, as JSON or @FILE")
        return read_json(answer, "That") if answer else None

    def _form(self, schema: dict[str, Any]) -> Any:
        """A field that is left empty is left out, and the engine then says if it was needed."""
        if not isinstance(fields := schema.get("properties"), dict):
            return self._json("The form's values")
        values = {
            name: (self._ask(name) or None)
            if isinstance(field, dict) and field.get("type") == "string"
            else self._json(name)
            for name, field in fields.items()
        }
        return {name: value for name, value in values.items() if value is not None}

    def _ask(self, question: str) -> str:
        """Raises as soon as someone else has decided."""
        print(f"{plain(question)}: ", end="", file=sys.stderr, flush=True)
        while not select.select([sys.stdin], [], [], _RECHECK_SECONDS)[0]:
            self._gateway.get(self._path, TaskView)
        if not (line := sys.stdin.readline()):
            raise EOFError
        return line.strip()
