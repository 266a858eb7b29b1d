"""Structured logs on stderr: JSON lines, or colour in a terminal. They hold ids and codes, never values."""

import sys
import traceback
from functools import cached_property
from typing import Any

from hyperframes.protocol import tracing
from hyperframes.protocol.frames import VerifiedHeader


class Log:
    """Loads structlog on first use, which keeps it out of every process's start-up."""

    def __init__(self, service: str, **fields: Any) -> None:
        self._fields = {"service": service, **fields}

    def about(self, frame: VerifiedHeader) -> Log:
        header = frame.header
        return Log(
            self._fields["service"],
            frame_id=header.frame_id,
            context_id=header.context_id,
            run_id=header.about or tracing.run_of(frame.seal.asker),
            trace_id=tracing.place_of(header).trace_id,
        )

    def about_run(self, run_id: str, context_id: str, traceparent: str | None) -> Log:
        trace_id = tracing.place(context_id, traceparent).trace_id
        return Log(self._fields["service"], context_id=context_id, run_id=run_id, trace_id=trace_id)

    @cached_property
    def _logger(self) -> Any:
        import structlog

        terminal = sys.stderr.isatty()
        renderer = structlog.dev.ConsoleRenderer() if terminal else structlog.processors.JSONRenderer()
        stamp = structlog.processors.TimeStamper(fmt="iso")
        processors: list[Any] = [structlog.processors.add_log_level, stamp, renderer]
        return structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors, **self._fields)

    def info(self, event: str, **fields: Any) -> None:
        self._logger.info(event, **fields)

    def warning(self, event: str, **fields: Any) -> None:
        self._logger.warning(event, **fields)

    def error(self, event: str, **fields: Any) -> None:
        self._logger.error(event, **fields)

    def crash(self, event: str, error: BaseException, **fields: Any) -> None:
        """An exception's type and where it was raised. Its text is left out, as it may quote a payload."""
        stack = [
            f"{at.filename}:{at.lineno} in {at.name}" for at in traceback.extract_tb(error.__traceback__)
        ]
        self._logger.error(event, error=type(error).__name__, stack=stack[-12:], **fields)
