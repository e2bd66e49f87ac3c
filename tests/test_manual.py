import re
import textwrap

import pytest

from scripts import reference
from superagent import yaml_files
from tasks.configuration.document import Document, channel_kinds
from tests.channels import apply
from tests.stack import ROOT, git

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_and_anchor_exists():
    broken = [
        f"{page.relative_to(ROOT)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {file for file, _ in links(ROOT / "README.md")} == set()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="it needs a git checkout")
def test_every_page_that_another_file_names_exists():
    named = set(git(ROOT, "grep", "-IohE", r"\bdocs/[a-z/-]+\.md").split())
    # Error messages and the console build these paths.
    named |= {f"docs/channels/{kind}.md" for kind in channel_kinds() if kind in reference.settings_models()}
    assert {path for path in named if not (ROOT / path).exists()} == set()


def test_the_generated_tables_are_up_to_date():
    texts = {page.name: page.read_text() for page in PAGES if reference.BLOCK.search(page.read_text())}
    stale = [name for name, text in texts.items() if reference.render(text) != text or reference.MISSING in text]
    assert stale == [], "Run `.venv/bin/python scripts/reference.py`."
    tables = {found[2] for text in texts.values() for found in reference.BLOCK.finditer(text)}
    assert tables == {"commands", "routes", "tools", *reference.settings_models()}


def test_every_example_of_configuration_applies(db):
    apply(projects=[{"name": "default"}, {"name": "shop"}, {"name": "docs"}])
    for page in PAGES:
        for block in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL):
            # `superagent apply` fills in the variables and the home folder.
            text = re.sub(r"\$\{\w+\}", "a-secret", textwrap.dedent(block)).replace("~/", "/")
            example = yaml_files.read(text.encode(), page.name)
            if example.keys() <= Document.sections().keys() and page.name != "add-a-channel.md":
                apply(**example)
