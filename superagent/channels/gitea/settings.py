"""Gitea's settings, and how `superagent init` recognises a Gitea or Forgejo remote."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from superagent.channels.forge.base import Detection, ForgeSettings
from tasks.configuration.values import listed

# A server that hides all from strangers refuses even this, and points at its API's description.
_VERSION = re.compile(r'\s*\{\s*"version"\s*:|\s*\{.*(/api/swagger|Only signed in user)')

DETECTION = Detection(
    aliases=("forgejo",),
    hosts=r"codeberg\.org|(gitea|forgejo)\..+",
    api_url=lambda site: f"{site}/api/v1",
    probe="version",
    matches=lambda response: bool(_VERSION.match(response.text[:500])),
    token_variables=lambda api_url: ("GITEA_TOKEN", "FORGEJO_TOKEN"),
)


class GiteaSettings(ForgeSettings):
    # The name after the @ that calls the agent. It is the token's own account unless given.
    mention: str = Field("", pattern=r"^@?[\w.-]*$")
    # Gitea does not say which accounts are bots, and only a bot's rounds of review are bounded.
    bots: Annotated[list[str], BeforeValidator(listed)] = []


