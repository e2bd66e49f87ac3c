"""A GitHub Enterprise Server on loopback: the REST calls that we make, real git remotes, signed hooks, and people."""

from tests.stand_ins.github.server import GitHubStandIn

__all__ = ["GitHubStandIn"]
