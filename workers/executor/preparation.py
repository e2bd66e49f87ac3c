"""Find a prepared environment for a workspace, or run `setup` to make one."""

import hashlib
import json
import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from . import folders, inputs
from .checkout import Checkout, Host
from .environments import Build, Environment, Environments
from .protocol import PACKAGES, Refusal, Spec

SETUP_SECONDS = 1800

_SHOWN_CHARACTERS = 2000
_STOPPED = "its sandbox was stopped"


class SetupFailed(Exception):
    """`ending` says how the `setup` command ended."""

    def __init__(self, ending: dict[str, Any]) -> None:
        self.ending = ending


class Preparation:
    """One workspace's search for its environment, which goes on in the background.

    Only a trusted base's environment is shared. One made from any other files is kept in `private`, for one Task.
    """

    def __init__(self, checkout: Checkout, host: Host, private: dict[str, Environments], spec: Spec) -> None:
        self._checkout, self._host, self.spec = checkout, host, spec
        # With no sandbox, environments hold the workspace's real path. So `setup` runs there, and serves only there.
        self.in_place = not host.bubblewrap(spec)
        place = str(checkout.files) if self.in_place else spec.mount
        given = [spec.project, spec.repository, spec.setup, place, spec.path, spec.lend, spec.env]
        if spec.base and host.cache.mirror(spec.repository).lacks_externals(spec.base):
            given.append("without a submodule or an LFS file")  # What `setup` makes then must not serve later.
        key = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:24]
        self._private = private.setdefault(key, Environments(checkout.store.with_name("environments") / key))
        # Only in a pod is the real path the same for the next Task.
        self._shared = host.cache.environments(key) if spec.sandboxed or host.is_pod else self._private
        self._build: Build | None = None
        self._cancelled = threading.Event()
        self._stop_setup = False
        self.found: list[Environment] = []
        self.of_base: Environment | None = None
        self.outcome: Future[Environment] = Future()

    @property
    def output(self) -> str:
        """The latest lines of `setup`, while this waits for it."""
        build = self._build
        return f"$ {self.spec.setup[:200]}\n{build.output}" if build and not build.done.is_set() else ""

    @property
    def was_interrupted(self) -> bool:
        """Whether it ended with an error that is not `setup`'s own, as when the Task parks during the search."""
        return self.outcome.done() and not isinstance(self.outcome.exception(), SetupFailed | None)

    def start(self, base_tree: str, tree: str, *, trusted: bool, or_base: bool) -> None:
        """Prepare for `tree`. With `or_base`, the base's environment will do if `setup` fails on that tree."""

        def prepare() -> None:
            try:
                self.outcome.set_result(self._prepare(base_tree, tree, trusted, or_base))
            except Exception as error:
                self.outcome.set_exception(error)

        threading.Thread(target=prepare, daemon=True).start()

    def cancel(self, *, stop_setup: bool) -> None:
        """Stop waiting. A shared `setup` goes on, unless `stop_setup` is set and no other workspace waits for it."""
        self._stop_setup |= stop_setup
        self._cancelled.set()

    def _prepare(self, base_tree: str, tree: str, trusted: bool, or_base: bool) -> Environment:
        if tree == base_tree:
            self.of_base = self._obtain(tree, trusted=trusted)
            return self.of_base
        if self.in_place:
            self.of_base = self._find(base_tree)
        else:
            with suppress(SetupFailed):
                self.of_base = self._obtain(base_tree, trusted=trusted)
        if self.of_base and self._fits(tree, self.of_base):
            return self.of_base
        try:
            return self._obtain(tree, trusted=False)
        except SetupFailed:
            if or_base and self.of_base and not self.in_place:
                return self.of_base
            raise

    def _obtain(self, tree: str, *, trusted: bool) -> Environment:
        store = self._shared if trusted else self._private
        while True:
            build = store.build
            is_idle = build is None or build.done.is_set()
            if found := self._find(tree):
                self.found.append(found)
                return found
            if build is None or is_idle:
                build = store.start(tree, partial(self._make, trusted=trusted), after=build)
            self._wait_for(build, is_shared=store is not self._private and not self.in_place)
            if build.tree == tree and not build.abandoned.is_set():
                if build.error:
                    raise build.error
                assert build.environment
                self.found.append(build.environment)
                return build.environment

    def _wait_for(self, build: Build, *, is_shared: bool) -> None:
        self._build = build
        build.waiting.add(self)
        while not build.done.wait(0.1):
            if self._cancelled.is_set():
                build.waiting.remove(self)
                if not build.waiting and (self._stop_setup or not is_shared):
                    build.abandoned.set()
                    build.done.wait()
                break
        if self._cancelled.is_set():
            raise Refusal("environment", _STOPPED)

    def _find(self, tree: str) -> Environment | None:
        stores = dict.fromkeys([self._shared, self._private])
        return next((each for store in stores for each in store.fitting(tree, partial(self._fits, tree))), None)

    def _fits(self, tree: str, environment: Environment) -> bool:
        if self._cancelled.is_set():
            raise Refusal("environment", _STOPPED)
        if environment.inputs is None:
            return False
        trees = {"old": environment.tree, "new": tree}
        given = {"command": self.spec.setup, "made": environment.made["new"], **environment.inputs}
        return not self._checkout.git(self.spec, "affects_setup", **trees, **given)["affects"]

    def _make(self, build: Build, *, trusted: bool) -> Environment:
        spec = replace(self.spec, network=trusted or PACKAGES, services=[])
        stores = [self._shared] if trusted else [self._private, self._shared]
        for name in ("files", "edits"):
            (build.folder / name).mkdir(parents=True)
        if self.in_place:
            return self._run_setup(build, self._checkout, spec, stores)
        # A shared build outlives the Task that began it, so it uses none of that Task's folders.
        folder = build.folder / "building"
        checkout = Checkout(folder / build.folder.name, folder if trusted else self._checkout.store, self._host)
        try:
            checkout.create(spec, build.tree, commit=True)
            return self._run_setup(build, checkout, spec, stores)
        finally:
            checkout.stop()
            folders.remove(folder)

    def _run_setup(self, build: Build, checkout: Checkout, spec: Spec, stores: list[Environments]) -> Environment:
        """Run `setup` with the download caches of the latest environment in `stores`, and keep what it made."""
        if earlier := next((each for store in stores for each in store.newest_first() if each.is_whole()), None):
            source, target = earlier.folder / "home", checkout.home
            checkout.git(spec, "copy_downloads", {source: False, target: True}, source=str(source), target=str(target))
        session = checkout.start_sandbox(spec, in_setup=True)
        watch = inputs.Watch(checkout.files)
        try:
            with ThreadPoolExecutor(1) as pool:
                running = pool.submit(checkout.shell, session, spec, "setup", spec.setup, SETUP_SECONDS)
                while not wait([running], 0.3).done:
                    if build.abandoned.is_set():
                        session.stop()
                    with suppress(Refusal):
                        build.output = session.call("output", id="setup", confined=False)["output"][-_SHOWN_CHARACTERS:]
                ending = running.result()
        finally:
            session.stop()
            seen = watch.end()
        if ending["exit_code"] != 0:
            raise SetupFailed(ending)
        # Python's caches are left out, as they would keep a folder from being renamed under an overlay.
        new = [path for path in seen.new if not path.endswith("__pycache__")]
        made = checkout.git(spec, "describe_setup") | {"new": new, "changed": seen.changed}
        _move(checkout.files, build.folder / "files", new)
        _move(checkout.files, build.folder / "edits", seen.changed)
        checkout.home.rename(build.folder / "home")
        checkout.home.mkdir()
        return Environment.save(build.folder, tree=build.tree, inputs=seen.inputs, made=made, blocked=ending["blocked"])


def _move(source: Path, target: Path, paths: list[str]) -> None:
    """Move paths between folders that no process is using. A path that leads through a symlink is skipped."""
    for path in paths:
        if (source / path).parent.resolve() == (source / path).parent and os.path.lexists(source / path):
            (target / path).parent.mkdir(parents=True, exist_ok=True)
            (source / path).rename(target / path)
