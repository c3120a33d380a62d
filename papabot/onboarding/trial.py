"""Tries the setup and checks that `init` guessed on the branch as it is."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.checks.run_checks import CheckJob, no_task, run_checks
from papabot.core.check_results import CommandResult, Step


class Tried(NamedTuple):
    result: CommandResult
    # This is the end of the output of a command that failed.
    output: str


def log_path(board: Board, project: str) -> Path:
    return board.workspace.scratch / "logs" / project / "init.log"


def try_checks(board: Board, name: str, checks: Sequence[str]) -> Iterator[Tried]:
    """Run the setup and every check, going on past a check that fails. A failed setup ends the trial."""
    project, rules = board.projects.open(name), board.settings.project(name)
    repository, head = project.repository, board.projects.head(project)
    log_path(board, name).unlink(missing_ok=True)
    remaining, is_first_run = list(checks), True
    while remaining:
        job = CheckJob(repository, head, repository.tree(head), head, rules.replace(checks=remaining), no_task(name))
        pool = CheckoutPool.of(board)
        result = run_checks(pool, job.replace(log_path=log_path(board, name)))
        for command in result.commands:
            if command.step is Step.CHECK:
                remaining.remove(command.command)
            if command.step is Step.CHECK or is_first_run or command.failure:
                yield Tried(command, result.output if command.failure else "")
        if result.failed is None or result.failed.step is not Step.CHECK:
            return
        is_first_run = False
