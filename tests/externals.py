"""Give a test's repository submodules and LFS files, as git and git-lfs would store them."""

import hashlib

from tests.stack import git

ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def pointer(content: bytes) -> str:
    oid = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"


def store(repo, content: bytes):
    oid = hashlib.sha256(content).hexdigest()
    file = repo / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return file


def link(repo, path, url, commit, name="") -> str:
    """Commit a submodule that is not checked out, and return that commit."""
    for key, value in (("path", path), ("url", str(url))):
        git(repo, "config", "-f", ".gitmodules", f"submodule.{name or path}.{key}", value)
    git(repo, "add", ".gitmodules")
    git(repo, "update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
    git(repo, "commit", "-m", f"Add {path}")
    return head(repo)


def head(repo) -> str:
    return git(repo, "rev-parse", "HEAD")
