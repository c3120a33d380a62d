"""Builds the commit that a task starts on early: the head, with its predecessors' unlanded work applied."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from papabot.board.index.scanner import Index
from papabot.core.commit_message import TASK_TRAILER
from papabot.core.errors import PapabotError
from papabot.core.message import Failure
from papabot.core.names import Key
from papabot.core.settings import Settings, TaskSettings
from papabot.core.text import one_line
from papabot.scheduling.unlanded import Before
from papabot.secrets.redaction import Filter
from papabot.tasks.entry import Entry
from papabot.tasks.state import EarlyBase
from papabot.vcs.forks import changes_since_fork
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.work_rules import merge_work
from papabot.workspace.projects import Project, Projects

_KEPT_STEPS = 2000


class Bases:
    def __init__(
        self, projects: Projects, index: Index, settings: Callable[[], Settings], secrets: Callable[[str], Filter]
    ) -> None:
        self._projects = projects
        self._index = index
        self._settings = settings
        self._secrets = secrets
        # A chain's tasks share most of their bases, so each step is made once.
        self._apply = lru_cache(_KEPT_STEPS)(self._apply_work)

    def build(self, project: Project, head: str, before: Before) -> EarlyBase | None:
        """Return the base, or None if any of the work is missing, conflicts, or may not land.

        The rules of landing apply to each task's work, so a base holds no secret, and may go to a remote.
        """
        base: str | None = head
        with suppress(PapabotError):
            for group in before.groups:
                theirs = self._projects.open(*group).target.head()
                base = base and _with_branch(project.repository.path, base, theirs, group.name)
            for entry in before.tasks:
                work = entry.state.work and entry.state.work.commit
                if base and work and not self._has_just_landed(project, entry, base):
                    rules = entry.rules(self._settings())
                    base = self._apply(project.name, base, work, rules, entry.key, entry.summary.title)
            return EarlyBase(commit=base, works=dict(before.works)) if base else None
        return None

    def forget(self) -> None:
        """Make the next builds judge all work afresh, with the secrets that are known by then."""
        self._apply.cache_clear()

    def _has_just_landed(self, project: Project, entry: Entry, base: str) -> bool:
        """Whether the task has landed since it was read. Applying it twice could double a changelog's lines."""
        state = self._index.scan_task(entry.key).state(entry.key)
        commit = state and (state.candidate or (state.landed if state.work is None else None))
        return bool(commit) and project.repository.is_ancestor(commit or "", base)

    def _apply_work(self, project: str, base: str, work: str, rules: TaskSettings, key: Key, title: str) -> str | None:
        repository, secrets = self._projects.open(project).repository, self._secrets(project)
        try:
            tree = merge_work(repository, work, base, rules, secrets)
        except Failure:
            # Any other error may pass, so it must not be remembered.
            return None
        message = f"{one_line(secrets(title))}\n\nThis work has not landed.\n\n{TASK_TRAILER}: {key}"
        return repository.stand_in(tree, base, message) if tree else base


@lru_cache(maxsize=64)
def _with_branch(path: Path, base: str, theirs: str, group: str) -> str | None:
    repository = Repository(path)
    tree, conflicts = merge(repository, changes_since_fork(repository, theirs, base), base)
    return None if conflicts else repository.stand_in(tree, base, f"Unmerged work of the group {group}")
