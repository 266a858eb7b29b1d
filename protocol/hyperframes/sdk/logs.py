"""Structured logs on stderr: JSON lines, or colour in a terminal. They hold ids and codes, never values."""

import sys
import traceback
from functools import cached_property
from typing import Any


class Log:
    """Loads structlog on first use, which keeps it out of every process's start-up."""

    def __init__(self, service: str) -> None:
        self._service = service

    @cached_property
    def _logger(self) -> Any:
        import structlog

        terminal = sys.stderr.isatty()
        renderer = structlog.dev.ConsoleRenderer() if terminal else structlog.processors.JSONRenderer()
        stamp = structlog.processors.TimeStamper(fmt="iso")
        processors: list[Any] = [structlog.processors.add_log_level, stamp, renderer]
        return structlog.wrap_logger(structlog.PrintLogger(sys.stderr), processors, service=self._service)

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
