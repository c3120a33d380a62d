"""Which agents are paused by a rate limit or an outage. All executors of a board share these pauses."""

from pathlib import Path
from urllib.parse import quote

from papabot.core.back_off import BackOff
from papabot.process.locks import Lock
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import AgentPause
from papabot.workspace.paths import Workspace

BACK_OFF = BackOff(2, 15 * 60)
# The longest limits of subscriptions are weekly.
LONGEST_RETRY_AFTER_SECONDS = 8 * 24 * 3600.0


class RateLimits:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.scratch / "rate-limits"
        self._lock = workspace.lock("rate-limits")

    def pauses(self) -> dict[str, AgentPause]:
        """Return each agent's latest pause, which may have ended."""
        pauses = (read_model(file, AgentPause, disposable=True) for file in self._folder.glob("*.json"))
        return {pause.agent: pause for pause in pauses if pause}

    def back_off(self, agent: str, now: float, retry_after: float | None, reason: str = "") -> None:
        """Pause the agent for twice as long as last time, or for as long as the provider asks."""
        with Lock(self._lock):
            last = self.pauses().get(agent) or AgentPause(agent=agent, until=now)
            # Several executors may run into the same limit, and that counts as one strike.
            if last.until <= now or last.until < now + (retry_after or 0):
                strikes = last.strikes if now < last.until + BACK_OFF.longest_seconds else 0
                seconds = max(BACK_OFF.after_waits(strikes), min(retry_after or 0, LONGEST_RETRY_AFTER_SECONDS))
                self._write(last.replace(until=now + seconds, strikes=strikes + 1, reason=reason))

    def note_answer(self, agent: str, now: float, started_at: float) -> None:
        """Note that an attempt has been answered to its end. If no pause is on, the next one starts short again."""
        if self._path(agent).exists():
            with Lock(self._lock):
                if last := self.pauses().get(agent):
                    strikes = last.strikes if last.until > now else 0
                    self._write(last.replace(strikes=strikes, answered_at=max(started_at, last.answered_at)))

    def clear(self) -> None:
        """End every pause, as when a person has raised a limit."""
        with Lock(self._lock):
            for file in self._folder.glob("*.json"):
                file.unlink()

    def _write(self, pause: AgentPause) -> None:
        write_model(self._path(pause.agent), pause, durable=False)

    def _path(self, agent: str) -> Path:
        return self._folder / f"{quote(agent, safe='')}.json"
