"""Provides a worktree in which an agent can be called outside any attempt. Nothing that it changes lands."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from papabot.agents.interface import Meter, Site
from papabot.board.board import Board
from papabot.checkouts.checkout import open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import BadInput
from papabot.core.message import Cause, Message
from papabot.core.settings import ProjectSettings
from papabot.scheduling.desk import AttemptId
from papabot.vcs.worktree import Worktree
from papabot.workspace.projects import Project


@contextmanager
def project_site(
    board: Board,
    project: Project,
    attempt_id: AttemptId,
    role: str,
    rules: ProjectSettings,
    base: str,
    tree: str | None = None,
    wanted: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[Site, Worktree]]:
    """Yield a site whose worktree is on the base commit, with the files of `tree` if one is given."""
    log_path = board.workspace.scratch / "logs" / project.name / "visits.log"
    pool = CheckoutPool.of(board)
    opened = open_checkout(
        pool, "visits", project.repository, attempt_id, rules, log_path=log_path, role=role, wanted=wanted
    )
    with opened as (checkout, supervisor):
        worktree, _ = checkout.prepare(base, rules, supervisor)
        if tree:
            worktree.lay_over(tree)
        secrets = board.filter(project.name)
        yield Site(checkout.path, checkout.empty_scratch(), supervisor, rules, Meter(rules), secrets), worktree


def agent_of(board: Board, role: str, chosen: str | None, others: Sequence[str] = ()) -> str:
    if name := chosen or board.settings.role(role).agent or board.settings.agent or next(iter(others), None):
        return name
    raise BadInput(f'no agent is set for the {role} role. Set "agent" in papabot.toml')


def ensure_started(reply: Message) -> None:
    if reply.metadata.cause is Cause.UNAVAILABLE:
        raise BadInput(reply.content)
