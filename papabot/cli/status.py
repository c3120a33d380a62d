"""`papabot status` summarises the board."""

import gc

from papabot.cli import overview
from papabot.cli.base import AsJson, open_board
from papabot.cli.output import Styled, print_json, say, show_lines
from papabot.reports.as_json import status_json
from papabot.reports.view import View

_WAITING_SHOWN = 20


def status(as_json: AsJson = False) -> None:
    """What needs you, who is doing what, and why the rest waits.

    Example: papabot status
    """
    # Reading a large board makes many objects and no garbage, so collecting would only cost time.
    gc.set_threshold(0)
    view = View(open_board())
    if as_json:
        print_json(status_json(view))
        return
    risks = overview.risks(view.recent_risks)
    show_lines(overview.needs_you(view) or ["No task waits for you." if risks else "Nothing needs you.", ""])
    show_lines(risks)
    show_lines(
        [
            *overview.checks(view),
            *overview.at_work(view),
            *overview.pull_requests(view),
            *overview.waiting(view, _WAITING_SHOWN),
        ]
    )
    coordinator = "coordinator running" if view.board_state.coordinator else "no coordinator"
    paused = " · paused" if view.board_state.board_paused else ""
    say(overview.counts(view), Styled(f" · {coordinator}{paused}", "dim"))
