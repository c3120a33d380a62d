"""Undoes a landed task, with a new task whose work is the inverse commit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from papabot.board.adding import NewFile, add_tasks
from papabot.board.board import Board
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import printable
from papabot.operations.result import TaskResult
from papabot.reports.as_json import Data
from papabot.reports.outcomes import Place
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status, Transition, TransitionCause
from papabot.tasks.plan import NewTask
from papabot.tasks.reverts import reverted_by
from papabot.tasks.snapshot import TaskSnapshot


@dataclass(frozen=True)
class Revert:
    """What undoing a task means, and the task that does it."""

    view: View
    entry: Entry
    commit: str
    dependants: list[Entry]
    # It is None if the revert was not confirmed.
    added: TaskResult | None

    @property
    def data(self) -> Data:
        return (self.added.data if self.added else {}) | {"dependants": [str(e.key) for e in self.dependants]}


def revert(board: Board, id: str, reason: str = "", confirm: bool = True) -> Revert:
    """List the tasks that depend on a landed one. With `confirm`, also add the task that undoes it."""
    view = View(board)
    entry = view.entry(id)
    commit, later = _commit_to_revert(view.snapshot, entry), dependants(view.snapshot, entry.key)
    if (outcome := view.outcome(entry)) and outcome.place is Place.DROPPED:
        raise Refused(f"the work of {entry.key} was dropped, so there is nothing to revert")
    added = TaskResult(board, _add_revert(board, entry.key, reason)) if confirm else None
    return Revert(view, entry, commit, later, added)


def _commit_to_revert(snapshot: TaskSnapshot, entry: Entry) -> str:
    """Return the commit that a revert would undo. Raises Refused if there is none."""
    key = entry.key
    if entry.status is not Status.APPROVED:
        raise Refused(f"{key} is {entry.status}, and has not landed").advising("To stop it", "cancel", key)
    if entry.state.landed is None:
        raise Refused(f"{key} made no commit, so there is nothing to revert")
    if other := reverted_by(snapshot, key):
        rest = ", but has yet to land" if other in snapshot.unfinished else ""
        raise Refused(f"{other} reverts {key} already{rest}")
    return entry.state.landed


def dependants(snapshot: TaskSnapshot, key: Key) -> list[Entry]:
    """Return the tasks that come after this one, directly or not, apart from those cancelled or reverted."""
    successors = defaultdict(list)
    for entry in snapshot.entries.values():
        for before in entry.summary.predecessors:
            successors[before].append(entry.key)
    found, queue = set[Key](), [key]
    while queue:
        new = set(successors[queue.pop()]) - found
        found |= new
        queue += new
    undone = {other for other in found if (by := reverted_by(snapshot, other)) and by not in snapshot.unfinished}
    entries = (snapshot.entries[other] for other in sorted(found - undone))
    return [entry for entry in entries if entry.status is not Status.CANCELLED]


def _add_revert(board: Board, key: Key, reason: str) -> Key:
    """Add the task that undoes this one, and return it. It comes onto the board finished, and lands like any other."""
    board.prepare()
    project = board.projects.open(key.project)
    repository = project.repository
    with board.lock_and_recover(key) as task:
        entry = task.readable_entry()
        commit = _commit_to_revert(board.scan(fresh=True), entry)
        if not repository.resolve(f"{commit}^"):
            raise Refused(f"commit {commit[:10]} of {key} is no longer in {repository.path}")
        title = f'Revert "{repository.log(commit)[0].subject}"'
        # Work is merged from its own parent, so a child of the commit that has its parent's files is its inverse.
        inverse = repository.commit(repository.tree(f"{commit}^"), commit, title)

        def keep_work(made: Sequence[NewFile]) -> None:
            repository.keep_work(project.refs(made[0].key), 1, inverse)
            task.write(task.state.replace(revert=made[0].key.number))

        keys = {
            "description": f"This reverts commit {commit}.\n\n{printable(reason)}".strip(),
            "reverts_commit": commit,
            "group": entry.summary.group,
            "pipeline": [DEV],
            "status": Status.SUCCESS.value,
            "history": _finished_history(key, board.clock()),
        }
        return add_tasks(board, key.project, [NewTask("", title, keys=keys)], before_writing=keep_work)[0].key


def _finished_history(reverted: Key, now: float) -> list[object]:
    started = Transition(at=now, status=Status.RUNNING, by=USER, attempt=1, cause=TransitionCause.CLAIMED)
    ended = started.replace(status=Status.SUCCESS, cause=TransitionCause.STAGE_DONE, note=f"undoes {reverted}")
    return [step.model_dump(mode="json", exclude_none=True) for step in (started, ended)]
