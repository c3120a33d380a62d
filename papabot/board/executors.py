"""Who is alive, and which agents are resting. All of it is disposable, so it lives in .papabot/."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from papabot.board.remote_registry import RemoteExecutors, RemoteRegistry
from papabot.core.errors import Refused
from papabot.core.model import FrozenModel
from papabot.core.times import Instant
from papabot.core.workspace import Workspace
from papabot.process.locks import Busy, Lock, is_held
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import ExecutorInfo

FIRST_BACK_OFF_SECONDS = 2.0
LONGEST_BACK_OFF_SECONDS = 15 * 60.0
LONGEST_RETRY_AFTER_SECONDS = 24 * 3600.0
# Someone probing a lock holds it for an instant.
_PROBE_SECONDS = 0.5


class RateLimit(FrozenModel):
    agent: str
    until: Instant
    strikes: int


class ExecutorRegistry:
    """A process is alive for exactly as long as it holds its lock."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.scratch / "executors"
        self._remote = workspace.scratch / "guests.json"
        self._registry: RemoteRegistry | None = None
        self._limits = workspace.scratch / "rate-limits"

    def become_coordinator(self) -> Lock:
        try:
            return Lock(self._workspace.lock("coordinator"), _PROBE_SECONDS)
        except Busy:
            raise Refused("this board already has a coordinator. Stop it, or add `papabot execute --as NAME`") from None

    def has_coordinator(self) -> bool:
        return is_held(self._workspace.lock("coordinator"))

    @contextmanager
    def become_executor(self, info: ExecutorInfo) -> Iterator[ExecutorInfo]:
        """Gives the card with a new session, and the cooldown left from the last one."""
        try:
            lock = Lock(self._workspace.lock("executors", info.name), _PROBE_SECONDS)
        except Busy:
            raise Refused(f"an executor named {info.name} is already running. Choose another name") from None
        with lock:
            last = self.last_info(info.name)
            info = info.replace(
                session=secrets.token_hex(8),
                finished_at=last and last.finished_at,
                worked_seconds=last.worked_seconds if last else 0,
            )
            self.publish(info)
            yield info

    def publish(self, info: ExecutorInfo) -> None:
        write_model(self._folder / f"{info.name}.json", info, durable=False)

    def executors(self) -> list[ExecutorInfo]:
        names = sorted(file.stem for file in self._folder.glob("*.json"))
        alive = (name for name in names if is_held(self._workspace.lock("executors", name)))
        return [*filter(None, map(self.last_info, alive)), *self.remote().executors]

    def last_info(self, name: str) -> ExecutorInfo | None:
        return read_model(self._folder / f"{name}.json", ExecutorInfo, disposable=True)

    @contextmanager
    def open_remote_registry(self) -> Iterator[RemoteRegistry]:
        with Lock(self._workspace.lock("guests")):
            self._registry = RemoteRegistry(self._remote)
            try:
                yield self._registry
            finally:
                self._registry.write()
                self._registry = None

    def remote(self) -> RemoteExecutors:
        """They count only while a coordinator is listening to them."""
        if registry := self._registry:
            return registry.remote
        return (
            is_held(self._workspace.lock("guests")) and read_model(self._remote, RemoteExecutors, disposable=True)
        ) or RemoteExecutors()

    def register(self, info: ExecutorInfo) -> None:
        """For an agent that claims from outside. Nobody can tell whether it is alive, so no task waits for it."""
        write_model(self._workspace.scratch / "registered" / f"{info.name}.json", info, durable=False)

    def registered(self) -> list[ExecutorInfo]:
        files = sorted((self._workspace.scratch / "registered").glob("*.json"))
        return [info for file in files if (info := read_model(file, ExecutorInfo, disposable=True))]

    def rate_limits(self) -> dict[str, float]:
        limits = (read_model(file, RateLimit, disposable=True) for file in self._limits.glob("*.json"))
        return {limit.agent: limit.until for limit in limits if limit}

    def back_off(self, agent: str, now: float, retry_after: float | None) -> None:
        with Lock(self._workspace.lock("rate-limits")):
            last = read_model(self._limit_path(agent), RateLimit, disposable=True)
            # Several executors run into one limit; that is one strike.
            if last is None or last.until <= now or last.until < now + (retry_after or 0):
                strikes = last.strikes if last else 0
                seconds = min(FIRST_BACK_OFF_SECONDS * 2 ** min(strikes, 20), LONGEST_BACK_OFF_SECONDS)
                seconds = max(seconds, min(retry_after or 0, LONGEST_RETRY_AFTER_SECONDS))
                limit = RateLimit(agent=agent, until=now + seconds, strikes=strikes + 1)
                write_model(self._limit_path(agent), limit, durable=False)

    def reset_backoff(self, agent: str, now: float) -> None:
        """The agent has got through, so its next back-off starts short again."""
        with Lock(self._workspace.lock("rate-limits")):
            if self.rate_limits().get(agent, now + 1) <= now:
                self._limit_path(agent).unlink()

    def _limit_path(self, agent: str) -> Path:
        return self._limits / f"{quote(agent, safe='')}.json"
