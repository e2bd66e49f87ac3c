"""Exports `tasks.tracing`'s Spans to an OpenTelemetry collector. It is imported only if a collector is set."""

import hmac
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from tasks import tracing

_root_context: ContextVar[trace.SpanContext | None] = ContextVar("beginning", default=None)


class _Ids(RandomIdGenerator):
    """Gives a root span the ids that other processes derive for it from the trace's name."""

    def generate_trace_id(self) -> int:
        return root.trace_id if (root := _root_context.get()) else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return root.span_id if (root := _root_context.get()) else super().generate_span_id()


def send(secret_key: str) -> None:
    """Start exporting. Ids are derived with `secret_key`, so that two installs' equal Event ids do not collide."""
    resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "superagent"})
    provider = TracerProvider(resource=resource, id_generator=_Ids())
    if authorities := os.environ.get("SSL_CERT_FILE"):
        os.environ.setdefault("OTEL_EXPORTER_OTLP_CERTIFICATE", authorities)  # The exporter ignores SSL_CERT_FILE.
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = provider.get_tracer("superagent")

    def root_of(name: str) -> trace.SpanContext:
        digest = hmac.digest(secret_key.encode(), f"trace:{name}".encode(), "sha256")
        trace_id, span_id = int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
        # Each process repeats the root's sampling decision, so a trace is kept or dropped as a whole.
        kept = provider.sampler.should_sample(Context(), trace_id, name).decision.is_sampled()
        return trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=trace.TraceFlags(kept))

    def start(ours: tracing.Span) -> trace.Span:
        root = root_of(ours.trace()) if ours.trace else None
        parent = root and (Context() if ours.is_root else trace.set_span_in_context(trace.NonRecordingSpan(root)))
        kind = trace.SpanKind[ours.kind]
        token = _root_context.set(root if ours.is_root else None)
        try:
            return tracer.start_span(ours.name, parent, kind, links=[trace.Link(root_of(name)) for name in ours.links])
        finally:
            _root_context.reset(token)

    @contextmanager
    def export(ours: tracing.Span) -> Iterator[None]:
        # An exception's text may quote a prompt, so only its class is sent.
        with trace.use_span(start(ours), end_on_exit=True, record_exception=False, set_status_on_exception=False) as to:
            try:
                yield
            except Exception as error:
                ours.error = "" if isinstance(error, ours.expected) else type(error).__name__
                raise
            finally:
                to.set_attributes({f"superagent.{name}": value for name, value in tracing.ids().items()})
                to.set_attributes({name: value for name, value in ours.attributes.items() if value is not None})
                if ours.error:
                    to.set_attribute("error.type", str(ours.error))
                    to.set_status(trace.StatusCode.ERROR)

    tracing.export, tracing.flush = export, provider.force_flush
