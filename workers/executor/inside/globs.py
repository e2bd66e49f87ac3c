"""Selects files by glob and by type."""

import re
from collections.abc import Callable
from fnmatch import translate

from .errors import Failure

MOST_ALTERNATIVES = 200

# Any other type is read as an extension.
_TYPES = {
    "c": "*.{c,h}",
    "cpp c++": "*.{cpp,cc,cxx,hpp,hh,hxx,h,inl}",
    "csharp c#": "*.cs",
    "css": "*.{css,scss}",
    "docker": "{*Dockerfile*,*.dockerfile}",
    "elixir": "*.{ex,exs}",
    "golang": "*.go",
    "haskell": "*.hs",
    "html": "*.{html,htm}",
    "js javascript": "*.{js,jsx,mjs,cjs,vue}",
    "kotlin": "*.{kt,kts}",
    "make": "{Makefile,makefile,GNUmakefile,*.mk}",
    "md markdown": "*.{md,mdx,markdown}",
    "perl": "*.{pl,pm,t}",
    "py python": "*.{py,pyi}",
    "ruby": "{*.rb,*.rake,*.gemspec,Gemfile,Rakefile}",
    "rust": "*.rs",
    "sh bash shell": "*.{sh,bash,zsh}",
    "ts typescript": "*.{ts,tsx,mts,cts}",
    "yaml yml": "*.{yaml,yml}",
}
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def of_type(name: str) -> str:
    name = name.lower().lstrip("*.")
    return next((glob for names, glob in _TYPES.items() if name in names.split()), f"*.{name}")


def matcher(glob: str, folder: str) -> Callable[[str], bool]:
    """Return a test of paths that are relative to `folder`.

    A glob with no slash tests the file's name. One with a slash may start at the folder or at the workspace's root.
    """
    if glob.startswith("!"):
        excluded = matcher(glob[1:], folder)
        return lambda path: not excluded(path)
    options = [_parts(each) for each in _expand(glob)]
    prefixes = [[]] if folder == "." else [[], folder.strip("/").split("/")]

    def matches(path: str) -> bool:
        names = path.split("/")
        # The last name alone rules most paths out, and quickly.
        likely = [parts for parts in options if not parts[-1] or parts[-1].match(names[-1])]
        return any(_match(parts, prefix + names) for parts in likely for prefix in prefixes)

    return matches


def _expand(glob: str) -> list[str]:
    globs = [glob]
    while any(map(_BRACES.search, globs)):
        splits = (_BRACES.split(each, 1) for each in globs)
        globs = [
            f"{split[0]}{choice}{split[2]}" if split[1:] else split[0]
            for split in splits
            for choice in (split[1].split(",") if split[1:] else [""])
        ]
        if len(globs) > MOST_ALTERNATIVES:
            raise Failure("input", f"The glob's braces give more than {MOST_ALTERNATIVES} alternatives.")
    return globs


def _parts(glob: str) -> list[re.Pattern[str] | None]:
    """Compile each part of a glob. None stands for `**`."""
    glob = f"{glob}**" if glob.endswith("/") else glob if "/" in glob else f"**/{glob}"
    # In `fnmatch`, only brackets can escape. Routes such as app/[id]/page.tsx need that.
    glob = re.sub(r"\\(.)", lambda escaped: f"[{escaped[1]}]" if escaped[1] in "*?[" else escaped[1], glob)
    parts = [part for part in glob.split("/") if part not in ("", ".")] or ["**"]
    return [None if part == "**" else re.compile(f"{translate(part)}|{re.escape(part)}\\Z") for part in parts]


def _match(parts: list[re.Pattern[str] | None], names: list[str]) -> bool:
    reached = {0}
    for part in parts:
        if part:
            reached = {at + 1 for at in reached if at < len(names) and part.match(names[at])}
        elif reached:
            reached = set(range(min(reached), len(names) + 1))
    return len(names) in reached
