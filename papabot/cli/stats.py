"""`papabot stats` prints success rates, times and costs."""

from collections.abc import Sequence
from dataclasses import asdict

from papabot.cli import overview
from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import Part, Styled, print_json, show_lines, table
from papabot.reports.view import flaky_checks


def stats(project: ProjectName = None, as_json: AsJson = False) -> None:
    """By executor, role and project: tasks, success rate, time, queue wait, tokens and cost.

    Planning is included. It also counts the runs that early starts have wasted.

    Example: papabot stats
    """
    from papabot.reports.stats import HEADINGS, early_starts, early_starts_in_words, in_words, samples
    from papabot.reports.stats import stats as summarize

    board = open_board()
    project = project and board.projects.choose(project)
    found = list(samples(board, board.scan(), project))
    groups, early = summarize(found), early_starts(found)
    flaky = [check for check in flaky_checks(board) if project in (None, check.project)]
    if as_json:
        print_json({**groups, "flaky": list(map(asdict, flaky)), "early_starts": early})
        return
    rows: list[Sequence[Part]] = []
    for kind, summaries in groups.items():
        rows.append([Styled(heading, "bold") for heading in (kind, *HEADINGS)])
        rows += [[name, *in_words(summary)] for name, summary in summaries.items()]
    show_lines(table(rows))
    if sentence := early_starts_in_words(early):
        show_lines(["", sentence])
    if flaky:
        show_lines(["", *overview.flaky(flaky)])
