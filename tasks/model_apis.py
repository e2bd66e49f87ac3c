"""The APIs through which a language model can be called. This module needs no Django setup."""

from django.db import models


class Api(models.TextChoices):
    CHAT = "chat", "Chat Completions"
    RESPONSES = "responses", "OpenAI Responses"
    ANTHROPIC = "anthropic", "Anthropic Messages"
