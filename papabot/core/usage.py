"""Tokens and money."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pydantic import Field, ValidationError

from papabot.core.model import FrozenModel

# No real count or cost is this large, and a larger one could overflow when it is priced or added up.
_MAX_FIGURE = 10**15


class Usage(FrozenModel):
    # Cache reads are counted apart, because they are cheap and would dwarf the rest.
    input_tokens: int = Field(default=0, ge=0)
    output_tokens: int = Field(default=0, ge=0)
    cache_read_tokens: int = Field(default=0, ge=0)
    # The cost is in USD. None means unknown, which is not the same as zero.
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    # Whether `cost` leaves out a part whose price is unknown.
    partial: bool = False
    # Whether a subscription paid for any of it. Its cost is then what the tokens would have cost, and is no bill.
    subscription: bool = False

    @classmethod
    def reported(cls, /, **figures: object) -> "Usage":
        """Build a usage from an agent's own figures. One that cannot be read, such as "n/a", is left out."""
        usage, lacks_tokens = cls(), False
        for name in figures.keys() & cls.model_fields.keys():
            try:
                read = usage.replace(**{name: figures[name]})
            except ValidationError:
                read = None
            if read and (getattr(read, name) or 0) <= _MAX_FIGURE:
                usage = read
            else:
                lacks_tokens |= name.endswith("_tokens") and figures[name] is not None
        # A cost that is worked out from the other tokens would be too low.
        return usage.replace(partial=True) if lacks_tokens and usage.cost is None else usage

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def paid(self) -> float:
        """Return the dollars that are known to have been billed."""
        return 0 if self.subscription else self.cost or 0

    @property
    def has_price(self) -> bool:
        """Whether anything is known of the cost. "At least nothing" says nothing."""
        return self.cost is not None and not (self.partial and self.cost == 0)

    @property
    def price(self) -> str:
        if self.cost is None or not self.has_price:
            return "unknown"
        amount = f"at least {dollars(self.cost)}" if self.partial else dollars(self.cost)
        return f"{amount} at list prices" if self.subscription else amount

    def exceeds(self, other: "Usage") -> bool:
        """Whether this has at least as many tokens as the other, cache reads included."""
        return self.tokens + self.cache_read_tokens >= other.tokens + other.cache_read_tokens

    def beyond(self, earlier: "Usage") -> "Usage":
        """Return what is left of this after taking away an earlier part of it."""
        return self.replace(
            input_tokens=max(self.input_tokens - earlier.input_tokens, 0),
            output_tokens=max(self.output_tokens - earlier.output_tokens, 0),
            cache_read_tokens=max(self.cache_read_tokens - earlier.cache_read_tokens, 0),
            cost=None if self.cost is None else max(round(self.cost - (earlier.cost or 0), 9), 0),
        )

    def __str__(self) -> str:
        price = self.price if self.has_price else "cost unknown"
        return f"{self.tokens:,} tokens, {price}" if self.tokens else price


@contextmanager
def skipping_unreadable_usage() -> Iterator[None]:
    """Leave the block if an agent's figures have a form that it cannot read. They are no reason to fail its work."""
    with suppress(LookupError, TypeError, AttributeError, ValueError, OverflowError):
        yield


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def total(usages: Iterable[Usage | None]) -> Usage | None:
    """Add up usages. Return None if no agent was used at all."""
    parts = [usage for usage in usages if usage]
    costs = [usage.cost for usage in parts if usage.cost is not None]
    if not parts:
        return None
    return Usage(
        input_tokens=sum(usage.input_tokens for usage in parts),
        output_tokens=sum(usage.output_tokens for usage in parts),
        cache_read_tokens=sum(usage.cache_read_tokens for usage in parts),
        cost=round(sum(costs), 9) if costs else None,
        partial=0 < len(costs) < len(parts) or any(usage.partial for usage in parts),
        subscription=any(usage.subscription for usage in parts),
    )
