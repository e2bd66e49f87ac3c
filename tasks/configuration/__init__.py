"""The shape of a configuration document, read as people type it. A new section is a Spec and a line in Document."""

from tasks.configuration.document import Document
from tasks.configuration.specs import Spec
from tasks.configuration.values import VARIABLE_NAME

__all__ = ["VARIABLE_NAME", "Document", "Spec"]
