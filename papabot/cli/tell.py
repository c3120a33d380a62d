"""`papabot tell` passes a message to a task's agent."""

from typing import Annotated

import typer

from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.overview import print_result
from papabot.operations import tell as telling


def tell(
    reference: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="It stays in every later prompt.")],
    as_json: AsJson = False,
) -> None:
    """Send a message to a task's running agent, or else to its next one. It uses no attempt.

    Finished work that has not landed goes back to its developer.

    Example: papabot tell 004 "Keep the old URL working"
    """
    print_result(told := telling.tell(open_board(), reference, text), as_json, str(told))
