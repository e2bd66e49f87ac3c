"""How `superagent init` knows a remote on GitHub."""

import re
from urllib.parse import urlsplit

from superagent.channels.forge.detection import Signs

_CLOUD = re.compile(r"(?:(?:www|ssh|api)\.)?(github\.com|[\w-]+\.ghe\.com)")


def _api_url(site: str) -> str:
    cloud = _CLOUD.fullmatch(urlsplit(site).hostname or "")
    return f"https://api.{cloud[1]}" if cloud else f"{site}/api/v3"


def _token_variables(api_url: str) -> tuple[str, ...]:
    """As GitHub's own `gh` has it, so that a token for the cloud is not sent to someone's server."""
    if _CLOUD.fullmatch(urlsplit(api_url).hostname or ""):
        return "GH_TOKEN", "GITHUB_TOKEN"
    return "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"


SIGNS = Signs(
    aliases=(),
    hosts=rf"{_CLOUD.pattern}|github\..+",
    api_url=_api_url,
    probe="meta",
    answers=lambda response: any(name.lower().startswith("x-github-") for name in response.headers),
    token_variables=_token_variables,
)
