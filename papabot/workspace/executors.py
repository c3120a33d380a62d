"""Which executors and coordinator are alive. These files can be deleted at any time, so they are in .papabot/."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from papabot.core.errors import Refused
from papabot.process.locks import Busy, Lock, is_held
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import ExecutorInfo
from papabot.workspace.paths import Workspace
from papabot.workspace.remote_executors import RemoteExecutors, RemoteRegistry

# A process that probes a lock holds it for an instant, so taking one waits this long.
_PROBE_SECONDS = 0.5


class ExecutorRegistry:
    """Tracks executors by their locks: a process is alive for exactly as long as it holds one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.scratch / "executors"
        self._remote_file = workspace.scratch / "remote-executors.json"
        self._registry: RemoteRegistry | None = None

    def become_coordinator(self) -> Lock:
        try:
            return Lock(self._workspace.lock("coordinator"), _PROBE_SECONDS)
        except Busy:
            raise Refused("this board already has a coordinator. Stop it, or add `papabot execute --as NAME`") from None

    def has_coordinator(self) -> bool:
        return is_held(self._workspace.lock("coordinator"))

    @contextmanager
    def become_executor(self, info: ExecutorInfo) -> Iterator[ExecutorInfo]:
        """Take the executor's name, and yield its info with a new instance and the cooldown left from its last one."""
        try:
            lock = Lock(self._workspace.lock("executors", info.name), _PROBE_SECONDS)
        except Busy:
            raise Refused(f"an executor named {info.name} is already running. Choose another name") from None
        with lock:
            last = self.last_info(info.name)
            info = info.replace(
                instance=secrets.token_hex(8),
                finished_at=last and last.finished_at,
                worked_seconds=last.worked_seconds if last else 0,
            )
            self.publish(info)
            yield info

    def publish(self, info: ExecutorInfo) -> None:
        write_model(self._folder / f"{info.name}.json", info, durable=False)

    def alive(self) -> list[ExecutorInfo]:
        """Return the local and remote executors that are alive."""
        names = sorted(file.stem for file in self._folder.glob("*.json"))
        alive = (name for name in names if is_held(self._workspace.lock("executors", name)))
        return [*filter(None, map(self.last_info, alive)), *self.remote().executors]

    def last_info(self, name: str) -> ExecutorInfo | None:
        return read_model(self._folder / f"{name}.json", ExecutorInfo, disposable=True)

    @contextmanager
    def open_remote_registry(self) -> Iterator[RemoteRegistry]:
        with Lock(self._workspace.lock("remote-executors")):
            self._registry = RemoteRegistry(self._remote_file)
            try:
                yield self._registry
            finally:
                self._registry.write()
                self._registry = None

    def remote(self) -> RemoteExecutors:
        """Return the remote executors. They count only while a coordinator is listening to them."""
        if registry := self._registry:
            return registry.remote
        if not is_held(self._workspace.lock("remote-executors")):
            return RemoteExecutors()
        return read_model(self._remote_file, RemoteExecutors, disposable=True) or RemoteExecutors()

    def register(self, info: ExecutorInfo) -> None:
        """Store the info of an agent that claims over HTTP. Its liveness is unknown, so no task waits for it."""
        write_model(self._workspace.scratch / "registered" / f"{info.name}.json", info, durable=False)

    def registered(self) -> list[ExecutorInfo]:
        files = sorted((self._workspace.scratch / "registered").glob("*.json"))
        return [info for file in files if (info := read_model(file, ExecutorInfo, disposable=True))]
