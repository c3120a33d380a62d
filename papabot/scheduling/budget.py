"""The `--budget` of one run: what its executors have spent, and what is left for the attempts under way."""

from collections.abc import Hashable

from papabot.core.usage import Usage, total


class Budget:
    """Executors record from their own threads, so readers work on a copy."""

    def __init__(self, limit: float | None = None) -> None:
        self._limit = limit
        self._usages: dict[Hashable, Usage] = {}
        # This agent has worked at an unknown price. The budget cannot bind it, so it counts as spent.
        self.unpriced_agent: str | None = None

    def record(self, attempt: Hashable, agent: str | None, usage: Usage, *, has_finished: bool = False) -> None:
        """Record all that an attempt has spent so far. One that has finished its work cannot have spent nothing."""
        self._usages[attempt] = usage
        if self._limit is not None and (usage.cost is None or usage.partial) and (usage.tokens or has_finished):
            self.unpriced_agent = self.unpriced_agent or agent

    @property
    def spent(self) -> Usage | None:
        return total(self._usages.copy().values())

    @property
    def left(self) -> float | None:
        """Return the dollars that are left, or None if there is no limit."""
        if self._limit is None:
            return None
        return 0 if self.unpriced_agent else max(self._limit - ((self.spent or Usage()).cost or 0), 0)

    @property
    def is_exhausted(self) -> bool:
        return self.left == 0
