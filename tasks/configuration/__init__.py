"""The schema and validation of the configuration document. To add a section, write a Spec and list it in Document."""

from tasks.configuration.document import Document
from tasks.configuration.specs import Spec
from tasks.configuration.values import VARIABLE_NAME
