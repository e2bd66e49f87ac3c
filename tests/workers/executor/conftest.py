import itertools
from dataclasses import replace
from pathlib import Path

import pytest
from django.test import override_settings

from workers.executor import protocol
from workers.executor.inside.git import EMPTY_TREE
from workers.executor.protocol import Refusal, Spec
from workers.executor.service import Executor
from workers.git import externals
from workers.git.mirrors import Mirror
from workers.workspace import history


class Driver:
    """One Task on a real executor, driven by the requests that a Worker would send."""

    def __init__(self, root: Path, bwrap: str, hidden=(), policy=None, executor=None, task="task", **spec):
        self.executor, self.task = executor or Executor(root, bwrap, hidden, policy), task
        self.spec, self.base, self.base_tree, self.fence = Spec(repository="repo", **spec), "", EMPTY_TREE, 1
        self.files = root / task / "work/files"
        self.head = ""
        self._ids = itertools.count()

    def send(self, op, *, id=None, wait=60, workspace="work", payload=b"", **arguments):
        spec, id = replace(self.spec, base=self.base), id or f"id{next(self._ids)}"
        request = protocol.request(self.task, self.fence, spec, op, id, arguments, workspace=workspace, wait=wait)
        answer, self.payload = self.executor.handle(request, payload)
        if "refused" in answer:
            raise Refusal(answer["refused"], answer["message"])
        return answer.get("result")

    def ask(self, op, arguments, *, payload=b""):
        return self.send(op, payload=payload, **arguments)

    def send_history(self, repo, **options):
        with override_settings(REPOSITORY_CACHE=repo.with_name("mirrors")):
            mirror = Mirror(str(repo))
            self.base = self.base or mirror.resolve("")
            self.base_tree = mirror.tree_of(self.base)
            return history.send(
                self.ask, mirror, self.base, externals.gather(mirror, self.base, lambda: [self.base]), **options
            )

    def begin(self, repo=None, tree="", packs=(), setup="", trusted=True, head="", workspace="work"):
        """Open the workspace, without waiting for `setup`."""
        self.spec = replace(self.spec, setup=setup or self.spec.setup)
        if repo:
            self.send_history(repo)
        packs = [history.upload_bytes(self.ask, pack) for pack in packs]
        trees = {"base_tree": self.base_tree, "tree": tree or self.base_tree}
        self.send("open", **trees, head=head, packs=packs, trusted=trusted, workspace=workspace)
        return self

    def open(self, *arguments, **options):
        assert self.begin(*arguments, **options).send("settle") == {"changed": False}
        return self

    def run(self, command, timeout=60, **options):
        return self.send("run", command=command, timeout=timeout, **options)

    def output(self, command):
        ending = self.run(command)
        assert ending["exit_code"] == 0, ending
        return ending["output"].strip()

    def snapshot(self, since=None):
        found = self.send("snapshot", since=since or self.base_tree, since_head=self.head if since else "")
        self.head = found["head"]
        return found["tree"], self.payload


@pytest.fixture
def make_driver(tmp_path, bwrap):
    made = []

    def make(root="executor", **options):
        made.append(Driver(tmp_path / root, bwrap, **options))
        return made[-1]

    yield make
    for each in made:
        each.executor.stop(each.task)


@pytest.fixture
def driver(make_driver):
    return make_driver().open()
