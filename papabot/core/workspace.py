"""Where everything in a workspace lives."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from papabot.core.names import Key
from papabot.core.settings import SETTINGS_FILE

BOARD = "papabot-tasks"
PROJECTS = "papabot-projects"
SCRATCH = ".papabot"
# Beside papabot's worktrees; it holds the path of the workspace that made them.
POINTER = ".papabot-workspace"


def state_home() -> Path:
    """Return the user's folder for programs' state. The XDG specification says to ignore a relative path."""
    configured = Path(os.environ.get("XDG_STATE_HOME", ""))
    return configured if configured.is_absolute() else Path.home() / ".local" / "state"


@dataclass(frozen=True)
class Workspace:
    root: Path
    # The user's folder for programs' state.
    state_home: Path

    @cached_property
    def settings(self) -> Path:
        return self.root / SETTINGS_FILE

    @cached_property
    def board(self) -> Path:
        return self.root / BOARD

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
        return self.root / "papabot-archives"

    @cached_property
    def roles(self) -> Path:
        return self.root / "papabot-roles"

    @cached_property
    def scratch(self) -> Path:
        return self.root / SCRATCH

    def lock(self, *parts: str) -> Path:
        return self.scratch.joinpath("locks", *parts[:-1], parts[-1] + ".lock")

    def logs(self, key: Key) -> Path:
        return self.scratch / "logs" / key.project / key.id

    def log(self, key: Key, attempt: int) -> Path:
        return self.logs(key) / f"{attempt}.log"

    def attempt_logs(self, key: Key, only: int | None = None) -> dict[int, Path]:
        found = sorted((int(path.stem), path) for path in self.logs(key).glob("*.log") if path.stem.isdecimal())
        return {attempt: path for attempt, path in found if only in (None, attempt)}

    def worktrees(self, repository: Path) -> Path:
        """Inside the project's own tree, checks would pick up its node_modules or conftest.py."""
        if not self.root.is_relative_to(repository):
            return self.scratch / "worktrees"
        digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:8]
        return self.state_home / "papabot" / f"{self.root.name}-{digest}"

    def relative(self, path: Path) -> Path:
        return path.relative_to(self.root) if path.is_relative_to(self.root) and path != self.root else path
