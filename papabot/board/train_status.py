"""Publishes what each merge train is doing, for `status` and the executors in other processes."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from papabot.core.workspace import Workspace
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.board_state import TrainStatus


class TrainStatuses:
    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.scratch / "trains"
        # By project and group: what the trains of this process are doing. Each train has a thread of its own.
        self._own: dict[str, dict[str | None, TrainStatus]] = defaultdict(dict)
        self._writing = threading.Lock()

    def read(self, projects: Iterable[str]) -> dict[str, TrainStatus]:
        statuses = ((name, read_model(self._path(name), TrainStatus, disposable=True)) for name in projects)
        return {name: status for name, status in statuses if status}

    def write(self, project: str, group: str | None, status: TrainStatus) -> None:
        """Publish one train's status, as part of that of all the project's trains."""
        with self._writing:
            self._own[project][group] = status
            trains = self._own[project].values()
            combined = TrainStatus(
                checking=tuple(number for train in trains for number in train.checking),
                checking_head=any(train.checking_head for train in trains),
                remote=next((train.remote for train in trains if train.remote), None),
                turns={number: holder for train in trains for number, holder in train.turns.items()},
            )
            write_model(self._path(project), combined, durable=False)

    def clear(self) -> None:
        """Forget what an earlier coordinator published."""
        self._own.clear()
        for file in self._folder.glob("*.json"):
            file.unlink(missing_ok=True)

    def _path(self, project: str) -> Path:
        return self._folder / f"{project}.json"
