"""Which agents are paused by a rate limit. All executors of a board share these pauses."""

from pathlib import Path
from urllib.parse import quote

from papabot.core.model import FrozenModel
from papabot.core.times import Instant
from papabot.core.workspace import Workspace
from papabot.process.locks import Lock
from papabot.process.small_files import read_model, write_model

FIRST_BACK_OFF_SECONDS = 2.0
LONGEST_BACK_OFF_SECONDS = 15 * 60.0
LONGEST_RETRY_AFTER_SECONDS = 24 * 3600.0


class RateLimit(FrozenModel):
    agent: str
    until: Instant
    # How many limits the agent has hit in a row.
    strikes: int


class RateLimits:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.scratch / "rate-limits"
        self._lock = workspace.lock("rate-limits")

    def ends(self) -> dict[str, float]:
        """Return the time at which each agent's pause ends."""
        limits = (read_model(file, RateLimit, disposable=True) for file in self._folder.glob("*.json"))
        return {limit.agent: limit.until for limit in limits if limit}

    def back_off(self, agent: str, now: float, retry_after: float | None) -> None:
        """Pause the agent for twice as long as last time, or for as long as the provider asks."""
        with Lock(self._lock):
            last = read_model(self._path(agent), RateLimit, disposable=True)
            # Several executors may run into the same limit, and that counts as one strike.
            if last is None or last.until <= now or last.until < now + (retry_after or 0):
                strikes = last.strikes if last else 0
                seconds = min(FIRST_BACK_OFF_SECONDS * 2 ** min(strikes, 20), LONGEST_BACK_OFF_SECONDS)
                seconds = max(seconds, min(retry_after or 0, LONGEST_RETRY_AFTER_SECONDS))
                write_model(
                    self._path(agent), RateLimit(agent=agent, until=now + seconds, strikes=strikes + 1), durable=False
                )

    def reset_backoff(self, agent: str, now: float) -> None:
        """Forget a pause that has ended, because the agent has since been answered."""
        with Lock(self._lock):
            if self.ends().get(agent, now + 1) <= now:
                self._path(agent).unlink()

    def _path(self, agent: str) -> Path:
        return self._folder / f"{quote(agent, safe='')}.json"
