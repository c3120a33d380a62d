"""Adds another tracker's tasks to the board. Their text becomes descriptions, and never a command."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from papabot.board.adding import NewFile, add_tasks, lay_out
from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.strict_json import MAX_BYTES
from papabot.core.text import listed, one_line
from papabot.operations.importers import backlog, beads, specs, taskmaster
from papabot.operations.importers.matching import Matches, match
from papabot.operations.importers.rows import Row, Source
from papabot.tasks.history import Status
from papabot.tasks.plan import NewTask, in_order
from papabot.vcs.trees import list_paths


@dataclass
class Imported:
    """Reports what an import added, and what it left out or held back."""

    tracker: str
    added: Sequence[NewFile] = ()
    # Each item in these lists is a row's id and the reason.
    skipped: list[tuple[str, str]] = field(default_factory=list)
    dropped_links: list[tuple[str, str]] = field(default_factory=list)
    held: list[tuple[str, str]] = field(default_factory=list)
    assumed: list[tuple[str, str]] = field(default_factory=list)


def import_tasks(board: Board, project: str, path: Path, *, dry_run: bool) -> Imported:
    """Import the tracker at a path into a project, skipping the tasks that were imported before."""
    source = _read(path.resolve())
    report = Imported(source.tracker, skipped=source.skipped)
    matches = match(source, (entry for key, entry in board.scan().entries.items() if key.project == project))
    rows = _new_rows(source, matches, report)
    report.dropped_links += [(name, why) for name, why in source.dropped_links if name in rows]
    on_board = matches.by_source | matches.doubtful | matches.imported
    # The rows get numbers as labels, because an id with a slash would be read as a task on the board.
    labels = {name: str(place) for place, name in enumerate(rows)}
    links = _links_without_cycles(rows, report)
    tasks, taken = [], set(rows)
    # Whether each id that the tracker accounts for is open. A deleted or archived one is not.
    is_open = dict.fromkeys([*(name for name, _ in source.skipped), *(row.id for row in source.archived)], False)
    is_open |= {row.id: row.status not in (Status.APPROVED, Status.CANCELLED) for row in source.rows}
    for name, row in rows.items():
        earlier = {b: on_board.get(b) for b in row.blockers + row.implied_blockers if b not in rows}
        for missing in (blocker for blocker, key in earlier.items() if key is None):
            report.dropped_links.append((name, f"{missing} is not a task here"))
            if is_open.get(missing, source.is_incomplete):
                row.hold(f"it waits for {missing}, which could not be read and may be open")
        if "held_because" in row.parts:
            report.held.append((name, row.parts["held_because"]))
        if row.status is Status.PENDING:
            report.assumed += [(name, assumption) for assumption in row.assumptions]
        taken.add(stored_id := matches.unused_id(name, taken))
        keys: dict[str, object] = {"status": row.status.value, "description": row.parts, "priority": row.priority}
        keys |= {"allow_empty": row.may_be_empty, "group": row.group}
        keys |= {"source": f"{source.tracker}:{stored_id}", "source_created": row.created}
        after = [*(labels[b] for b in links[name]), *(str(key) for key in earlier.values() if key)]
        tasks.append(NewTask(labels[name], one_line(row.title), after, keys))
    report.assumed += _uncommitted(board, project, rows.values())
    add = lay_out if dry_run else add_tasks
    report.added = add(board, project, in_order(tasks))
    return report


def _uncommitted(board: Board, project: str, rows: Iterable[Row]) -> list[tuple[str, str]]:
    """Name the files that agents are told to read, and that their worktrees would lack."""
    if not (needed := {row.refers_to for row in rows if row.refers_to and row.status is not Status.APPROVED}):
        return []
    opened = board.projects.open(project)
    missing = needed.difference(list_paths(opened.repository.git, board.projects.head(opened)))
    return [(path, f"it will be on {opened.branch} before you run; agents see only that") for path in sorted(missing)]


def _read(path: Path) -> Source:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    trackers = [(tracker.read, place) for tracker in (beads, taskmaster, backlog) if (place := tracker.locate(path))]
    spec_tools = [(tool.read, place) for tool in specs.TOOLS if (place := tool.locate(path))]
    found = trackers or spec_tools
    if len({place for _, place in found}) > 1:
        raise BadInput(f"{path} holds several trackers. Name one of: {', '.join(str(place) for _, place in found)}")
    wanted = (
        "Name Task Master's tasks.json, beads' issues.jsonl (from `bd export`), Backlog.md's folder, "
        "or the tasks.md of spec-kit, OpenSpec or Kiro"
    )
    if not found:
        raise BadInput(f"{path} holds nothing to import. {wanted}")
    read, place = found[0]
    source: Source = read(place)
    if trackers:
        # A tracker's tasks are often made from the specs beside it.
        source.skipped += [(str(place), "to import these specs too, name them") for _, place in spec_tools]
    if all(map(_reason_to_skip, source.rows)):
        reasons = [*source.skipped, *((row.id, _reason_to_skip(row)) for row in source.rows)]
        cause = listed((f"{name}: {why}" for name, why in reasons), 3) or "it is empty"
        raise BadInput(f"no task could be read from {place} ({one_line(cause)}). {wanted}")
    return source


def _new_rows(source: Source, matches: Matches, report: Imported) -> dict[str, Row]:
    """Return the rows to add, by id, and report why each of the others is skipped."""
    rows: dict[str, Row] = {}
    for row in source.rows:
        if key := matches.imported.get(row.id):
            report.skipped.append((row.id, f"it was imported before, as {key}"))
        elif key := matches.doubtful.get(row.id):
            advice = "If this is a new task, add it yourself; if this is another tracker, use another project"
            report.skipped.append((row.id, f"{key} has its id but another title. {advice}"))
        elif row.id in rows:
            report.skipped.append((row.id, "its id is used twice"))
        elif reason := _reason_to_skip(row):
            report.skipped.append((row.id, reason))
        else:
            rows[row.id] = row
    return rows


def _reason_to_skip(row: Row) -> str | None:
    if not one_line(row.title):
        return "it has no title"
    return "its text is larger than 1 MiB" if len(ascii(row.parts)) > MAX_BYTES - 10_000 else None


def _links_without_cycles(rows: dict[str, Row], report: Imported) -> dict[str, list[str]]:
    """Return what each row waits for among these. Links are dropped until no cycle is left, and each is reported."""
    links = {name: [b for b in row.blockers + row.implied_blockers if b in rows] for name, row in rows.items()}
    while True:
        try:
            graphlib.TopologicalSorter(links).prepare()
        except graphlib.CycleError as error:
            # A link that the tracker states outranks one that only follows from the hierarchy.
            blocker, blocked = min(pairwise(error.args[1]), key=lambda link: link[0] in rows[link[1]].blockers)
            links[blocked] = [name for name in links[blocked] if name != blocker]
            report.dropped_links.append((blocked, f"waiting for {blocker} would close a cycle"))
        else:
            return links
