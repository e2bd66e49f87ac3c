import shutil
from contextlib import ExitStack

import pytest

from tests.externals import ATTRIBUTES, head, link, pointer, store
from tests.stack import git, make_repo
from tests.stand_ins.serving import Reply, serve
from workers.git import externals
from workers.git.mirrors import Mirror

DATA = b"\0data"


def gather(source, commit="", header=lambda url: ""):
    """Only the source's HEAD is trusted."""
    mirror = Mirror(str(source), header)
    return externals.gather(mirror, mirror.resolve(commit), lambda: [mirror.resolve("")])


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {**ATTRIBUTES, "a.bin": pointer(DATA), "not-lfs.txt": pointer(b"other")})


@pytest.fixture
def lib(tmp_path):
    return make_repo(tmp_path / "lib", {"lib": "lib"})


@pytest.fixture
def secret(tmp_path):
    return make_repo(tmp_path / "secret", {"secret": "secret"})


def test_a_checkouts_own_copy_serves_with_commits_that_were_never_pushed(repo, lib):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "--name", "other/name", str(lib), "sub")
    git(repo / "sub", "commit", "--allow-empty", "-m", "Mine")
    git(repo, "commit", "-am", "Add it")
    shutil.rmtree(lib)
    found = gather(repo)
    assert found.submodules == ["sub"] and head(repo / "sub") in found.objects and not found.missing_submodules


@pytest.mark.parametrize("how", ["url", "relative", "name", "in place", "nested"])
def test_an_untrusted_commit_reaches_no_other_repository(repo, lib, secret, how):
    link(repo, "sub", "../lib", head(lib))
    git(repo, "switch", "-c", "theirs")
    if how == "nested":
        git(lib, "switch", "-c", "theirs")
        link(repo, "sub", "../lib", link(lib, "loot", secret, head(secret)))
    elif how == "in place":
        git(repo, "clone", str(secret), "loot")
        link(repo, "loot", "../lib", head(secret))
    else:
        name = "../../../secret/.git" if how == "name" else ""
        (repo / ".git/modules").mkdir()
        link(repo, "loot", secret if how == "url" else "../secret", head(secret), name)
    git(repo, "switch", "-f", "main")
    found = gather(repo, "theirs")
    assert head(secret) not in found.objects and head(lib) in found.objects
    assert [path.rpartition("/")[2] for path in found.missing_submodules] == ["loot"]


@pytest.mark.parametrize("url", ["--upload-pack=touch x", "ext::sh -c id", "/nowhere", ""])
def test_a_submodule_that_cannot_be_fetched_is_only_missing(repo, lib, url):
    link(repo, "sub", url, head(lib))
    assert list(gather(repo).missing_submodules) == ["sub"]


def test_a_remote_repository_may_not_name_a_local_path(repo, secret):
    link(repo, "loot", secret, head(secret))
    assert "local path" in gather(f"file://{repo}").missing_submodules["loot"]


@pytest.mark.parametrize(
    ("parent", "expected"),
    [
        ("https://forge.example/acme/shop.git", "https://forge.example/acme/lib.git"),
        ("git@forge.example:acme/shop.git", "git@forge.example:acme/lib.git"),
        ("https://forge.example/", "https://forge.example/lib.git"),
        ("/code/shop", "/code/lib.git"),
    ],
)
def test_a_relative_url_stays_on_its_parents_host(parent, expected):
    assert externals._absolute("../lib.git", parent) == expected


def test_lfs_content_must_match_its_pointer_and_is_then_kept(repo):
    assert "git lfs fetch" in gather(repo).missing_files["a.bin"]
    store(repo, DATA).write_bytes(b"rotten")
    assert gather(repo).missing_files == {"a.bin": "the stored content does not match its pointer"}
    file = store(repo, DATA)
    assert not gather(repo).missing_files
    file.unlink()
    assert not gather(repo).missing_files


def test_a_token_goes_only_to_its_forge_and_an_untrusted_lfsconfig_is_not_followed(repo):
    heard = {"forge": [], "elsewhere": []}

    def answer(name, request):
        heard[name].append((request.path, request.headers.get("Authorization")))
        if request.method == "GET":
            return Reply(200, DATA)
        action = {"download": {"href": f"{urls['elsewhere']}/content"}}
        return Reply(200, {"objects": [each | {"actions": action} for each in request.json["objects"]]})

    with ExitStack() as stack:
        servers = {name: serve(lambda request, name=name: answer(name, request)) for name in heard}
        for server in servers.values():
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
        urls = {name: f"http://127.0.0.1:{server.server_port}" for name, server in servers.items()}
        git(repo, "remote", "add", "origin", f"{urls['forge']}/acme/shop")
        git(repo, "switch", "-c", "theirs")
        git(repo, "config", "-f", ".lfsconfig", "lfs.url", f"{urls['forge']}/acme/secret.git/info/lfs")
        git(repo, "add", ".lfsconfig")
        git(repo, "commit", "-m", "Look elsewhere")
        git(repo, "switch", "main")
        assert not gather(repo, "theirs", lambda url: "token" * url.startswith(f"{urls['forge']}/")).missing_files
    assert heard == {"forge": [("/acme/shop.git/info/lfs/objects/batch", "token")], "elsewhere": [("/content", None)]}
