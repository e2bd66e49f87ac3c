"""The shape of a configuration document, read as people type it. A new section is a Spec and a line in Document."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Self, get_args
from urllib.parse import urlsplit

from django.db import models
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tasks import limits
from tasks.errors import Invalid
from tasks.models import Isolation, Permission, Project, Role
from tasks.references import GIT_URL
from tasks.spelling import suggest

VARIABLE_NAME = r"\A[A-Za-z_][A-Za-z0-9_]*\Z"


def _one_of(names: Collection[str], what: str, typed: object) -> str:
    """The name that was meant, whatever its case, and with hyphens or spaces for its underscores."""

    def plain(name: str) -> str:
        return re.sub(r"[-\s]", "_", name.strip().lower())

    for name in names:
        if plain(name) == plain(str(typed)):
            return name
    raise ValueError(f"there is no {what} {str(typed)[:64]!r}; {suggest(str(typed), names)}")


def _keyed_by(names: Collection[str], what: str, mapping: dict[str, Any]) -> dict[str, Any]:
    keyed: dict[str, Any] = {}
    for typed, value in mapping.items():
        name = _one_of(names, what, typed)
        if name in keyed:
            raise ValueError(f"the {what} {name!r} is given twice")
        keyed[name] = value
    return keyed


def _choice(choices: type[models.TextChoices]) -> BeforeValidator:
    return BeforeValidator(lambda typed: _one_of(choices.values, "choice", typed))


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:64]!r} will not do; {rule}")
        return text

    return AfterValidator(check)


def _as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _listed(value: object) -> object:
    if value == "":
        return []
    return value if isinstance(value, list) else [value]


def _not_blank(command: str) -> str:
    if not command.strip():
        raise ValueError("the command is empty")
    return command


def _repository(repo: str) -> str:
    if repo and not repo.startswith("/") and not GIT_URL.fullmatch(repo):
        raise ValueError("this must be a git URL or an absolute path")
    if urlsplit(repo).password:
        raise ValueError("the URL holds a password, which each Task would show; leave it out")
    return repo


Text = Annotated[str, Field(max_length=limits.GOAL_CHARACTERS), BeforeValidator(_as_text)]
Script = Annotated[str, Field(max_length=limits.COMMAND_CHARACTERS), BeforeValidator(_as_text)]
Command = Annotated[Script, AfterValidator(_not_blank)]
Name = Annotated[
    Text,
    AfterValidator(lambda name: unicodedata.normalize("NFC", name)),
    _matching(r"[-\w]{1,64}", "a name is up to 64 letters, digits, hyphens and underscores"),
]
Variable = Annotated[str, _matching(VARIABLE_NAME, "a variable's name is letters, digits and underscores")]
Value = Annotated[Text, BeforeValidator(lambda value: "" if value is None else value)]
Capability = Annotated[
    Text, AfterValidator(str.lower), _matching(r"[-a-z0-9_]{1,50}", "use up to 50 of a-z, 0-9, hyphen and underscore")
]


class Settings(BaseModel):
    """A mapping whose keys may be in any case. A key with no value stands for its default."""

    key_word: ClassVar[str] = "setting"

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        keyed = _keyed_by(cls.model_fields, cls.key_word, typed)
        for key, field in cls.model_fields.items():
            if key in keyed and keyed[key] is None and not field.is_required():
                keyed[key] = field.get_default(call_default_factory=True)
        return keyed


class Service(Settings):
    command: Command
    ready: Script = ""


class Spec(Settings):
    """One named row. Only the settings that were given are applied."""

    table: ClassVar[Any]
    # `${NAME}` may have put a secret in these, and nothing can be taken out of the audit log again.
    private: ClassVar[frozenset[str]] = frozenset()

    name: Name

    def given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=self.model_fields_set - {"name"})


def _default(table: type[models.Model], field: str) -> Any:
    return table._meta.get_field(field).get_default()  # type: ignore[union-attr]


class ProjectSpec(Spec):
    table = Project
    private = frozenset({"repo", "setup", "checks", "env", "services"})

    repo: Annotated[Text, AfterValidator(str.strip), AfterValidator(_repository)] = ""
    setup: Script = ""
    checks: Annotated[list[Command], Field(max_length=limits.CHECKS), BeforeValidator(_listed)] = []
    env: dict[Variable, Value] = {}
    services: Annotated[
        list[Annotated[Service, BeforeValidator(lambda s: {"command": s} if isinstance(s, str) else s)]],
        BeforeValidator(_listed),
    ] = []
    isolation: Annotated[str, _choice(Isolation)] = _default(Project, "isolation")
    memory_mb: int = Field(_default(Project, "memory_mb"), ge=64, le=2**24)
    processes: int = Field(_default(Project, "processes"), ge=8, le=2**22)


class RoleSpec(Spec):
    table = Role
    private = frozenset({"instructions"})

    purpose: Text = ""
    capability: Capability = _default(Role, "capability")
    instructions: Text = ""
    model: Annotated[str, Field(max_length=200), BeforeValidator(_as_text)] = ""
    tools: dict[str, Annotated[str, _choice(Permission)]] | None = None
    network: bool = False

    @field_validator("tools", mode="before")
    @classmethod
    def _name_real_tools(cls, tools: Any, info: ValidationInfo) -> Any:
        assert info.context is not None
        return _keyed_by(info.context["tools"], "tool", tools) if isinstance(tools, dict) else tools


def _each_once(specs: list[Spec]) -> list[Spec]:
    seen = set()
    for spec in specs:
        if spec.name.casefold() in seen:
            raise ValueError(f"the name {spec.name!r} is given twice")
        seen.add(spec.name.casefold())
    return specs


class Document(Settings):
    key_word = "section"

    projects: Annotated[list[ProjectSpec], AfterValidator(_each_once)] = []
    roles: Annotated[list[RoleSpec], AfterValidator(_each_once)] = []

    @classmethod
    def read(cls, typed: object, tools: Collection[str]) -> Self:
        try:
            return cls.model_validate(typed, context={"tools": tools})
        except ValidationError as error:
            raise Invalid(_explain(error.errors()[0], typed)) from None

    @classmethod
    def sections(cls) -> dict[str, type[Spec]]:
        return {name: get_args(field.annotation)[0] for name, field in cls.model_fields.items()}

    def specs(self) -> list[Spec]:
        return [spec for section in self.sections() for spec in getattr(self, section)]


_EXPECTED = {
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping of names to values",
    "model_type": "a mapping of names to values",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
}


def _explain(flaw: Any, typed: Any) -> str:
    if flaw["type"] == "value_error":
        problem = str(flaw["ctx"]["error"])
    elif flaw["type"] == "missing":
        problem = "this is required"
    elif expected := _EXPECTED.get(flaw["type"]):
        problem = f"this must be {expected}, not {_describe(flaw['input'])}"
        if flaw["type"] == "string_type" and isinstance(flaw["input"], dict):
            problem += "; put quotes around text that holds ': '"
    else:
        problem = flaw["msg"][0].lower() + flaw["msg"][1:]
    return f"{_place(flaw['loc'], typed)}: {problem}{'' if problem.endswith(('.', '?')) else '.'}"


def _describe(value: object) -> str:
    kinds = {dict: "a mapping", list: "a list", type(None): "empty"}
    return kinds.get(type(value)) or repr(value)[:64]


def _place(path: tuple[str | int, ...], typed: Any) -> str:
    """Say where in the document, calling an entry by its name where it has one."""
    words = []
    for key in path:
        if isinstance(key, int):
            typed = typed[key] if isinstance(typed, list) else typed
            name = _under("name", typed)
            words.append(name[:64] if name and isinstance(name, str) else f"entry {key + 1}")
        elif key != "[key]":
            typed = _under(key, typed)
            words.append(key[:64])
    return f"In {' > '.join(words)}" if words else "At the top of the configuration"


def _under(key: str, typed: object) -> object:
    return {name.strip().lower(): value for name, value in typed.items()}.get(key) if isinstance(typed, dict) else None
