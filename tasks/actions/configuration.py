"""The configuration, in and out. `apply`, the API and the admin's forms all come through here."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction

from tasks.access import group_names
from tasks.actions import audit
from tasks.actions.locks import serialize
from tasks.actors import Actor
from tasks.cleaning import clean
from tasks.configuration import Document, Spec
from tasks.errors import Forbidden, Invalid
from tasks.models import Project
from tasks.spelling import suggest


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    outcome: str
    settings: list[str]


@transaction.atomic
def apply(typed: object, *, tools: Collection[str], actor: Actor) -> list[Change]:
    """Set what a document names and nothing else. `tools` are the names that a Role may use."""
    _require_admin(actor)
    document = Document.read(clean(typed), tools)
    serialize("configuration")
    return [_set(section, spec, actor) for section, spec in document.entries()]


def export(*, actor: Actor) -> dict[str, list[dict[str, Any]]]:
    _require_admin(actor)
    return {name: spec.export() for name, spec in Document.sections().items()}


def _require_admin(actor: Actor) -> None:
    if not actor.is_admin:
        raise Forbidden("Only an admin may read or change the configuration.")


def _set(section: str, spec: Spec, actor: Actor) -> Change:
    row = spec.table.objects.filter(name__iexact=spec.name).first() or spec.table(name=spec.name)
    given, kind, place = spec.changes_to(row), spec.table.__name__, f"In {section} > {spec.name}"
    if not row.pk and (missing := spec.needed - given.keys()):
        raise Invalid(f"{place} > {min(missing)}: a new {kind} needs this.")
    linked = {
        setting: _named(table, given[setting], f"{place} > {setting}")
        for setting, table in spec.links().items()
        if given.get(setting)
    }
    new = {
        setting: value
        for setting, value in (given | linked).items()
        if setting == "settings" or getattr(row, setting, None) != value
    }
    if row.pk and not new:
        return Change(kind, row.name, "unchanged", [])
    outcome = "changed" if row.pk else "created"
    for setting, value in new.items():
        setattr(row, setting, value)
    # A save moves `updated_at`, by which running Tasks notice the change.
    row.save()
    if isinstance(row, Project):
        Group.objects.bulk_create([Group(name=name) for name in group_names(row.name)], ignore_conflicts=True)
    shown = {setting: "(not recorded)" if setting in spec.private else given[setting] for setting in new}
    audit.record(f"{kind.lower()}.{outcome}", actor=actor, name=row.name, settings=shown)
    return Change(kind, row.name, outcome, list(new))


def _named(table: Any, name: str, place: str) -> Any:
    if row := table.objects.filter(name__iexact=name).first():
        return row
    names = table.objects.values_list("name", flat=True)
    raise Invalid(f"{place}: there is no {table.__name__} {name!r}; {suggest(name, names)}")
