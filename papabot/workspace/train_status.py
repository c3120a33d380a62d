"""Publishes what each project's merge trains are doing, for `status` and the executors in other processes."""

from collections.abc import Iterable
from pathlib import Path

from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import TrainStatus
from papabot.workspace.paths import Workspace


class TrainStatuses:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.scratch / "trains"

    def read(self, projects: Iterable[str]) -> dict[str, TrainStatus]:
        statuses = ((name, read_model(self._path(name), TrainStatus, disposable=True)) for name in projects)
        return {name: status for name, status in statuses if status}

    def write(self, project: str, status: TrainStatus) -> None:
        write_model(self._path(project), status, durable=False)

    def clear(self) -> None:
        """Forget what an earlier coordinator published."""
        for file in self._folder.glob("*.json"):
            file.unlink(missing_ok=True)

    def _path(self, project: str) -> Path:
        return self._folder / f"{project}.json"
