"""Scale and store the images for a Task's model: those that tools return, and those that people attach."""

from tasks.actions.execution import artifacts
from tasks.models import Artifact
from tasks.steps import Image, NoteStep
from workers.context import prompts
from workers.llm.images import BadImage, scale
from workers.worker import Worker

MOST_AT_ONCE = 10


def keep(worker: Worker, name: str, originals: list[bytes]) -> tuple[list[Image], list[str]]:
    """Store the images. Return them, and a sentence for the model about each that cannot be shown."""
    kept, failures = [], []
    for number, original in enumerate(originals[:MOST_AT_ONCE], 1):
        try:
            image = scale(original)
        except BadImage as error:
            failures.append(prompts.say("bad_image", why=error))
            continue
        file = artifacts.keep_image(worker.task.id, f"{name}-{number}.{image.format}", image.data)
        kept.append(Image(file, f"image/{image.format}", image.width, image.height))
    if len(originals) > MOST_AT_ONCE:
        failures.append(prompts.say("more_images", count=len(originals) - MOST_AT_ONCE))
    return kept, failures


def show_attached(worker: Worker) -> None:
    """Store a note with the images that came with the goal or with messages."""
    paths, originals = worker.transcript.unshown_images, {}
    for attachment in worker.task.artifacts.filter(kind=Artifact.Kind.ATTACHMENT, name__in=paths).order_by("id"):
        try:
            with attachment.file.open("rb") as file:
                originals[attachment.name] = file.read()
        except FileNotFoundError:
            originals[attachment.name] = b""
    images, failures = keep(worker, f"attached-{worker.state.last_step}", list(originals.values()))
    text = "\n".join([prompts.say("attached_images", paths=list(originals)), *failures])
    worker.store([NoteStep("attached_images", text, images=images)])
