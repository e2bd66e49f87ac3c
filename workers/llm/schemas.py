"""Generate a tool's JSON Schema from its typed arguments."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from workers.llm.messages import ToolSchema


class _Plain(GenerateJsonSchema):
    """Leaves out titles, null types and empty defaults, which tell a model nothing and cost tokens in every request."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().default_schema(schema).items() if value or key != "default"}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        return {key: value for key, value in super().model_schema(schema).items() if key != "title"}


def function_schema(name: str, description: str, arguments: type[BaseModel]) -> ToolSchema:
    parameters = arguments.model_json_schema(schema_generator=_Plain)
    definitions = parameters.pop("$defs", {})

    def inline(part: Any) -> Any:
        """Replace each `$ref` by its target, as not every provider follows references."""
        if isinstance(part, dict) and "$ref" in part:
            return inline({k: v for k, v in definitions[part["$ref"].rpartition("/")[2]].items() if k != "title"})
        if isinstance(part, dict):
            return {key: inline(value) for key, value in part.items()}
        return list(map(inline, part)) if isinstance(part, list) else part

    return ToolSchema(name, " ".join(description.split()), inline(parameters))
