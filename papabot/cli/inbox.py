"""`papabot inbox` lists what waits for a person."""

from papabot.cli import overview
from papabot.cli.base import AsJson, open_board
from papabot.cli.output import print_json, show_lines
from papabot.reports.status import View


def inbox(as_json: AsJson = False) -> None:
    """Everything that waits for a person, with the command to type.

    Example: papabot inbox
    """
    status = View(open_board()).status()
    if as_json:
        problems = [
            {"tasks": [], "reason": f"{p['file']}: {p['cause']}", "action": p["fix"]} for p in status["problems"]
        ]
        print_json(status["needs_you"] + problems)
    else:
        show_lines(overview.needs_you(status)[:-1] or ["Nothing needs you."])
