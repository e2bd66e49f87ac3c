"""Render prompts and outgoing messages: nothing is escaped, and a misspelt variable is an error."""

import json
from functools import cache, partial

import jinja2
from django.conf import settings


@cache
def _engine() -> jinja2.Environment:
    engine = jinja2.Environment(
        loader=jinja2.FileSystemLoader(settings.TEMPLATE_DIR),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    # Jinja's own `tojson` escapes for HTML. Sorted, as jsonb reorders keys.
    engine.filters["json"] = partial(json.dumps, ensure_ascii=False, sort_keys=True)
    return engine


def render(template: str, /, **context: object) -> str:
    return _engine().get_template(template).render(context).strip()


def render_macro(template: str, macro: str, /, **arguments: object) -> str:
    """Render one of the short texts that share a file."""
    return str(getattr(_engine().get_template(template).module, macro)(**arguments)).strip()
