"""Additions to the generated OpenAPI schema."""

from typing import Any

from drf_spectacular import openapi

from superagent.api.outputs import RefusalSerializer


class AutoSchema(openapi.AutoSchema):
    """Adds the 4XX error response to every route."""

    def _get_response_bodies(self, direction: Any = "response") -> dict[str, Any]:
        refusal = self._get_response_for_code(RefusalSerializer, "4XX", direction=direction)
        return {**super()._get_response_bodies(direction), "4XX": {**refusal, "description": "Refused, and why."}}
