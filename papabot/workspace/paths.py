"""Says where everything in a workspace lives."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from papabot.core.names import Key
from papabot.core.settings import ARCHIVES, BOARD, ROLES_FOLDER, SCRATCH, SETTINGS_FILE, Settings

BOARD_FILE = "board.toml"
PROJECTS = "papabot-projects"
# A file of this name, in a folder that papabot keeps outside a workspace, holds the workspace's path.
POINTER = ".papabot-workspace"


@dataclass(frozen=True)
class Workspace:
    root: Path
    # This is the user's folder for programs' state.
    state_home: Path
    # If the workspace is a git repository, its own folders are stored here and linked from the root.
    # papabot goes by the stored ones, so that a running process does not mind the loss of a link.
    store: Path | None = None

    @cached_property
    def settings(self) -> Path:
        return self.root / SETTINGS_FILE

    @cached_property
    def board(self) -> Path:
        return (self.store or self.root) / BOARD

    @cached_property
    def records(self) -> Path:
        return self.board / "records"

    @cached_property
    def records_prefix(self) -> str:
        return f"{self.records}/"

    @cached_property
    def projects(self) -> Path:
        return self.root / PROJECTS

    @cached_property
    def archives(self) -> Path:
        return self.root / ARCHIVES

    @cached_property
    def roles(self) -> Path:
        return self.root / ROLES_FOLDER

    @cached_property
    def scratch(self) -> Path:
        return (self.store or self.root) / SCRATCH

    def repository(self, settings: Settings, project: str) -> Path:
        """Return the top of a project's repository."""
        return (self.root / Path(settings.project(project).path or f"{PROJECTS}/{project}").expanduser()).resolve()

    def lock(self, *parts: str) -> Path:
        return self.scratch.joinpath("locks", *parts[:-1], parts[-1] + ".lock")

    def setup_log(self, project: str) -> Path:
        """Return the log of the runs of `setup` that are made ahead of any attempt or check."""
        return self.head_log(project).with_name("setup.log")

    def head_log(self, project: str, group: str | None = None) -> Path:
        """Return the log of the latest check of the project's bare head, or of a group's."""
        return self.scratch / "logs" / project / (f"head-{group}.log" if group else "head.log")

    def logs(self, key: Key) -> Path:
        return self.scratch / "logs" / key.project / key.id

    def log(self, key: Key, attempt: int) -> Path:
        return self.logs(key) / f"{attempt}.log"

    def attempt_logs(self, key: Key, only: int | None = None) -> dict[int, Path]:
        """Return a task's log files by attempt number, in order."""
        found = sorted((int(path.stem), path) for path in self.logs(key).glob("*.log") if path.stem.isdecimal())
        return {attempt: path for attempt, path in found if only in (None, attempt)}

    def worktrees(self, repository: Path) -> Path:
        """Return the folder of a project's worktrees.

        Inside the project's own tree, checks would pick up its node_modules or conftest.py. Inside a git directory,
        test runners and agents would ignore every file.
        """
        if not self.store and not self.root.is_relative_to(repository):
            return self.scratch / "worktrees"
        return self.outside_worktrees

    @cached_property
    def outside_worktrees(self) -> Path:
        digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:8]
        return self.state_home / "papabot" / f"{self.root.name}-{digest}"

    def relative(self, path: Path) -> Path:
        """Return a path as the user would write it at the workspace's root."""
        if self.store and path.is_relative_to(self.store):
            return path.relative_to(self.store)
        return path.relative_to(self.root) if path.is_relative_to(self.root) and path != self.root else path
