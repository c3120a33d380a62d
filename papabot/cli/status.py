"""`papabot status` summarises the board."""

import gc

from papabot.cli import overview
from papabot.cli.base import AsJson, open_board
from papabot.cli.output import Styled, print_json, say, show_lines
from papabot.reports.status import View

_WAITING_SHOWN = 20


def status(as_json: AsJson = False) -> None:
    """What needs you, who is doing what, and why the rest waits.

    Example: papabot status
    """
    # Reading a large board makes many objects and no garbage, so collecting would only cost time.
    gc.set_threshold(0)
    data = View(open_board()).status(None if as_json else _WAITING_SHOWN)
    if as_json:
        print_json(data)
        return
    risks = overview.risks(data["risks"])
    show_lines(overview.needs_you(data) or ["No task waits for you." if risks else "Nothing needs you.", ""])
    show_lines(risks)
    show_lines(
        [
            *overview.checks(data),
            *overview.at_work(data),
            *overview.pull_requests(data),
            *overview.waiting(data, _WAITING_SHOWN),
        ]
    )
    coordinator = "coordinator running" if data["coordinator"] else "no coordinator"
    paused = " · paused" if data["paused"] else ""
    say(overview.counts(data), Styled(f" · {coordinator}{paused}", "dim"))
