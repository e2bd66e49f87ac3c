"""Download a page as readable text, with a cache for each process."""

import threading
from contextlib import suppress
from dataclasses import dataclass

import httpx2
from cachetools import TTLCache

from tasks.models import Project
from workers.tool_results import ErrorClass, ToolError
from workers.tools.web import addresses, download

SECONDS = 30
CACHE_SECONDS = 15 * 60
CACHE_CHARACTERS = 20_000_000


@dataclass(frozen=True)
class Page:
    text: str = ""
    redirect: str = ""


_cache: TTLCache[tuple[object, ...], Page] = TTLCache(
    CACHE_CHARACTERS, CACHE_SECONDS, getsizeof=lambda page: len(page.text) + len(page.redirect) + 2000
)
_lock = threading.Lock()


def read(url: httpx2.URL, project: Project) -> Page:
    """Return a page. A failing site is an input error, so it never counts towards the tool's circuit breaker."""
    key = project.id, *project.private_networks, str(url)
    with _lock:
        if page := _cache.get(key):
            return page
    try:
        answer = download.get(url, seconds=SECONDS, addresses=addresses.checked(url, project.private_networks))
    except download.Failed as error:
        raise ToolError(ErrorClass.INPUT, str(error)) from None
    if answer.status in (301, 302, 303, 307, 308) and "Location" in answer.headers:
        page = Page(redirect=str(url.join(answer.headers["Location"])))
    elif 200 <= answer.status < 300:
        page = Page(_readable(answer, url) + "\n[… the rest was not downloaded …]" * answer.cut)
    else:
        raise ToolError(ErrorClass.INPUT, f"{url.host} answered {answer.status}.")
    if not any(word in answer.headers.get("Cache-Control", "").lower() for word in ("no-store", "no-cache")):
        with _lock:
            _cache[key] = page
    return page


def _readable(answer: download.Answer, url: httpx2.URL) -> str:
    import trafilatura
    from trafilatura.utils import decode_file

    kind = answer.headers.get("Content-Type", "text/html").partition(";")[0].strip().lower()
    if not (kind.startswith("text/") or kind.endswith(("json", "xml", "yaml", "javascript"))):
        raise ToolError(ErrorClass.INPUT, f"It is {kind[:64]}, and fetch reads only HTML and text.")
    text = None
    with suppress(LookupError, ValueError):
        text = answer.body.decode(answer.charset, "replace") if answer.charset else answer.body.decode()
    if text is None:
        # The space stops the library from decompressing, with no limit, a body that starts like an archive.
        text = decode_file(b" " + answer.body)[1:]
    if "html" not in kind:
        return text
    about = trafilatura.extract_metadata(text, default_url=str(url), extensive=False)
    main = trafilatura.extract(text, url=str(url), output_format="markdown", include_links=True, include_comments=False)
    heading = " | ".join(filter(None, (about.title, about.author, about.date)))
    return f"{heading}\n\n{main or trafilatura.html2txt(text)}".strip()
