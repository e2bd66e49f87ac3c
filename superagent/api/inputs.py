"""What callers may send. The limits on text are those of `tasks.limits`, which the actions enforce."""

from pathlib import PurePosixPath
from typing import Any

from django.core.validators import RegexValidator
from rest_framework import serializers

from tasks import limits
from tasks.configuration import VARIABLE_NAME
from tasks.spelling import suggest


class Input(serializers.Serializer):
    """Refuses a field that it does not know, since a misspelt `checks` would leave a Task unproved."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, dict):
            raise serializers.ValidationError({"non_field_errors": ["A JSON object is expected."]})
        for name in data:
            if name not in self.fields:
                raise serializers.ValidationError(
                    {name[:64]: [f"There is no such field; {suggest(name, self.fields)}"]}
                )
        # Many clients write null for an option that they leave out.
        return super().to_internal_value({name: value for name, value in data.items() if value is not None})


def _text(**options: Any) -> serializers.CharField:
    return serializers.CharField(trim_whitespace=False, allow_blank=True, **options)


def _absolute(path: str) -> None:
    if not path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise serializers.ValidationError("This must be an absolute path with no `..`.")


def _inside_the_repository(path: str) -> None:
    if path.startswith("/") or ".." in PurePosixPath(path).parts:
        raise serializers.ValidationError("This must be a path inside the repository, relative to it.")


def _folders(validator: Any, help_text: str) -> serializers.ListField:
    folder = _text(max_length=4096, validators=[validator])
    folder.allow_blank = False
    return serializers.ListField(child=folder, max_length=1000, required=False, help_text=help_text)


class ToolchainSerializer(Input):
    path = _folders(_absolute, "The folders of PATH.")
    lend = _folders(_absolute, "Folders that the sandbox gets to read, each at its own path.")
    env = serializers.DictField(child=_text(), required=False)
    imports = _folders(_inside_the_repository, "Where Python imports the project from, for a Task with no sandbox.")

    def validate_env(self, variables: dict[str, str]) -> dict[str, str]:
        for name in variables:
            RegexValidator(VARIABLE_NAME, f"{name[:64]!r} cannot be the name of a variable.")(name)
        return variables


class NewTaskSerializer(Input):
    goal = _text(help_text=f"At most {limits.GOAL_CHARACTERS:,} characters.")
    project = serializers.CharField(required=False)
    role = serializers.CharField(required=False)
    repo = _text(required=False, max_length=4096, help_text="A git URL or an absolute path. Admins only.")
    setup = _text(required=False, help_text="Prepares the workspace, with the network. Admins only.")
    checks = serializers.ListField(child=_text(), required=False, help_text="Commands that must pass.")
    toolchain = ToolchainSerializer(required=False, help_text="Admins only.")
    no_sandbox = serializers.BooleanField(required=False, help_text="Admins only.")
    priority = serializers.IntegerField(required=False, min_value=-limits.PRIORITY, max_value=limits.PRIORITY)
    deadline = serializers.DateTimeField(required=False)
    max_steps = serializers.IntegerField(required=False, min_value=1, max_value=10**6)
    max_tokens = serializers.IntegerField(required=False, min_value=1, max_value=10**12)
    subscribe = serializers.ListField(child=_text(), required=False, help_text="Subjects whose events it gets.")
    idempotency_key = _text(required=False, max_length=200)


class NewMessageSerializer(Input):
    text = _text(help_text=f"At most {limits.MESSAGE_CHARACTERS:,} characters.")
