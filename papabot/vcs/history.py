"""Reads commits from a repository's history."""

from collections.abc import Sequence
from typing import NamedTuple

from papabot.core.commit_message import TASK_TRAILER
from papabot.vcs.git import Git


class Commit(NamedTuple):
    id: str
    subject: str
    # The id of the task that it landed, or nothing if a person made it.
    task: str


def log(git: Git, revisions: str, paths: Sequence[str] = (), limit: int = 1) -> list[Commit]:
    """Return the newest commits of a revision or a range, or only those that changed one of these paths."""
    form = f"--format=%H%n%(trailers:key={TASK_TRAILER},valueonly,unfold,separator=%x20)%n%s"
    options = ("-z", f"--max-count={limit}", "--no-show-signature", "--no-follow", form, "--end-of-options")
    records = git.paths("log", *options, revisions, "--", *(f":(literal){path}" for path in paths))
    return [Commit(id, subject, task) for id, task, subject in (record.split("\n", 2) for record in records)]
