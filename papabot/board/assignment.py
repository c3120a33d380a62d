"""Gathering all that an attempt needs to know."""

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import one_line
from papabot.scheduling.desk import Brief, Ticket
from papabot.tasks.entry import Entry
from papabot.tasks.snapshot import Snapshot

SUMMARY_CHARACTERS = 600


def next_brief(board: Board, snapshot: Snapshot, entry: Entry, executor: str, agent: str | None) -> Brief:
    """For the attempt that a claim would start now."""
    record, rules = entry.record, entry.rules(board.settings)
    project, role = board.projects.open(entry.key.project), entry.gist.profile.role(board.settings)
    command = entry.task.run if role == DEV else None
    plan = entry.file.document.get("plan")
    return Brief(
        ticket=Ticket(key=entry.key, attempt=record.attempt + 1),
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
        earlier_work=None if command else project.work(entry.key, record),
        predecessors=tuple(_summary(snapshot, key) for key in entry.gist.predecessors),
        summary=record.summary,
        findings=record.findings,
        feedback=record.feedback,
        advice=record.advice,
        question=record.question,
        charged=record.charged,
        plan=plan if isinstance(plan, str) else None,
    )


def _summary(snapshot: Snapshot, key: Key) -> str:
    entry, record = snapshot.entries.get(key), snapshot.record(key)
    summary = one_line(record.summary, SUMMARY_CHARACTERS) if record else ""
    return ": ".join(part for part in (str(key), entry.task.title if entry else "", summary) if part)
