"""`papabot prs` lists the pull requests."""

from dataclasses import asdict
from typing import Annotated

import typer

from papabot.cli import overview
from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import print_json, say, show_lines
from papabot.core.errors import BadInput
from papabot.core.text import listed
from papabot.reports.pull_requests import pull_requests


def prs(
    project: ProjectName = None,
    again: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Open a new pull request for a group whose last was closed.")
    ] = None,
    drop: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Give up a group whose pull request was closed.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """The pull requests with their CI and reviews, as of the last poll.

    Example: papabot prs
    """
    board = open_board()
    if again and drop:
        raise BadInput("give either --again or --drop")
    if again or drop:
        from papabot.operations import pull_requests as decisions

        name = board.projects.choose(project)
        if again:
            decisions.propose_again(board, name, again)
            done = f"{again} gets a new branch and pull request while papabot runs."
        else:
            branch = decisions.drop(board, name, drop or "")
            done = f"{drop} is dropped. Its commits stay on the remote's branch {branch}."
        if not as_json:
            say(done)
            return
    chosen, board_state = project and board.projects.choose(project), board.state()
    rows = [row for row in pull_requests(board_state, ended_since=0) if chosen in (None, row.project)]
    if as_json:
        print_json(list(map(asdict, rows)))
        return
    hint = "" if board_state.groups.states else " To get them, set pull_requests = true in a project's table."
    show_lines(overview.pull_request_table(rows) or [f"No pull requests yet.{hint}"])
    for name, state in board_state.groups.states.items():
        if chosen not in (None, name):
            continue
        for number, blockers in state.blocked_issues.items() if board.settings.project(name).issue_label else ():
            say(f"Issue #{number} of {name} has no task yet, since it is blocked by {listed(blockers, 3)}")
        for number in state.foreign_issues if board.settings.project(name).issue_label else ():
            say(f"Issue #{number} of {name} is left to the board whose comment is on it")
        if state.trouble:
            say(f"The last poll of {name} failed: {state.trouble.detail}")
