"""Gathers everything that an attempt needs to know."""

from papabot.board.board import Board
from papabot.core.check_results import Step
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import one_line
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.snapshot import TaskSnapshot

SUMMARY_CHARACTERS = 600


def next_assignment(board: Board, snapshot: TaskSnapshot, entry: Entry, executor: str, agent: str | None) -> Assignment:
    """Return the assignment of the attempt that a claim would start now. Raises MissingWork."""
    state, rules = entry.state, entry.rules(board.settings)
    project, role = board.projects.open(entry.key.project), entry.summary.requirements.role(board.settings) or DEV
    command = entry.task.run if role == DEV else None
    plan = entry.file.document.get("plan")
    red = board.projects.state(project.name).red_head
    if red and red.result.failed and red.result.failed.step is Step.SETUP:
        # The task may be the one that repairs the setup, so it must be able to start.
        rules = rules.replace(setup=None)
    return Assignment(
        attempt_id=AttemptId(key=entry.key, attempt=state.attempt + 1),
        executor=executor,
        agent=agent,
        role=board.roles.get(role),
        title=entry.task.title,
        text=entry.task.text,
        run=command,
        rules=rules,
        repository=project.repository.path,
        branch=project.branch,
        base=board.projects.head(project),
        refs=project.refs(entry.key),
        earlier_work=None if command else project.work(entry.key, state),
        predecessors=tuple(_summary(snapshot, key) for key in entry.summary.predecessors),
        summary=state.summary,
        findings=state.findings,
        feedback=state.feedback,
        user_notes=state.user_notes,
        question=state.question,
        budget_usage=state.budget_usage,
        red_head=red.result.feedback if red else "",
        checks_confirmed=state.checks_confirmed,
        is_guarded=entry.is_guarded,
        guard_failure=state.guard_failure,
        guard_approval=state.guard_approval,
        plan=plan if isinstance(plan, str) else None,
    )


def _summary(snapshot: TaskSnapshot, key: Key) -> str:
    entry, state = snapshot.entries.get(key), snapshot.state(key)
    summary = one_line(state.summary, SUMMARY_CHARACTERS) if state else ""
    return ": ".join(part for part in (str(key), entry.task.title if entry else "", summary) if part)
