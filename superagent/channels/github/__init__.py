"""GitHub, on github.com or an Enterprise Server."""

from superagent.channels.github.channel import GitHub
