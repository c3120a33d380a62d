"""What has been spent at one process's desks, and the budget at which they give out no more work."""

import logging

from papabot.core.message import Message
from papabot.core.usage import Usage, total

log = logging.getLogger(__name__)


class Budget:
    def __init__(self, limit: float | None = None) -> None:
        self._limit = limit
        # By reply, since one may be handed in twice. Read as a copy, since desks add to it from their own threads.
        self._usages: dict[str, Usage] = {}

    def add(self, reply: Message) -> None:
        if usage := reply.metadata.usage:
            if self._limit and usage.cost is None and all(u.cost is not None for u in self._usages.copy().values()):
                log.warning("an agent's cost is unknown, so --budget does not count it. Set its prices in papabot.toml")
            self._usages[reply.message_id] = usage

    @property
    def spent(self) -> Usage | None:
        return total(self._usages.copy().values())

    @property
    def is_exhausted(self) -> bool:
        return self._limit is not None and (((spent := self.spent) and spent.cost) or 0) >= self._limit
