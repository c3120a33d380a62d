"""Adds the tasks that an agent has proposed. This is the only way in which they reach the board.

A proposal is stored in the same write that ends its attempt, and is removed only once its tasks exist. So whoever
holds the task's lock after a crash can finish the job, and every step is safe to repeat.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from papabot.board.adding import NewFile, add_tasks, finish_adding
from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.core.errors import BadInput, Refused
from papabot.core.group_names import new_group
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.strict_json import render
from papabot.core.text import abridged, listed, one_line
from papabot.core.times import format_instant
from papabot.process import files
from papabot.scheduling.groups import group_name
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, Status, TransitionCause
from papabot.tasks.plan import NewTask, many
from papabot.tasks.proposals import title_key, with_remarks, without_known
from papabot.tasks.state import Proposal

# What a person has demanded of a task holds for its parts, or a split would be a way around it.
_INHERITED = ("protect", "enforced_rules", "pipeline", "priority")
_WHOLE_TASK_CHARACTERS = 20_000


def add_proposals(board: Board, task: LockedTask) -> None:
    """Add what the locked task has proposed. If that raises, the proposal stays with the task for another try."""
    while task.entry and task.state.proposals_to_add:
        proposal = task.state.proposals_to_add[0]
        try:
            added = _add(board, task, task.entry, proposal)
        except BadInput as error:
            titles = listed((new.title for new in proposal.tasks), len(proposal.tasks))
            reason = f"its proposal was not added: {error}. It named: {titles}"
            state = with_remarks(task.state, DEV, [reason])
            if proposal.is_split and state.status is Status.PENDING:
                now = board.clock()
                state = lifecycle.move(state, Status.ESCALATED, TransitionCause.SPLIT, COORDINATOR, reason, now)
        else:
            if proposal.is_split:
                _wait_for_parts(task, added)
            state = task.state
        task.write(state.replace(proposals_to_add=state.proposals_to_add[1:]))


def _add(board: Board, task: LockedTask, entry: Entry, proposal: Proposal) -> list[Key]:
    """Return the ids of the proposal's tasks, having added them unless that was done before."""
    project = entry.key.project
    finish_adding(board, project)
    snapshot, noted = board.scan(fresh=True), [Key(project, number) for number in proposal.numbers]
    # Ids are never used twice, and a batch is written whole, so one task shows that all were added.
    if found := [key for key in noted if key in snapshot.entries or key in snapshot.unreadable]:
        return found

    def note_numbers(made: Sequence[NewFile]) -> None:
        first = proposal.replace(numbers=tuple(file.key.number for file in made))
        task.write(task.state.replace(proposals_to_add=(first, *task.state.proposals_to_add[1:])))

    def not_yet_known(tasks: Sequence[NewTask]) -> Sequence[NewTask]:
        # A cancelled task counts, since a person has turned that down. A part means something only within its task.
        others = (e for e in board.scan(fresh=True).entries.values() if e.key.project == project)
        known = {title_key(e.summary.title): str(e.key) for e in others if e.status is not Status.APPROVED}
        return tasks if proposal.is_split else without_known(tasks, known)

    title = board.filter(project)(proposal.tasks[0].title)
    group = (proposal.is_split and group_name(entry)) or new_group(title)
    tasks = [_new_task(entry, proposal, new, group, board.clock()) for new in proposal.tasks]
    return [file.key for file in add_tasks(board, project, tasks, select=not_yet_known, before_writing=note_numbers)]


def _new_task(entry: Entry, proposal: Proposal, new: NewTask, group: str, now: float) -> NewTask:
    description = new.keys["description"] or new.title
    parts: dict[str, Any] = dict(description) if isinstance(description, dict) else {"objective": description}
    keys: dict[str, Any] = {"group": group, "generated_for": {"proposed_by": str(entry.key)}}
    after = list(new.after)
    if proposal.is_split:
        whole = abridged(f"{entry.task.title}\n\n{entry.task.text}".strip(), _WHOLE_TASK_CHARACTERS)
        parts["part_of"] = f"This is one part of {entry.key}, which follows. Do only this part.\n\n{whole}"
        keys |= {name: entry.document.get(name) for name in _INHERITED}
        after += map(str, entry.summary.predecessors)
        note = f'"{new.title}" is split off from {entry.key} by {proposal.by}: {proposal.summary}'
    else:
        why = new.keys["description"] and next(iter(parts.values()))
        note = f'"{new.title}" is proposed by {entry.key} ({proposal.by}): {why or proposal.summary}'
    step = {"at": format_instant(now), "status": Status.ESCALATED.value, "by": COORDINATOR}
    step |= {"cause": TransitionCause.PROPOSED.value, "note": one_line(note, 500).removesuffix(":")}
    return replace(new, after=after, keys=keys | {"description": parts, "status": step["status"], "history": [step]})


def _wait_for_parts(task: LockedTask, parts: Sequence[Key]) -> None:
    """Make the parts the task's predecessors. They may leave it nothing to do."""
    entry = task.readable_entry()
    file, new = entry.file, [str(key) for key in parts if key not in entry.summary.predecessors]
    document = file.document | {"depends_on": [*many(file.document.get("depends_on")), *new], "allow_empty": True}
    document |= {"group": group} if (group := group_name(entry)) else {}
    if document != file.document and not files.replace_if_unchanged(file.path, file.raw, render(document)):
        raise Refused(f"the file of {entry.key} was changed while its parts were added")
    task.reload()
