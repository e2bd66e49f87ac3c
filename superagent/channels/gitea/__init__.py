"""Gitea, and Forgejo, which has the same API."""

from superagent.channels.gitea.channel import Gitea
