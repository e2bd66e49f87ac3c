import io

from PIL import Image

from tests.scripted_model import call, in_turn
from tests.stack import git, make_repo


def test_read_file_shows_an_image_and_what_the_model_writes_arrives_unchanged(stack, tmp_path):
    Image.new("RGB", (3136, 100), "teal").save(shot := io.BytesIO(), "JPEG")
    text = 'KEY = "AKIA' + 'IOSFODNN7EXAMPLE"\n'
    repo = make_repo(tmp_path, {"shot.jpg": shot.getvalue(), "bad.png": b"\x89PNG\r\n\x1a\nbroken", "old.py": text})
    reads = (call("read_file", path=path) for path in ("shot.jpg", "bad.png", "old.py"))
    task = stack.task(in_turn(*reads, call("write_file", path="new.py", content=text)), repo=repo)

    task = stack.reaches(task, "succeeded")

    last = stack.calls(task)[-1]
    assert [Image.open(io.BytesIO(image)).size for image in last.images] == [(1568, 50)]
    assert "cannot be shown" in last.heard and text in last.heard
    assert git(repo, "show", f"{task['branch']}:new.py") == text.strip()
    assert "IOSFODNN7" not in stack.api.get(f"tasks/{task['id']}/steps/").text
