import pytest

from tasks.errors import Invalid
from tests.stack import git, make_repo
from workers.git.sources import Source, locate


def test_a_folder_inside_a_checkout_stands_for_the_checkout_at_its_head(tmp_path):
    repo = make_repo(tmp_path / "my repo", {"src/a.py": ""})
    assert locate(f"{repo}/src") == Source(str(repo), git(repo, "rev-parse", "HEAD"))


@pytest.mark.parametrize("url", ["https://forge.example/acme/shop.git", "git@forge.example:acme/shop.git"])
def test_a_url_is_taken_as_it_is(url):
    assert locate(url) == Source(url, "")


@pytest.mark.parametrize(
    ("repo", "words"),
    [
        ("{}/missing", "does not exist"),
        ("{}", "cannot be read as a git repository"),
        ("{}/new", "no commits yet"),
        ("{}/a\0b", "neither a git URL nor an absolute path"),
        ("--upload-pack=id", "neither a git URL nor an absolute path"),
        ("ext::sh -c id", "neither a git URL nor an absolute path"),
        ("https://ana:hunter2@forge.example/shop.git", "contains a password"),
    ],
)
def test_what_cannot_be_worked_on_is_refused_with_its_cause(tmp_path, repo, words):
    git(tmp_path, "init", "new")
    with pytest.raises(Invalid, match=words):
        locate(repo.format(tmp_path))
