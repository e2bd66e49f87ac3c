"""How `superagent init` knows a remote on Gitea or Forgejo."""

import re

from superagent.channels.forge.detection import Signs

# A server that hides all from strangers refuses even this, and points at its API's description.
_VERSION = re.compile(r'\s*\{\s*"version"\s*:|\s*\{.*(/api/swagger|Only signed in user)')

SIGNS = Signs(
    aliases=("forgejo",),
    hosts=r"codeberg\.org|(gitea|forgejo)\..+",
    api_url=lambda site: f"{site}/api/v1",
    probe="version",
    answers=lambda response: bool(_VERSION.match(response.text[:500])),
    token_variables=lambda api_url: ("GITEA_TOKEN", "FORGEJO_TOKEN"),
)
