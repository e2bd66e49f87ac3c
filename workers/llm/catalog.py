"""Prices and context windows, from the data that ships in genai-prices. Nothing here calls the network."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# Only their makers serve these models, so an unknown URL must be a gateway with the same prices. Open weights may
# be self-hosted, for free and with any window.
_HOSTED = re.compile(r"(\w+/)?(gpt-\d|o\d|claude-|gemini-|grok-|deepseek-(flash|v4))[\w.-]*")


def window(name: str, url: str) -> int | None:
    entry = _entry(name, url)
    return entry.context_window if entry else None


def price(name: str, url: str) -> "ModelPrice | None":
    """Return the current price. Some providers charge less at night."""
    entry = _entry(name, url)
    return entry.get_prices(datetime.now(UTC)) if entry else None


def own_price(input: float, output: float, cached: float | None = None, written: float | None = None) -> "ModelPrice":
    """Build a price from dollars per million tokens. Cache reads and writes default to the input price."""
    from genai_prices.types import ModelPrice

    rates = {"input_mtok": input, "output_mtok": output, "cache_read_mtok": cached, "cache_write_mtok": written}
    return ModelPrice(**{name: Decimal(str(rate)) for name, rate in rates.items() if rate is not None})


@lru_cache(maxsize=256)
def _entry(name: str, url: str) -> "ModelInfo | None":
    from genai_prices import Usage, calc_price  # Slow to load.

    with suppress(LookupError):
        return calc_price(Usage(), name, provider_api_url=url).model
    if _HOSTED.fullmatch(name):
        with suppress(LookupError):
            return calc_price(Usage(), name, provider_id="openrouter" if "/" in name else None).model
    return None
