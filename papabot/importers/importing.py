"""Adds another tracker's tasks to the board. Their text becomes descriptions, and never a command."""

import graphlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from papabot.board.adding import NewFile, add_tasks, lay_out
from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.strict_json import MAX_BYTES
from papabot.core.text import one_line
from papabot.importers import backlog, beads, taskmaster
from papabot.importers.rows import Row, Source
from papabot.tasks.plan import NewTask, in_order


@dataclass
class Imported:
    """Reports what an import added, and what it left out or held back."""

    tracker: str
    added: Sequence[NewFile] = ()
    # Each item in these lists is a row's id and the reason.
    skipped: list[tuple[str, str]] = field(default_factory=list)
    dropped_links: list[tuple[str, str]] = field(default_factory=list)
    held: list[tuple[str, str]] = field(default_factory=list)


def import_tasks(board: Board, project: str, path: Path, *, dry_run: bool) -> Imported:
    """Import the tracker at a path into a project, skipping the tasks that were imported before."""
    source = _read(path.resolve())
    report = Imported(source.tracker, skipped=source.skipped)
    snapshot = board.scan()
    entries = (entry for key, entry in snapshot.entries.items() if key.project == project)
    present = {str(entry.file.document.get("source")): entry.key for entry in entries}
    rows: dict[str, Row] = {}
    for row in source.rows:
        if (name := f"{source.tracker}:{row.id}") in present:
            same = snapshot.entries[present[name]].summary.title == one_line(row.title)
            clash = f"{present[name]} has its id but another title. If this is another tracker, use another project"
            report.skipped.append((row.id, f"it was imported before, as {present[name]}" if same else clash))
        elif row.id in rows:
            report.skipped.append((row.id, "its id is used twice"))
        elif reason := _reason_to_skip(row):
            report.skipped.append((row.id, reason))
        else:
            rows[row.id] = row
    # The rows get numbers as labels, because an id with a slash would be read as a task on the board.
    labels = {name: str(place) for place, name in enumerate(rows)}
    links = _without_cycles({name: [b for b in row.blockers if b in rows] for name, row in rows.items()}, report)
    tasks = []
    for name, row in rows.items():
        earlier = {b: present.get(f"{source.tracker}:{b}") for b in row.blockers if b not in rows}
        report.dropped_links += [(name, f"{b} is not a task here") for b, key in earlier.items() if key is None]
        if "held_because" in row.parts:
            report.held.append((name, row.parts["held_because"]))
        keys = {"status": row.status.value, "description": row.parts, "priority": row.priority}
        keys |= {"allow_empty": row.is_parent, "source": f"{source.tracker}:{name}"}
        after = [*(labels[b] for b in links[name]), *(str(key) for key in earlier.values() if key)]
        tasks.append(NewTask(labels[name], one_line(row.title), after, keys))
    add = lay_out if dry_run else add_tasks
    report.added = add(board, project, in_order(tasks))
    return report


def _read(path: Path) -> Source:
    if not path.exists():
        raise BadInput(f"{path} does not exist")
    found = [(tracker, place) for tracker in (taskmaster, beads, backlog) if (place := tracker.locate(path))]
    if len(found) > 1:
        raise BadInput(f"{path} holds several trackers. Name one of: {', '.join(str(place) for _, place in found)}")
    if not found:
        wanted = "Task Master's tasks.json, beads' issues.jsonl (from `bd export`), or Backlog.md's folder"
        raise BadInput(f"{path} holds nothing to import. Name {wanted}")
    tracker, place = found[0]
    source: Source = tracker.read(place)
    return source


def _reason_to_skip(row: Row) -> str | None:
    if not one_line(row.title):
        return "it has no title"
    return "its text is larger than 1 MiB" if len(ascii(row.parts)) > MAX_BYTES - 10_000 else None


def _without_cycles(links: dict[str, list[str]], report: Imported) -> dict[str, list[str]]:
    """Drop links until no cycle is left, and report each one."""
    while True:
        try:
            graphlib.TopologicalSorter(links).prepare()
        except graphlib.CycleError as error:
            blocker, blocked = error.args[1][:2]
            links[blocked] = [name for name in links[blocked] if name != blocker]
            report.dropped_links.append((blocked, f"waiting for {blocker} would close a cycle"))
        else:
            return links
