"""A copy of the product with one safeguard cut out, to show that the suite notices. The product has no such switch."""

import shutil
import sysconfig
import venv
from pathlib import Path

from tests.stack import ROOT

CUTS = {
    "fencing": [
        ("tasks/actions/execution/steps.py", " AND fence = %(fence)s AND status = 'running'", ""),
        (
            "tasks/actions/execution/task_leases.py",
            "task.lease_until is None or task.fence != lease.fence",
            "False",
        ),
        (
            "tasks/actions/execution/task_leases.py",
            "leases.matching(Task, (lease.task_id, lease.fence))",
            "Task.objects.filter(id=lease.task_id)",
        ),
        ("workers/leases.py", "if self._renewed.lost:", "if False:"),
    ],
    "room": [
        ("workers/executor/full_disk.py", '    if ending["exit_code"] == 0:\n', "    if True:\n"),
        ("tasks/storage.py", "if error.errno not in (errno.ENOSPC, errno.EDQUOT):", "if True:"),
    ],
    "rejoining": [("workers/workspace/lifecycle.py", "id in self.remote.client.unconfirmed:", "False:")],
    "reconciling": [("superagent/delivery.py", "    if effect.unclear:\n", "    if False:\n")],
}


def python_without(safeguard: str, folder: Path) -> Path:
    """Make an environment that has this one's libraries and the copy, and return its interpreter."""
    source = folder / "source"
    for room in ("superagent", "tasks", "templates", "watchdog", "workers"):
        shutil.copytree(ROOT / room, source / room)
    for name, old, new in CUTS[safeguard]:
        text = (source / name).read_text()
        assert text.count(old) == 1, f"{name} has changed, so the cut for {safeguard} must too"
        (source / name).write_text(text.replace(old, new))
    venv.create(folder / "venv", symlinks=True)
    (packages,) = (folder / "venv").glob("lib/*/site-packages")
    (packages / "copy.pth").write_text(f"{source}\n{sysconfig.get_path('purelib')}\n")
    return folder / "venv/bin/python"
