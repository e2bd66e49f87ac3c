"""Real Chromium for a test module: `from tests.browser import chromium, page`."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from superagent.stack.home import Home

SECONDS = 60


def find_chromium() -> str | None:
    """The path of the system's Chromium, installed if need be, or None for Playwright's own."""

    def on_path():
        return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

    # Test files run in parallel, and two installs at once would fail.
    with (Path(tempfile.gettempdir()) / f"superagent-chromium-{os.getuid()}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if on_path():
            return on_path()
        if os.getuid() == 0 and shutil.which("apt-get"):
            quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            subprocess.run(["apt-get", "update"], check=True)
            subprocess.run(["apt-get", "install", "-y", "--no-install-recommends", "chromium"], env=quiet, check=True)
        else:
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
        return on_path()


# Playwright keeps an event loop running, in which Django refuses queries, so it must end with its module.
@pytest.fixture(scope="module")
def chromium():
    path = find_chromium()
    expect.set_options(timeout=SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(chromium, stack):
    """A tab that is logged in to the stack's console. A script's error, or a breach of the policy, fails the test."""
    complaints = []
    with chromium.new_context(base_url=stack.url, locale="en") as context:
        context.set_default_timeout(SECONDS * 1000)
        tab = context.new_page()
        tab.on("pageerror", lambda error: complaints.append(str(error)))
        tab.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        tab.goto("/")
        tab.fill("[name=username]", "admin")
        tab.fill("[name=password]", Home(stack.home).secrets().admin_password)
        tab.press("[name=password]", "Enter")
        tab.wait_for_url(f"{stack.url}/admin/")
        yield tab
    assert not complaints
