"""Provides a site that belongs to no project: an empty repository that is deleted afterwards."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from papabot.agents.interface import Meter, Site
from papabot.core.settings import ProjectSettings, Settings
from papabot.process.environment import child_environment
from papabot.process.log import Log
from papabot.process.sandbox import make_sandbox
from papabot.process.sandbox.policy import Folders
from papabot.process.supervisor import Supervisor
from papabot.secrets.sources import load_filter
from papabot.vcs.config import home_files
from papabot.vcs.git import Git
from papabot.vcs.private_git import users_settings
from papabot.vcs.repository import Repository
from papabot.workspace.paths import Workspace


@contextmanager
def empty_site(
    settings: Settings,
    rules: ProjectSettings,
    workspace: Workspace,
    role: str,
    wanted: Callable[[], bool] = lambda: True,
) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, Log(Path(name, "log")) as log:
        folders = Folders.inside(Path(name).resolve())
        worktree, scratch = folders.worktree, folders.scratch
        worktree.mkdir()
        scratch.mkdir()
        # Coding CLIs refuse to work outside a repository.
        Git(worktree)("init", "--quiet")
        env = child_environment() | {"PAPABOT_ROLE": role, "PAPABOT_WORKSPACE": str(workspace.root)}
        sandbox = make_sandbox(
            settings.sandbox, workspace.root, folders, git_files=home_files(users_settings(Repository(worktree)))
        )
        supervisor = Supervisor(worktree, env, log, rules.timeout, secrets.token_hex(8), wanted, sandbox=sandbox)
        yield Site(worktree, scratch, supervisor, rules, Meter(rules), load_filter(settings.filter, worktree, ()))
