"""Additions to the generated OpenAPI schema."""

from functools import reduce
from operator import or_
from typing import Any

from drf_spectacular import openapi
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from superagent.api.outputs import RefusalSerializer
from tasks import steps


class AutoSchema(openapi.AutoSchema):
    """Adds the 4XX error response to every route."""

    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        refusal = self._get_response_for_code(RefusalSerializer, "4XX", direction=direction)
        return {**super()._get_response_bodies(direction), "4XX": {**refusal, "description": "Refused, and why."}}


class _OpenApi30(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return {**self.generate_inner(schema["schema"]), "nullable": True}


def describe_steps(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """Describe a Step's `data` by the classes in `tasks.steps`."""
    kinds: TypeAdapter[Any] = TypeAdapter(reduce(or_, steps.KINDS.values()))
    references = "#/components/schemas/steps.{model}"
    data = kinds.json_schema(mode="serialization", ref_template=references, schema_generator=_OpenApi30)
    classes, schemas = data.pop("$defs"), result["components"]["schemas"]
    del classes["ReplyStep"]["properties"]["turn"]  # People are not shown it.
    schemas |= {f"steps.{name}": schema for name, schema in classes.items()}
    schemas["Step"]["properties"]["data"] = {**data, "description": "The Step's `kind` says which of these it is."}
    return result
