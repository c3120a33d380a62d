"""`papabot coordinate` runs the coordinator alone."""

import logging
from typing import Annotated

import typer

from papabot.cli.base import open_board
from papabot.cli.errors import report_errors
from papabot.core.errors import Problem
from papabot.reports.events import describe_event
from papabot.tasks.transition_feed import TransitionFeed

log = logging.getLogger(__name__)


def coordinate(once: Annotated[bool, typer.Option("--once", help="One whole sweep, then stop.")] = False) -> None:
    """Land what passes the checks, retry what failed, and keep the board's history. One per board.

    Example: papabot coordinate & papabot execute --as executor-a
    """
    from papabot.runner import Runner

    board = open_board()
    logging.getLogger("papabot").setLevel(logging.INFO)
    feed = TransitionFeed(since=board.clock() - 0.001)
    reported: set[Problem] = set()

    def log_changes() -> float:
        board_state = board.state()
        for event in feed.read(board_state.snapshot):
            log.info("%s", describe_event(board_state, event))
        for problem in set(board_state.problems) - reported:
            log.warning("%s", problem)
        reported.intersection_update(board_state.problems)
        reported.update(board_state.problems)
        return 3600

    with Runner(board) as runner:
        runner.add_coordinator(until="swept" if once else "stopped")
        log.info("coordinating %s", board.workspace.board)
        runner.work(log_changes)
    raise typer.Exit(report_errors(runner.errors))
