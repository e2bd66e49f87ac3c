"""Write the manual's tables of commands, API routes, tools and settings from the code.

A page marks each table with `<!-- generated: NAME -->` and `<!-- /generated -->`. In a table of settings, the names and
defaults come from the code, and the column `meaning` is written by hand and kept.
"""

import inspect
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path

import click
import django
from pydantic import BaseModel

DOCS = Path(__file__).resolve().parent.parent / "docs"
BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n)(.*?)(<!-- /generated -->)", re.DOTALL)
MISSING = "TO BE WRITTEN"
# The pages explain these once, and not in each row.
COMMON_OPTIONS = {"--json", "--limit"}
COMMON_FILTERS = {"cursor", "limit"}
COMMON_SETTINGS = {"name", "contact"}


def _table(head: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def _code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


def _commands(group: click.Group, prefix: str = "") -> Iterator[list[str]]:
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from _commands(command, f"{name} ")
            continue
        usage = [
            each.make_metavar(context) if isinstance(each, click.Argument) else f"[{each.opts[0]}]"
            for each in command.params
            if each.opts[0] not in COMMON_OPTIONS
        ]
        yield [_code([" ".join([prefix + name, *usage]).replace("|", r"\|")]), _first_sentence(command.help)]


def commands() -> str:
    from superagent.cli.main import superagent

    return _table(["command", "purpose"], _commands(superagent))


def routes() -> str:
    from drf_spectacular.generators import SchemaGenerator

    rows = defaultdict(lambda: {"get": [], "post": [], "delete": [], "filters": {}})
    for path, operations in SchemaGenerator().get_schema(public=True)["paths"].items():
        route = path.removeprefix("/api/v1/")
        row = rows[route.partition("/")[0]]
        for method, operation in operations.items():
            row[method].append(route)
            queries = (each["name"] for each in operation.get("parameters", []) if each["in"] == "query")
            row["filters"] |= dict.fromkeys(name for name in queries if name not in COMMON_FILTERS)
    return _table(["GET", "POST", "DELETE", "filters"], (map(_code, row.values()) for row in rows.values()))


def tools() -> str:
    from workers.tools.registry import tools as installed

    rows = []
    for name, tool in installed().items():
        _, *parameters = inspect.signature(tool.function).parameters.values()
        arguments = ", ".join(each.name + ("" if each.default is each.empty else "?") for each in parameters)
        rows.append([f"`{name}({arguments})`", tool.risk, _first_sentence(tool.schema.description)])
    return _table(["tool", "risk", "purpose"], rows)


def _default(model: type[BaseModel], name: str) -> str:
    field = model.model_fields[name]
    if field.is_required() or name in getattr(model, "needed", ()):
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, Enum | bool):
        return f"`{str(getattr(value, 'name', value)).lower()}`"
    return f"`{value}`" if isinstance(value, str | int | float) and value != "" else ""


def settings(model: type[BaseModel], old_table: str) -> str:
    meanings = dict(re.findall(r"^\| `(\w+)` \|[^|]*\| (.*) \|$", old_table, re.MULTILINE))
    names = (name for name in model.model_fields if name not in COMMON_SETTINGS)
    rows = ([f"`{name}`", _default(model, name), meanings.get(name, MISSING)] for name in names)
    return _table(["setting", "default", "meaning"], rows)


def settings_models() -> dict[str, type[BaseModel]]:
    """Return the model of each configuration section, and of each kind of channel that ships with superagent."""
    from tasks.configuration.document import Document, channel_kinds

    kinds = (point for point in channel_kinds().values() if point.module.startswith("superagent."))
    return Document.sections() | {point.name: point.load().Settings for point in kinds}


def render(page: str) -> str:
    """Return the page with its generated tables up to date."""
    from_code = {"commands": commands, "routes": routes, "tools": tools}

    def block(found: re.Match[str]) -> str:
        start, name, old, end = found.groups()
        return start + (from_code[name]() if name in from_code else settings(settings_models()[name], old)) + end

    return BLOCK.sub(block, page)


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "superagent.settings")
    django.setup()
    for page in sorted(DOCS.rglob("*.md")):
        if (new := render(old := page.read_text())) != old:
            page.write_text(new)
            print(f"Updated {page.relative_to(DOCS.parent)}.")
        if MISSING in new:
            print(f"In {page.relative_to(DOCS.parent)}, replace {MISSING} with the meaning of the new setting.")


if __name__ == "__main__":
    main()
