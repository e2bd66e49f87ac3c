from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from superagent.channels.forge import ForgeSettings
from tasks.configuration.values import as_text


class GitHubSettings(ForgeSettings):
    api_url: str = Field("https://api.github.com", pattern=r"^https?://\S+$")
    app_id: Annotated[str, BeforeValidator(as_text)] = ""
    private_key: str = ""

    @model_validator(mode="after")
    def _has_one_identity(self) -> Self:
        if bool(self.app_id) != bool(self.private_key) or bool(self.token) == bool(self.app_id):
            raise ValueError("give either token, or both app_id and private_key")
        return self

    @property
    def web_url(self) -> str:
        """An Enterprise Server has its API under a path, and GitHub's own cloud on a host of its own."""
        url = urlsplit(self.api_url.rstrip("/"))
        if url.path:
            return url.geturl().removesuffix("/api/v3")
        return f"{url.scheme}://{url.netloc.removeprefix('api.')}"
