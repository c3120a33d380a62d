"""The `--budget` of one run: what its executors have spent, and whether more work may start."""

import logging

from papabot.core.message import Message
from papabot.core.usage import Usage, total

log = logging.getLogger(__name__)


class Budget:
    def __init__(self, limit: float | None = None) -> None:
        self._limit = limit
        # Usage is kept by message id, since a reply may be handed in twice.
        self._usages: dict[str, Usage] = {}

    def add(self, reply: Message) -> None:
        if usage := reply.metadata.usage:
            if self._limit and usage.cost is None and all(known.cost is not None for known in self._all()):
                log.warning("an agent's cost is unknown, so --budget does not count it. Set its prices in papabot.toml")
            self._usages[reply.message_id] = usage

    @property
    def spent(self) -> Usage | None:
        return total(self._all())

    @property
    def is_exhausted(self) -> bool:
        spent = self.spent or Usage()
        return self._limit is not None and (spent.cost or 0) >= self._limit

    def _all(self) -> list[Usage]:
        # Executors add usages from their own threads, so readers work on a copy.
        return list(self._usages.copy().values())
