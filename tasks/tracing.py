"""Track what this thread is working on, for the ids in log lines and for traces.

A Span contains only ids, counts and names from the configuration, never text that a person or a model wrote. A trace is
named after a stored id, so the processes that share it need to pass nothing to each other.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:  # The log's formatter needs this module before Django has loaded any model.
    from tasks.models import Effect, Event, Task

A = TypeVar("A")
R = TypeVar("R")
Attributes = dict[str, str | int | None]


@dataclass
class Span:
    name: str
    attributes: Attributes = field(default_factory=dict)
    # Returns its trace's name, if not that of the enclosing Span. Only an exporter calls it, as it may cost a query.
    trace: Callable[[], str] | None = None
    is_root: bool = False  # It is the first Span of its trace.
    links: Sequence[str] = ()
    kind: Literal["INTERNAL", "CLIENT"] = "INTERNAL"  # OpenTelemetry's SpanKind.
    error: str = ""
    # Exceptions that do not count as a failure.
    expected: tuple[type[Exception], ...] = ()

    def used(self, prompt_tokens: int, completion_tokens: int, cached_tokens: int, cache_write_tokens: int) -> None:
        self.attributes |= {
            "gen_ai.usage.input_tokens": prompt_tokens,
            "gen_ai.usage.output_tokens": completion_tokens,
            "gen_ai.usage.cache_read.input_tokens": cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": cache_write_tokens,
        }


export: Callable[[Span], AbstractContextManager[object]] = nullcontext
# Sends buffered Spans, for a process that is about to exit with no clean-up.
flush: Callable[[], object] = lambda: None  # noqa: E731

_ids: ContextVar[dict[str, str | int] | None] = ContextVar("ids", default=None)


def ids(error: BaseException | None = None) -> dict[str, str | int]:
    """Return the ids of the current work, and of the work in which `error` was raised."""
    return (_ids.get() or {}) | getattr(error, "superagent_ids", {})


@contextmanager
def about(**known: str | int | None) -> Iterator[None]:
    """Add ids to each line that is logged inside the block."""
    token = _ids.set(ids() | {name: value for name, value in known.items() if value is not None})
    try:
        yield
    except Exception as error:
        vars(error)["superagent_ids"] = ids(error)
        raise
    finally:
        _ids.reset(token)


def carried(function: Callable[[A], R]) -> Callable[[A], R]:
    """Wrap a function so that it keeps the current ids and Span on any thread."""
    context = copy_context()
    return lambda argument: context.copy().run(function, argument)


@contextmanager
def receiving(event: "Event") -> Iterator[None]:
    attributes: Attributes = {"superagent.channel": event.source}
    span = Span(f"hear {event.source}", attributes, lambda: _of_event(event.id), is_root=event.verdict is None)
    with _within(span, event_id=event.id, thread_id=event.thread_id):
        yield
        span.attributes["superagent.verdict"] = event.verdict


def routing(batch: Sequence["Event"]) -> AbstractContextManager[Span]:
    """Trace one Router call. It is in the trace of the batch's first Event, and linked to those of the others."""
    first, *others = (_of_event(event.id) for event in batch)
    span = Span("route", {"superagent.events": len(batch)}, lambda: first, links=others)
    return _within(span, event_id=batch[0].id, thread_id=batch[0].thread_id)


def working(task: "Task") -> AbstractContextManager[Span]:
    """Trace the work on a Task during one lease."""
    attributes: Attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "superagent",
        "gen_ai.agent.name": task.role.name,
        "gen_ai.conversation.id": str(task.thread_id),
        "superagent.project": task.project.name,
        "superagent.fence": task.fence,
    }
    is_root = task.fence == 1 and not (task.origin_id or task.root_id)
    span = Span(f"invoke_agent {task.role.name}", attributes, lambda: _of_task(task), is_root=is_root)
    return _within(span, task_id=task.id, thread_id=task.thread_id)


def judging(task: "Task") -> AbstractContextManager[Span]:
    return _within(Span("judge", trace=lambda: _of_task(task)), task_id=task.id, thread_id=task.thread_id)


def asking(model: str) -> AbstractContextManager[Span]:
    # The conventions name the protocol's provider, and every model is called by OpenAI's.
    chat: Attributes = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai"}
    return _within(Span(f"chat {model}", chat | {"gen_ai.request.model": model}, kind="CLIENT"))


def using(tool: str, call_id: str, *waits: type[Exception]) -> AbstractContextManager[Span]:
    call: Attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call_id or None}
    return _within(Span(f"execute_tool {tool}", call | {"gen_ai.operation.name": "execute_tool"}, expected=waits))


def delivering(effect: "Effect") -> AbstractContextManager[Span]:
    def trace() -> str:
        if effect.task:
            return _of_task(effect.task)
        return _of_event(effect.payload["answers"]) if effect.payload.get("answers") else f"effect:{effect.id}"

    attributes: Attributes = {"superagent.channel": effect.channel, "superagent.try": effect.tries}
    is_root = effect.tries == 1 and not (effect.task_id or effect.payload.get("answers"))
    span = Span(f"deliver {effect.kind}", attributes, trace, is_root=is_root, kind="CLIENT")
    return _within(span, effect_id=effect.id, task_id=effect.task_id, thread_id=effect.thread_id)


@contextmanager
def _within(span: Span, **known: str | int | None) -> Iterator[Span]:
    with about(**known), export(span):
        yield span


def _of_event(event_id: int) -> str:
    return f"event:{event_id}"


def _of_task(task: "Task") -> str:
    first = task.root if task.root_id and task.root else task
    return _of_event(first.origin_id) if first.origin_id else f"task:{first.id}"
