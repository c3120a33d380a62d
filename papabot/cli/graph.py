"""`papabot graph` draws the dependencies between tasks."""

from typing import Annotated, Literal

import typer

from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import Line, Styled, line, print_json, say, show_lines, styled_status
from papabot.core.names import Key
from papabot.core.text import listed
from papabot.reports.status import View
from papabot.tasks.entry import Entry


def graph(
    project: ProjectName = None,
    form: Annotated[
        Literal["tree", "mermaid", "dot"],
        typer.Option("--format", metavar="tree|mermaid|dot", help="The default is tree."),
    ] = "tree",
    as_json: AsJson = False,
) -> None:
    """Draw which task waits for which.

    Example: papabot graph --format dot | dot -Tsvg > tasks.svg
    """
    from papabot.reports.graph import Drawing

    board = open_board()
    drawing = Drawing(View(board).entries(project=project and board.projects.choose(project)))
    if as_json:
        nodes = [
            {"id": str(key), "task": e.summary.title, "status": e.summary.folder} for key, e in drawing.entries.items()
        ]
        print_json({"nodes": nodes, "edges": [{"from": str(a), "to": str(b)} for a, b in drawing.edges]})
    elif form == "tree":
        show_lines(_tree_line(*row) for row in drawing.tree())
    else:
        say(drawing.mermaid() if form == "mermaid" else drawing.dot())


def _tree_line(prefix: str, entry: Entry, other_predecessors: list[Key]) -> Line:
    after = f"  after {listed(other_predecessors)}" if other_predecessors else ""
    status = styled_status(entry.summary.folder)
    return line(Styled(prefix, "dim"), f"{entry.key} ", status, f" {entry.summary.title}", Styled(after, "dim"))
