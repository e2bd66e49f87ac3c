import io
import os
import zipfile
from types import SimpleNamespace

import pytest

from superagent.cli.downloads import File, fetch, save


@pytest.mark.parametrize("name", ["../escape", "a/../../escape", "{tmp}/escape", "link/escape", "", "a/.Git/config"])
def test_no_name_leads_out_of_the_folder_or_into_git(tmp_path, name):
    folder = tmp_path / "output"
    folder.mkdir()
    (folder / "link").symlink_to(tmp_path)
    assert save(File(name.format(tmp=tmp_path), b"x"), folder)
    assert {path.name for path in (*tmp_path.iterdir(), *folder.iterdir())} == {"output", "link"}


def test_a_program_stays_executable_and_an_edited_copy_is_kept(tmp_path):
    file = File("bin/go", b"one", executable=True)
    assert (save(file, tmp_path), save(file, tmp_path), os.access(tmp_path / "bin/go", os.X_OK)) == ("", "", True)
    (tmp_path / "bin/go").write_text("mine")
    assert (save(file, tmp_path), (tmp_path / "bin/go").read_text()) == ("a different file is already there", "mine")


def test_a_name_that_the_disk_refuses_is_reported(tmp_path):
    assert "too long" in save(File("x" * 300, b""), tmp_path)


def test_each_result_is_fetched_once_and_what_people_sent_is_not():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a", "")
        archive.writestr("b", "")
    kinds = {"sent.png": "attachment", "a": "file", "files.zip": "archive"}
    listed = [{"id": name, "name": name, "kind": kind, "executable": False} for name, kind in kinds.items()]
    client = SimpleNamespace(each=lambda route: listed, download=lambda task, artifact: packed.getvalue())
    assert [file.name for file in fetch(client, "task")] == ["a", "b"]
