"""The list of remote executors. The coordinator keeps it in memory, and writes it to a file for other processes."""

import threading
import time
from pathlib import Path

from papabot.core.model import FrozenModel
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import ExecutorInfo

_MOST_DEPARTED = 200


class RemoteExecutors(FrozenModel):
    executors: tuple[ExecutorInfo, ...] = ()
    # Executors that have left are kept, so that a cooldown holds across a restart.
    departed: tuple[ExecutorInfo, ...] = ()
    failure: str | None = None


class RemoteRegistry:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._written = read_model(path, RemoteExecutors, disposable=True) or RemoteExecutors()
        self._written_at = 0.0
        self._writing = threading.RLock()
        self.executors = {info.instance: info for info in self._written.executors}
        self.departed = {info.name: info for info in self._written.departed}
        self.failure: str | None = None

    @property
    def remote(self) -> RemoteExecutors:
        with self._writing:
            departed = tuple(self.departed.values())[-_MOST_DEPARTED:]
            return RemoteExecutors.model_construct(
                executors=tuple(self.executors.values()), departed=departed, failure=self.failure
            )

    def add(self, info: ExecutorInfo) -> None:
        with self._writing:
            self.executors[info.instance] = info

    def publish(self, info: ExecutorInfo) -> None:
        """Update an executor's info. A request that ends after its lease must not add the executor again."""
        with self._writing:
            if info.instance in self.executors:
                self.executors[info.instance] = info

    def remove(self, info: ExecutorInfo) -> None:
        with self._writing:
            self.departed[info.name] = self.executors.pop(info.instance, info)
            self.write()

    def write(self, unless_within: float = 0) -> None:
        with self._writing:
            if time.monotonic() - self._written_at >= unless_within and (remote := self.remote) != self._written:
                write_model(self._path, remote, durable=False)
                self._written, self._written_at = remote, time.monotonic()
