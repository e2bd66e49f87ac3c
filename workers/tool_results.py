"""What a tool returns or raises. Plug-ins import these from `workers.tools`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tasks.steps import StepData


class ErrorClass(StrEnum):
    """Where the fault lies, and so whether another try could help."""

    INPUT = "input"
    TOOL = "tool"
    ENVIRONMENT = "environment"
    PERMISSION = "permission"

    @classmethod
    def of(cls, code: str) -> "ErrorClass":
        return cls(code) if code in list(cls) else cls.ENVIRONMENT


class ToolError(Exception):
    def __init__(self, error_class: ErrorClass, message: str) -> None:
        super().__init__(message)
        self.error_class = error_class


@dataclass(frozen=True)
class Result:
    """`text` is for the model, and `data` for programs."""

    text: str
    error: ErrorClass | None = None
    data: dict[str, Any] = field(default_factory=dict)
    steps: list[StepData] = field(default_factory=list)
    # Runs in the transaction that stores this result, and returns True if the Task is no longer running.
    then: Callable[[], bool | None] | None = None
    # PNG, JPEG, GIF or WebP files for the model to see. The gate scales and stores them.
    images: list[bytes] = field(default_factory=list)
    # If set, the reply's later calls do not run, and this is their result.
    skips_rest: str = ""
