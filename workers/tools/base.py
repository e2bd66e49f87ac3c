"""What a tool is: a typed function whose schema comes from its signature, with a risk class."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import pydantic

from tasks.actions.steps import Entry
from tasks.models import Permission, Role
from workers.llm.schemas import function_schema
from workers.worker import Worker


class Risk(StrEnum):
    READ = "read"
    WRITE = "write"
    OUTWARD = "outward"
    IRREVERSIBLE = "irreversible"


def permission(role: Role, name: str, risk: Risk) -> Permission:
    if role.tools is not None:
        return Permission(role.tools.get(name, Permission.DENY))
    return Permission.APPROVE if risk == Risk.IRREVERSIBLE else Permission.ALLOW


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
    steps: list[Entry] = field(default_factory=list)
    # Runs in the transaction that stores this result, and returns True if the Task is no longer running.
    then: Callable[[], bool | None] | None = None


@dataclass(frozen=True)
class Context:
    worker: Worker
    call_id: str


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Result]
    risk: Risk
    ends_turn: bool
    needs: Callable[[Worker], bool]

    @property
    def name(self) -> str:
        return self.function.__name__

    def permission(self, role: Role) -> Permission:
        return permission(role, self.name, self.risk)

    @cached_property
    def _arguments(self) -> type[pydantic.BaseModel]:
        _, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return pydantic.create_model(self.name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)

    @cached_property
    def schema(self) -> dict[str, Any]:
        return function_schema(self.name, self.function.__doc__ or "", self._arguments)

    def read(self, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            # Some models fill every optional argument with null.
            valid = self._arguments.model_validate({k: v for k, v in arguments.items() if v is not None})
        except pydantic.ValidationError as error:
            faults = "; ".join(f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" for each in error.errors()[:5])
            takes = ", ".join(self._arguments.model_fields) or "nothing"
            raise ToolError(ErrorClass.INPUT, f"{faults}. {self.name} takes: {takes}.") from None
        return dict(valid)


def tool(
    risk: Risk, *, ends_turn: bool = False, needs: Callable[[Worker], bool] = lambda worker: True
) -> Callable[[Callable[..., Result]], Tool]:
    """Make a tool of a function whose first parameter is the Context.

    After one that ends the turn, no call runs. It is offered only to a Worker for which `needs` is true.
    """
    return lambda function: Tool(function, risk, ends_turn, needs)
