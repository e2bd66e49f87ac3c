"""The template tag behind the "Everything is paused" banner."""

from typing import Any

from django import template

from tasks.models import Platform

register = template.Library()


@register.simple_tag(takes_context=True)
def paused(context: Any) -> Platform | None:
    """Return the Platform row if everything is paused."""
    request = context.get("request")
    return Platform.objects.exclude(paused_at=None).first() if request and request.user.is_staff else None
