"""Serve artifacts as downloads."""

from pathlib import PurePosixPath
from typing import IO

from django.http import FileResponse, Http404

from tasks.actions.execution.artifacts import open_for_people
from tasks.models import Artifact


def attachment(artifact: Artifact) -> FileResponse:
    try:
        content = open_for_people(artifact)
    except FileNotFoundError:
        raise Http404("The artifact's file is no longer in storage.") from None
    name = "".join(letter if letter.isprintable() else "_" for letter in PurePosixPath(artifact.name).name)
    return download(content, name)


def download(content: IO[bytes], name: str) -> FileResponse:
    """Send a file that a model wrote, with headers that keep browsers from showing or running it."""
    return FileResponse(
        content,
        as_attachment=True,
        filename=name,
        content_type="application/octet-stream",
        headers={"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox"},
    )
