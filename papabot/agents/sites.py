"""Provides a site that belongs to no project: an empty repository that is deleted afterwards."""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from papabot.agents.interface import Meter, Site
from papabot.core.settings import ProjectSettings, Settings
from papabot.core.workspace import Workspace
from papabot.process.environment import child_environment
from papabot.process.log import Log
from papabot.process.sandbox import make_sandbox
from papabot.process.sandbox.policy import Policy
from papabot.process.secrets import load_filter
from papabot.process.supervisor import Supervisor
from papabot.vcs.git import Git


@contextmanager
def empty_site(
    settings: Settings,
    rules: ProjectSettings,
    workspace: Workspace,
    role: str,
    wanted: Callable[[], bool] = lambda: True,
) -> Iterator[Site]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, Log(Path(name, "log")) as log:
        worktree, scratch, tmp = (Path(name, part).resolve() for part in ("worktree", "scratch", "tmp"))
        worktree.mkdir()
        scratch.mkdir()
        # Coding CLIs refuse to work outside a repository.
        Git(worktree)("init", "--quiet")
        env = child_environment() | {"PAPABOT_ROLE": role, "PAPABOT_WORKSPACE": str(workspace.root)}
        sandbox = make_sandbox(settings.sandbox, workspace, Policy(worktree, scratch, tmp, worktree / ".git"))
        supervisor = Supervisor(worktree, env, log, rules.timeout, secrets.token_hex(8), wanted, sandbox=sandbox)
        yield Site(worktree, scratch, supervisor, rules, Meter(rules), load_filter(settings.filter, worktree, ()))
