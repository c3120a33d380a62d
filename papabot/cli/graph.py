"""`papabot graph` draws the dependencies between tasks."""

from typing import Annotated, Literal

import typer

from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import Line, Styled, line, print_json, say, show_lines, styled_status
from papabot.core.names import Key
from papabot.core.text import listed, one_line
from papabot.reports.as_json import Data, links_json
from papabot.reports.view import View
from papabot.tasks.entry import Entry


def graph(
    project: ProjectName = None,
    form: Annotated[
        Literal["tree", "mermaid", "dot"],
        typer.Option("--format", metavar="tree|mermaid|dot", help="The default is tree."),
    ] = "tree",
    as_json: AsJson = False,
) -> None:
    """Draw which task waits for which. A dashed line leads to a task that is built on unlanded work.

    Example: papabot graph --format dot | dot -Tsvg > tasks.svg
    """
    from papabot.reports.graph import Drawing

    board = open_board()
    view = View(board)
    drawing = Drawing(view.entries(project=project and board.projects.choose(project)), view.built_on)
    if as_json:
        edges = [{"from": str(a), "to": str(b), "early": (a, b) in drawing.early_edges} for a, b in drawing.edges]
        print_json({"nodes": [_node(view, entry) for entry in drawing.entries.values()], "edges": edges})
    elif form == "tree":
        show_lines(_tree_line(view, *row) for row in drawing.tree())
    else:
        say(drawing.mermaid() if form == "mermaid" else drawing.dot())


def _node(view: View, entry: Entry) -> Data:
    wait = view.waits.get(entry.key)
    node = {"id": str(entry.key), "task": entry.summary.title, "status": entry.summary.folder}
    return node | links_json(view, entry) | {"waiting": wait and wait.reason}


def _tree_line(view: View, prefix: str, entry: Entry, other_predecessors: list[Key]) -> Line:
    remarks = [f"after {listed(other_predecessors)}"] if other_predecessors else []
    if built_on := view.built_on(entry):
        remarks.append(f"built on {listed(built_on, 3)}")
    # The tree itself says what a task that has not started waits for.
    if entry.summary.has_state and entry.key in view.snapshot.unfinished and (wait := view.waits.get(entry.key)):
        remarks.append(one_line(wait.reason, 100))
    status, after = styled_status(entry.summary.folder), f"  {'; '.join(remarks)}" if remarks else ""
    return line(Styled(prefix, "dim"), f"{entry.key} ", status, f" {entry.summary.title}", Styled(after, "dim"))
