"""Looks up what a model's tokens cost, in the table that comes with genai-prices. It uses no network."""

import re
from contextlib import suppress
from functools import cache

from papabot.core.usage import Usage


@cache
def load_prices() -> None:
    """Load the table. That is slow, so do it before an agent starts to spend."""
    list_price("gpt-4o", Usage())


def list_price(model: str | None, usage: Usage, cache_writes: int = 0) -> float | None:
    """Return the cost in USD, or None for an unknown model. `cache_writes` is a part of the input tokens."""
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens + usage.cache_read_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=cache_writes,
    )
    # CLIs add options to a model's name, as in "claude-opus-5-6[1m]", and may put a provider before it.
    name = re.sub(r"[\[(].*", "", model or "").rpartition("/")[2]
    # The table has Qwen's models only as OpenRouter sells them.
    reference, provider = (f"qwen/{name}", "openrouter") if name.startswith("qwen") else (name, None)
    with suppress(LookupError, ValueError):
        return float(genai_prices.calc_price(counts, reference, provider_id=provider).total_price)
    return None
