"""What an operation on one task returns."""

from dataclasses import dataclass
from functools import cached_property

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.reports.as_json import Data, task_json
from papabot.reports.view import View
from papabot.tasks.entry import Entry


@dataclass(frozen=True)
class TaskResult:
    """The task as the operation has left it. The board is read again only if a front end shows that."""

    board: Board
    key: Key

    @cached_property
    def view(self) -> View:
        return View(self.board)

    @property
    def entry(self) -> Entry:
        return self.view.entry(str(self.key))

    @property
    def data(self) -> Data:
        return task_json(self.view, self.entry)
