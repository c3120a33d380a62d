"""Gathers everything that an attempt needs to know."""

import heapq
import itertools
from collections.abc import Container, Iterable
from contextlib import suppress

from papabot.board.board import Board
from papabot.board.reruns import start_of_rerun
from papabot.core.check_results import Step
from papabot.core.markdown import fenced
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import abridged, one_line
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status, TransitionCause
from papabot.tasks.reverts import reverted_by
from papabot.tasks.sessions import resumable_session
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import EarlyBase, TaskState, WorkSummary
from papabot.vcs.git import GitError
from papabot.vcs.merge import merge
from papabot.vcs.review_diff import review_diff
from papabot.workspace.projects import Project

SUMMARY_CHARACTERS = 600
REQUEST_CHARACTERS = 20_000
_BRIEF_CHARACTERS = 200
_MOST_LISTED = 12
_BY_HAND = "the person who set the task worked on it by hand, so undo none of that without a reason"
_BUILT_ON_IT = " (already built on this work, and redone if a change breaks it)"
_ROUTINE = (TransitionCause.CLAIMED, TransitionCause.RETRY, TransitionCause.CHECKS_PASSED, TransitionCause.REFERRED)
_WITH_OUTPUT = (
    TransitionCause.FAILED,
    TransitionCause.BROKEN_RULE,
    TransitionCause.MESSAGE,
    TransitionCause.REPAIR,
    TransitionCause.PREDECESSOR_CHANGED,
)


def next_assignment(
    board: Board, snapshot: TaskSnapshot, entry: Entry, executor: str, agent: str | None, early: EarlyBase | None = None
) -> Assignment:
    """Return the assignment of the attempt that a claim would start now, on the head or early. Raises MissingWork."""
    state, rules = entry.state, entry.rules(board.settings)
    project, role = board.projects.open_for(entry), entry.summary.requirements.role(board.settings) or DEV
    command = entry.command if role == DEV else None
    plan = entry.file.document.get("plan")
    head, group = board.projects.head(project), project.started_group()
    base = early.commit if early else head
    red = board.projects.state(project.name).red_head_of(group)
    red = red if red and red.result.base == head else None
    if entry.task.generated_for.merge:
        # The project's branch may bring changes to any path. The landing judges what the agent adds to them.
        rules = rules.replace(protect=())
    if red and red.result.failed and red.result.failed.step is Step.SETUP:
        # The task may be the one that repairs the setup, so it must be able to start.
        rules = rules.replace(setup=None)
    told = state if state.may_have_work else state.reset(WorkSummary)
    unlanded = {Key.parse(name) for name in early.works} if early else set()
    beside, later = _other_tasks(snapshot, entry)
    origin = board.threads.origin(entry)
    failed = next((step for step in reversed(state.history) if step.cause in _WITH_OUTPUT), None)
    changes = _predecessor_changes(project, snapshot, state.built_on, early) if role == DEV else ""
    if command:
        earlier_work = start_of_rerun(project, entry, base)
    else:
        earlier_work = project.work(entry.key, state) or project.given_work(entry, base)
    return Assignment(
        attempt_id=AttemptId(key=entry.key, attempt=state.attempt + 1),
        executor=executor,
        agent=agent,
        role=board.roles.get(role),
        title=entry.task.title,
        text=_text(entry),
        run=command,
        rules=rules,
        repository=project.repository.path,
        branch=project.base.branch if project.group and not group else project.branch,
        base=base,
        head=head,
        refs=project.refs(entry.key),
        earlier_work=earlier_work,
        predecessors=_landed(snapshot, entry, unlanded),
        unlanded=tuple(_described(snapshot, key, SUMMARY_CHARACTERS) for key in sorted(unlanded)[-_MOST_LISTED:]),
        predecessor_changes=changes,
        merges_base=bool(entry.task.generated_for.merge),
        request=abridged(origin.request, REQUEST_CHARACTERS),
        planner_remarks=origin.remarks,
        beside=_titles(other for other in beside if other.key not in unlanded),
        later=_titles(later, built_on=entry.key),
        attempts=(*_reverted(snapshot, entry), *_attempts(state)),
        summary=told.summary,
        update=told.update,
        commit_message=told.commit_message,
        message_refused=state.message_refused,
        concerns=tuple(concern.text for concern in told.concerns if not concern.risk),
        log=board.workspace.log(entry.key, failed.attempt) if failed else None,
        reasoning=state.reasoning,
        findings=state.findings,
        feedback=state.feedback,
        user_notes=state.user_notes,
        question=state.question,
        budget_usage=state.budget_usage,
        session=None if changes else resumable_session(state, role, agent),
        red_head=red.result.feedback if red else "",
        guard_review=state.guard_review,
        plan=plan if isinstance(plan, str) else None,
    )


def _text(entry: Entry) -> str:
    if entry.command or not entry.task.run:
        return entry.task.text
    return (
        f"{entry.task.text}\n\nThis command has done the task, but its work failed the checks:\n\n"
        f"{fenced(entry.task.run)}\n\nThe task now is to keep what it changed, and to make the rest fit."
    ).strip()


def _predecessor_changes(project: Project, snapshot: TaskSnapshot, old: EarlyBase | None, new: EarlyBase | None) -> str:
    """Return, as a diff, what has become of the unlanded work that the task's earlier work was built on."""
    repository, parts = project.repository, []
    for name, was in old.works.items() if old else ():
        state = snapshot.state(Key.parse(name))
        landed = state.landed_work if state and state.status is Status.APPROVED else None
        now = (new and new.works.get(name)) or landed or ""
        # git may have collected a commit that no ref keeps any more.
        with suppress(GitError):
            if was and not now:
                parts.append(f"# {name} is no longer there\n{review_diff(repository.git, was, f'{was}^')}")
            elif now != was:
                parent = repository.git("rev-parse", f"{now}^")
                patch = review_diff(repository.git, merge(repository, was, parent).tree if was else parent, now)
                parts += [f"# {name}\n{_why_changed(state or TaskState())}{patch}"] if patch else []
    return "\n".join(parts)


def _why_changed(state: TaskState) -> str:
    """Return what a predecessor was asked to change, and what it says that it did, as comment lines."""
    texts = {"Its review asked": state.findings, "A person said": state.user_notes, "It now says": state.update}
    return "".join(f"# {label}: {one_line(text, SUMMARY_CHARACTERS)}\n" for label, text in texts.items() if text)


def _other_tasks(snapshot: TaskSnapshot, entry: Entry) -> tuple[Iterable[Entry], Iterable[Entry]]:
    """Return the open tasks beside this one, and those after it.

    Those beside it are the rest of its group. With no group, they are those of its project that could run with it.
    """
    unfinished, own = snapshot.unfinished, entry.key
    later = {key for key, other in unfinished.items() if own in other.summary.predecessors}
    others: Iterable[Key] = itertools.chain(snapshot.under_way, snapshot.ready_keys)
    if group := entry.summary.group:
        others = [key for key in snapshot.graph.order if key in unfinished and unfinished[key].summary.group == group]
        # Predecessors come first in that order, so one pass also finds the tasks that wait for it indirectly.
        for key in others:
            if not later.isdisjoint(unfinished[key].summary.predecessors):
                later.add(key)
    beside = (key for key in others if key != own and key.project == own.project and key not in later)
    return (unfinished[key] for key in beside), (unfinished[key] for key in sorted(later))


def _titles(entries: Iterable[Entry], built_on: Key | None = None) -> tuple[str, ...]:
    """List the first of these tasks, and mark those that have started on the unlanded work of `built_on`."""

    def remark(entry: Entry) -> str:
        base = entry.state.built_on if built_on and entry.summary.has_state else None
        return _BUILT_ON_IT if base and str(built_on) in base.works else ""

    first = sorted(itertools.islice(entries, _MOST_LISTED), key=lambda entry: entry.key)
    return tuple(f"{e.key}: {one_line(e.summary.title, _BRIEF_CHARACTERS)}{remark(e)}" for e in first)


def _attempts(state: TaskState) -> tuple[str, ...]:
    """Say what became of the latest attempts on the work that is being resumed."""
    notes: dict[int, list[str]] = {}
    roles = {step.attempt: f" ({step.role})" for step in state.history if step.role}
    for step in state.history:
        if not (state.resume_after_attempt < step.attempt <= state.attempt and step.note):
            continue
        if step.by == USER and step.cause is TransitionCause.CLAIMED:
            notes.setdefault(step.attempt, []).append(_BY_HAND)
        # Answers and a person's words have a section of their own, where they stand whole.
        elif step.by != USER and step.cause not in (*_ROUTINE, TransitionCause.ANSWERED):
            notes.setdefault(step.attempt, []).append(step.note.rstrip("."))
    return tuple(
        f"Attempt {number}{roles.get(number, '')}: {'; then '.join(steps)}" for number, steps in notes.items()
    )[-_MOST_LISTED:]


def _reverted(snapshot: TaskSnapshot, entry: Entry) -> tuple[str, ...]:
    """Say why the task's earlier commit was reverted, if it is being done anew after that."""
    revert = entry.state.revert and snapshot.entries.get(Key(entry.key.project, entry.state.revert))
    if not revert or revert.status is Status.CANCELLED:
        return ()
    return (f"It landed before, and {revert.key} undid it: {one_line(revert.task.text, SUMMARY_CHARACTERS)}",)


def _landed(snapshot: TaskSnapshot, entry: Entry, unlanded: Container[Key]) -> tuple[str, ...]:
    """Describe the task's predecessors, and more briefly the latest of the other tasks that its group has landed."""
    before, group = entry.summary.predecessors, entry.summary.group
    members = (other for other in snapshot.entries.values() if other.summary.group == group) if group else ()
    others = (
        other
        for other in members
        if other.status is Status.APPROVED and other.summary.landed and other.key.project == entry.key.project
        if other.key not in before and not reverted_by(snapshot, other.key)
    )
    latest = heapq.nlargest(_MOST_LISTED, others, key=lambda other: other.since)
    return (
        *(_described(snapshot, key, SUMMARY_CHARACTERS) for key in before if key not in unlanded),
        *(_described(snapshot, other.key, _BRIEF_CHARACTERS) for other in reversed(latest)),
    )


def _described(snapshot: TaskSnapshot, key: Key, limit: int) -> str:
    """Return a finished task's id, title and summary, and on a second line what its agents noted."""
    entry, state = snapshot.entries.get(key), snapshot.state(key) or TaskState()
    # The text of a revert holds the person's reason for it.
    summary = entry.task.text if entry and entry.task.reverts_commit else state.summary
    line = ": ".join(filter(None, [str(key), entry.task.title if entry else "", one_line(summary, limit)]))
    notes = one_line(" ".join(concern.text for concern in state.concerns if not concern.risk), limit)
    return f"{line}\n  Noted: {notes}" if notes else line
