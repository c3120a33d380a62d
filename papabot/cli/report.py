"""`papabot report` says what happened while the user was away."""

from typing import Annotated

import typer

from papabot.cli.base import AsJson, GroupName, open_board
from papabot.cli.output import is_terminal, print_json


def report(
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How far back. Default: 24h, or all of a group.")
    ] = None,
    group: GroupName = None,
    as_json: AsJson = False,
) -> None:
    """What needs you, the risks, what landed and the cost, as Markdown.

    Example: papabot report --since 12h
    """
    from papabot.reports.report import report_on
    from papabot.reports.report_text import markdown

    found = report_on(open_board(), since, group)
    if as_json:
        print_json(found.model_dump(mode="json"))
    elif is_terminal():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(markdown(found)))
    else:
        print(markdown(found), end="")
