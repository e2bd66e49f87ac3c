"""Models, with their prices and fallbacks. A key is written here and never read."""

import re
from typing import Any

from django.contrib import admin
from django.utils.translation import gettext_lazy as _
from unfold.decorators import display

from superagent.console import fields
from superagent.console.admin.cells import short
from superagent.console.admin.configuration import SpecAdmin, SpecForm
from tasks.models import LanguageModel


class LanguageModelForm(SpecForm):
    table = LanguageModel

    name = fields.line(_("Name"), _("Exactly as its server names it."), example="deepseek-chat", required=True)
    input = fields.fraction(_("Input"), _("Empty means unknown, which is never counted as free."))
    cached = fields.fraction(_("Cached input"), _("Empty means the same as input."))
    output = fields.fraction(_("Output"))
    fallback = fields.Lines(
        label=_("Fallbacks"), help_text=_("Models to ask, in order, while this one fails. One a line.")
    )
    stronger = fields.line(_("A stronger model"), _("The Watchdog moves a stuck Task to this one."))
    context_tokens = fields.number(_("Context window"), _("In tokens. Empty means the default."))
    url = fields.line(_("Address"), _("Empty means the default server."), example="https://api.example.org/v1")

    def build(self) -> None:
        help_text = _("It is stored encrypted and never shown again, and is dropped if the address changes.")
        key = self.add_secret("key", is_set=bool(self.row and self.row.sealed), label=_("Key"), help_text=help_text)
        self.groups = {
            _("What it is"): ["name", "context_tokens"],
            _("Prices, in US dollars for a million tokens"): ["input", "cached", "output"],
            _("When it fails"): ["fallback", "stronger"],
            _("Its server"): ["url", *key],
        }


def _price(dollars: float | None) -> Any:
    return _("unknown") if dollars is None else re.sub(r"0{1,4}$", "", f"${dollars:,.6f}")


@admin.register(LanguageModel)
class LanguageModelAdmin(SpecAdmin):
    heading = _("Models")
    intro = _(
        "What each model costs, in US dollars for a million tokens, and which to ask when it fails. "
        "A model that is not listed still works, but its cost is unknown."
    )
    empty = _("No model is listed, so every cost shows as unknown. Add the one that you use, with its prices.")
    add_label = _("Add a model")
    removal = _("Its prices, fallbacks and key are forgotten. Costs that were already counted stay.")
    spec_form = LanguageModelForm
    list_display = ["name", "input_price", "cached_price", "output_price", "fallbacks"]

    @display(description=_("Input"), ordering="input")
    def input_price(self, model: LanguageModel) -> Any:
        return _price(model.input)

    @display(description=_("Cached input"))
    def cached_price(self, model: LanguageModel) -> Any:
        return _price(model.input if model.cached is None else model.cached)

    @display(description=_("Output"), ordering="output")
    def output_price(self, model: LanguageModel) -> Any:
        return _price(model.output)

    @display(description=_("Fallbacks"))
    def fallbacks(self, model: LanguageModel) -> str:
        return short(", ".join(model.fallback))
