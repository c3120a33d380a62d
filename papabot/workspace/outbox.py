"""Stores notifications until they are delivered, so that a later process can send what this one could not."""

from collections.abc import Callable, Sequence
from pathlib import Path

from papabot.core.model import FrozenModel
from papabot.process.locks import Lock
from papabot.process.small_files import read_model, write_model
from papabot.workspace.paths import Workspace


class Pending(FrozenModel):
    lines: tuple[str, ...] = ()
    failure: str | None = None


class Outbox:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def read(self, channel: str) -> Pending:
        return read_model(self._path(channel), Pending, disposable=True) or Pending()

    def append(self, channel: str, lines: Sequence[str]) -> None:
        self.update(channel, lambda old: old.replace(lines=(*old.lines, *lines)))

    def update(self, channel: str, change: Callable[[Pending], Pending]) -> None:
        with Lock(self._workspace.lock("outbox", channel)):
            write_model(self._path(channel), change(self.read(channel)), durable=False)

    def _path(self, channel: str) -> Path:
        return self._workspace.scratch / "outbox" / f"{channel}.json"
