import itertools
from pathlib import Path

import pytest

from workers.executor import protocol
from workers.executor.inside.git import BASE_PACK, EMPTY_TREE
from workers.executor.protocol import Refusal, Spec
from workers.executor.service import Executor
from workers.git.repositories import Repository


class Driver:
    """One Task on a real executor, driven by the requests that a Worker would send."""

    def __init__(self, root: Path, bwrap: str, hidden=(), policy=None, **spec):
        self.executor = Executor(root, bwrap, hidden, policy)
        self.spec, self.base, self.base_tree, self.fence = Spec(**spec), "", EMPTY_TREE, 1
        self.files = root / "task/work/files"
        self._ids = itertools.count()

    def send(self, op, *, id=None, wait=60, workspace="work", payload=b"", **arguments):
        request = {
            "version": protocol.VERSION,
            "task": "task",
            "fence": self.fence,
            "spec": vars(self.spec) | {"base": self.base},
        }
        request |= {"op": op, "id": id or f"id{next(self._ids)}", "wait": wait, "workspace": workspace}
        answer, self.payload = self.executor.handle({**request, "arguments": arguments}, payload)
        if "refused" in answer:
            raise Refusal(answer["refused"], answer["message"])
        return answer.get("result")

    def open(self, repo=None, tree="", packs=(), setup="", network=True):
        if repo:
            source = Repository(repo)
            self.base, self.base_tree = source.git_text("rev-parse", "HEAD", "HEAD^{tree}").split()
            history = source.git("pack-objects", "--revs", "--stdout", stdin=b"HEAD\n")
            self.send("upload", name=BASE_PACK, offset=0, payload=history)
        for number, pack in enumerate(packs):
            self.send("upload", name=f"checkpoint-{number}", offset=0, payload=pack)
        assert self.send("open", base=self.base, tree=tree, setup=setup, setup_network=network)["setup"] is None
        return self

    def run(self, command, timeout=60, **options):
        return self.send("run", command=command, timeout=timeout, **options)

    def output(self, command):
        ending = self.run(command)
        assert ending["exit_code"] == 0, ending
        return ending["output"].strip()

    def snapshot(self, since=None):
        tree = self.send("snapshot", base=self.base, since=since or self.base_tree)["tree"]
        return tree, self.payload


@pytest.fixture
def make_driver(tmp_path, bwrap):
    made = []

    def make(root="executor", **options):
        made.append(Driver(tmp_path / root, bwrap, **options))
        return made[-1]

    yield make
    for each in made:
        each.executor.stop("task")


@pytest.fixture
def driver(make_driver):
    return make_driver().open()
