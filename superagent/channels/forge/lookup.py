"""Find the forge channel that hosts a repository. Workers are given this module as their `Forges`."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from superagent.channels import registry
from superagent.channels.errors import ChannelError
from superagent.channels.forge.base import Forge
from tasks.configuration.document import channel_kinds
from tasks.models import Channel, Task
from workers.git.forges import Remote
from workers.git.repositories import is_local


def _forges() -> Iterator[tuple[Channel, Forge]]:
    for row in Channel.objects.filter(enabled=True, kind__in=channel_kinds()):
        if issubclass(registry.class_of(row.kind), Forge):
            forge = registry.connect(row)
            assert isinstance(forge, Forge)
            yield row, forge


def forge_of(remote: Remote) -> Forge:
    forge = registry.named(remote.channel)
    assert isinstance(forge, Forge)
    return forge


def _host(url: str) -> str | None:
    return urlsplit(url if "://" in url else f"ssh://{url.replace(':', '/', 1)}").hostname


def remote_of(task: Task) -> Remote | None:
    if not task.repo:
        return None
    for row, forge in sorted(_forges(), key=lambda found: found[0].project_id != task.project_id):
        repo = forge.repo_at(task.repo)
        if row.project_id == task.project_id and not repo and is_local(task.repo) and len(forge.settings.repos) == 1:
            repo = forge.settings.repos[0]
        if repo and (row.project_id == task.project_id or _host(task.repo) == _host(forge.git_url(repo))):
            return Remote(forge.name, repo, forge.workflows)
    return None


def is_public(remote: Remote) -> bool:
    try:
        forge = forge_of(remote)
        return forge.is_public(remote.repo)
    except ChannelError:
        return True


def git_header(url: str) -> str:
    """Return git's Authorization header for a URL. A token goes only to its own forge's address."""
    forges = [forge for _, forge in _forges()]
    return next(filter(None, (forge.header_for(url) for forge in forges)), "")
