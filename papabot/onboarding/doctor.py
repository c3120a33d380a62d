"""Finds the problems that would spoil an unattended run, before it starts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from papabot.agents import presets
from papabot.agents.registry import load_agent
from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import BadInput, PapabotError, needing_extra
from papabot.core.patterns import protected_paths
from papabot.core.text import listed, plural
from papabot.onboarding.forge import examine_forge
from papabot.onboarding.head_check import check_head, examine_sandbox
from papabot.reports.notifications import Notifier
from papabot.vcs.git import Git
from papabot.vcs.landing_target import RemoteTarget
from papabot.vcs.trees import list_paths
from papabot.workspace.finding import bus_url
from papabot.workspace.projects import Project

_NETWORK = re.compile(r"nfs|cifs|smb|afpfs|webdav|davfs|9p|drvfs|ceph|lustre|fuse\.(sshfs|glusterfs|rclone|s3fs)")


class Finding(NamedTuple):
    level: Literal["ok", "note", "fault"]
    subject: str
    text: str


def examine(board: Board, *, quick: bool) -> Iterator[Finding]:
    """Examine the machine, the board and each project. `quick` leaves out the projects' setup and checks."""
    yield _git(board)
    yield _filesystem(board.workspace.root)
    level, text = examine_sandbox(board.settings.sandbox)
    yield Finding(level, "sandbox", text)
    # No command can run without a sandbox that the settings demand.
    quick = quick or level == "fault"
    board.prepare()
    board_state = board.state(board.projects.names())
    yield from (Finding("fault", "board", str(problem)) for problem in board_state.problems)
    if not board_state.problems:
        yield Finding("ok", "board", f"valid settings, {plural(len(board_state.snapshot.entries), 'task')}")
    yield from _agents(board)
    if url := bus_url(board.settings):
        yield _bus(url)
    try:
        Notifier(board).verified()
    except BadInput as error:
        yield Finding("fault", "notify", str(error))
    for name in board.projects.names():
        if name not in board_state.project_problems:
            try:
                yield from _project(board, board.projects.open(name), quick=quick)
            except PapabotError as error:
                yield Finding("fault", name, str(error))


def _git(board: Board) -> Finding:
    version = Git(board.workspace.root)("version")
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < [2, 38]:
        return Finding("fault", "git", f"{version} is too old. Install 2.38 or newer")
    return Finding("ok", "git", version)


def _filesystem(root: Path) -> Finding:
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if root.is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else "unknown"
    if _NETWORK.match(kind):
        return Finding("fault", "filesystem", f"{kind} is not local, so locks and events fail. Move the workspace")
    return Finding("ok", "filesystem", kind)


def _bus(url: str) -> Finding:
    try:
        with needing_extra("redis"):
            from papabot.remote.connection import RedisConnection
        connection = RedisConnection(url)
    except BadInput as error:
        return Finding("fault", "bus", str(error))
    if connection.connect_error:
        return Finding("fault", "bus", connection.connect_error)
    return Finding("ok", "bus", connection.place)


def _agents(board: Board) -> Iterator[Finding]:
    settings = board.settings
    yield Finding("ok", "presets", f"installed: {', '.join(presets.installed()) or 'none'}")
    names = [settings.agent, *(table.agent for table in settings.executors.values()), *settings.agents]
    names += [table.agent for table in settings.roles.values()]
    if not any(names):
        yield Finding("note", "agent", 'none is set, so only `run` tasks are done. Set "agent", or use --agent')
    for name in dict.fromkeys(filter(None, names)):
        try:
            load_agent(name, settings, board.workspace.root)
        except BadInput as error:
            yield Finding("fault", f"agent {name}", str(error).removeprefix(f"agent {name} "))
        else:
            yield Finding("ok", f"agent {name}", "is set up; its key and server were not tried")


def _project(board: Board, project: Project, *, quick: bool) -> Iterator[Finding]:
    rules, head = board.settings.project(project.name), board.projects.head(project)
    repository = project.repository
    CheckoutPool.of(board).repair(repository)
    repository.commit_as_user(repository.tree(head), head, "Is signing asked for, and does it work?")
    if locks := [lock.name for lock in repository.common_dir.glob("*.lock")]:
        yield Finding("note", project.name, f"if no git is running, delete {listed(locks)} in {repository.common_dir}")
    if isinstance(project.target, RemoteTarget):
        project.target.fetch()
    yield from (Finding(level, project.name, text) for level, text in examine_forge(project, rules))
    tracked = list_paths(repository.git, head) if rules.protect else []
    if idle := [f'"{pattern}"' for pattern in rules.protect if not protected_paths(tracked, [pattern])]:
        yield Finding("note", project.name, f'no file of {project.branch} matches {listed(idle)} in "protect"')
    if not rules.checks:
        yield Finding("note", project.name, 'it has no "checks", so its work lands unchecked')
    if not quick and (rules.checks or rules.setup or repository.hook("pre-commit")):
        level, text = check_head(board, project, head)
        yield Finding(level, project.name, text)
