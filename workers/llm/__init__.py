"""The one client for every OpenAI-compatible model server."""

from workers.llm.client import check, complete
from workers.llm.configuration import Model, configured, is_configured
from workers.llm.errors import ContextOverflow, ModelBusy, ModelError, ModelRefused, ModelUnreachable
from workers.llm.history import assistant_message, tool_message
from workers.llm.replies import Call, Reply
from workers.llm.usage import Price, Usage

__all__ = [
    "Call",
    "ContextOverflow",
    "Model",
    "ModelBusy",
    "ModelError",
    "ModelRefused",
    "ModelUnreachable",
    "Price",
    "Reply",
    "Usage",
    "assistant_message",
    "check",
    "complete",
    "configured",
    "is_configured",
    "tool_message",
]
