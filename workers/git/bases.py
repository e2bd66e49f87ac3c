"""Look up a Task's base: at once in a repository on this host, and later as the target of its pull request."""

import re
from pathlib import Path

from tasks.errors import Invalid
from workers.git.commands import Git, GitFailed
from workers.git.mirrors import Mirror

_REFS = ("refs/heads/", "refs/tags/", "refs/remotes/", "refs/remotes/origin/")
_MOST_BRANCHES = 50


def find_local(repo: str, base: str) -> str:
    """Return the commit that a valid base names, in the same order as `Mirror.resolve`."""
    names = [base] if base == "HEAD" or base.startswith(_REFS) else [folder + base for folder in _REFS]
    if re.fullmatch("[0-9a-fA-F]{4,40}", base):
        names.append(base)
    asked = "".join(f"{name}^{{commit}}\n" for name in names).encode()
    try:
        rows = Git(Path(repo)).git_text("cat-file", "--batch-check", stdin=asked).split("\n")
    except GitFailed as error:
        raise Invalid(f"{repo} cannot be read as a git repository ({error.__cause__}).") from None
    for row in rows:
        if found := re.fullmatch(r"([0-9a-f]+) commit \d+", row):
            return found[1]
    raise Invalid(f"The repository has no branch, tag or commit named {base!r}.")


def target_branch(mirror: Mirror, base: str) -> str:
    """Return the branch that a pull request from this base goes into, or "" for the default branch.

    A tag or commit that is not on the default branch goes into the branch that has the fewest commits after it.
    """
    if not base:
        return ""
    if mirror.has_branch(name := base.removeprefix("refs/heads/")):
        return name
    commit = mirror.resolve(base)
    if mirror.descends(mirror.resolve(""), commit):
        return ""
    listed = mirror.git_text("for-each-ref", "--format=%(refname)", "--contains", commit, "refs/heads/").split("\n")
    refs = [ref for ref in listed if ref and not ref.startswith("refs/heads/superagent")][:_MOST_BRANCHES]
    nearest = min(refs, key=lambda ref: int(mirror.git_text("rev-list", "--count", ref, f"^{commit}")), default="")
    return nearest.removeprefix("refs/heads/")
