"""`papabot tell` passes a message to a task's agent."""

from typing import Annotated

import typer

from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Styled, print_json, say
from papabot.reports.status import View


def tell(
    reference: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="It stays in every later prompt.")],
    as_json: AsJson = False,
) -> None:
    """Send a message to a task's running agent, or else to its next one. It uses no attempt.

    Finished work that has not landed goes back to its developer.

    Example: papabot tell 004 "Keep the old URL working"
    """
    from papabot.board import telling

    board = open_board()
    delivery = telling.tell(board, board.scan().find(reference), text)
    view = View(board)
    task = view.task(view.entry(reference))
    if as_json:
        print_json(task | {"delivery": delivery.value})
        return
    effects = {
        telling.Delivery.RUNNING: f"its agent gets this now ({task['worker']}, as {task['role']})",
        telling.Delivery.SENT_BACK: "its work was finished, and goes back to the developer with this",
        telling.Delivery.NEXT_ATTEMPT: "its next attempt will be told",
    }
    say(Styled(task["id"], "bold"), f": {effects[delivery]}.")
    if task["action"]:
        say(f"{task['waiting']} ", Styled(f"→ {task['action']}", "cyan"))
