"""`papabot inbox` lists what waits for a person."""

from papabot.cli import overview
from papabot.cli.base import AsJson, open_board
from papabot.cli.output import print_json, show_lines
from papabot.reports.as_json import need_json
from papabot.reports.view import View


def inbox(as_json: AsJson = False) -> None:
    """Everything that waits for a person, with the command to type.

    Example: papabot inbox
    """
    view = View(open_board())
    if as_json:
        print_json([need_json(need) for need in view.needs])
    else:
        show_lines(overview.needs_you(view)[:-1] or ["Nothing needs you."])
