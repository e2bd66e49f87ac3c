from tests.stack import git, make_repo


def test_a_clone_that_was_deepened_gives_later_workspaces_its_older_tags(make_driver, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a": "old"})
    git(repo, "tag", "v1")
    (repo / "a").write_text("new")
    git(repo, "commit", "-am", "Go on")
    git(tmp_path, "clone", "--depth=1", f"file://{repo}", "clone")
    driver = make_driver().open(tmp_path / "clone")
    assert driver.output("git log --format=%s") == "Go on"
    git(tmp_path / "clone", "fetch", "--unshallow", "--tags")
    driver.base = ""
    assert driver.open(tmp_path / "clone").output("git show v1:a") == "old"
