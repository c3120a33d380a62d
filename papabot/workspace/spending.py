"""Stores what the board's agents have spent, so that one budget binds all of its executors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache

from pydantic import ValidationError

from papabot.core.settings import Settings
from papabot.core.usage import Usage
from papabot.process.locks import Lock, is_held
from papabot.process.small_files import write_model
from papabot.scheduling.budget import Budget, Spending
from papabot.workspace.paths import Workspace


class SpendingFile:
    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.records / "all.spending"
        self._lock, self._run_lock = workspace.lock("spending"), workspace.lock("run")

    def read(self) -> Spending:
        try:
            return _parse(self._path.read_bytes())
        except FileNotFoundError:
            return Spending()

    def budget(self, settings: Settings, now: float) -> Budget:
        spending = self.read()
        return Budget(settings, now, spending, spending.run.limit is not None and is_held(self._run_lock))

    @contextmanager
    def during_run(self, limit: float | None) -> Iterator[None]:
        """Count a run's spend from now on. Its limit binds until the block ends or the process dies."""
        with Lock(self._run_lock):
            self._update(lambda old: old.with_new_run(limit))
            yield

    def record(
        self, attempt: str, account: str | None, usage: Usage, now: float, *, has_finished: bool = False
    ) -> None:
        """Record all that the attempt with this name has spent so far. Repeating this changes nothing."""
        if has_finished or (known := self.read().charges.get(attempt)) is None or known.usage != usage:
            self._update(lambda old: old.with_usage(attempt, account, usage, now, has_finished=has_finished))

    def _update(self, change: Callable[[Spending], Spending]) -> None:
        with Lock(self._lock):
            if (new := change(old := self.read())) != old:
                write_model(self._path, new)


@lru_cache(maxsize=2)
def _parse(raw: bytes) -> Spending:
    """Parse the file. If it is damaged, the count starts again, since nothing else depends on it."""
    try:
        return Spending.model_validate_json(raw)
    except ValidationError:
        return Spending()
