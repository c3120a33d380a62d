"""The life of a task: the table of transitions, and one function for each step."""

from typing import Any

from papabot.core.errors import Refused
from papabot.core.message import Cause, Message, Metadata
from papabot.core.report import Report
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import Terms
from papabot.core.text import plural
from papabot.core.usage import overrun, total
from papabot.tasks.state import COORDINATOR, HAND, USER, Holder, Record, Status, Transition

MAX_CONFLICTS = 10
MAX_REFERRALS = 2

# What papabot does by itself. A person may ask for any state.
TRANSITIONS = {
    Status.PENDING: {Status.RUNNING},
    Status.RUNNING: {Status.SUCCESS, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.SUCCESS: {Status.APPROVED, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.FAILED: {Status.PENDING, Status.ESCALATED},
    Status.ESCALATED: {Status.PENDING},
}


def check_transition(old: Record, new: Record) -> None:
    if new.attempt < old.attempt or new.history[: len(old.history)] != old.history:
        raise Refused("the task changed meanwhile")
    status = old.status
    for step in new.history[len(old.history) :]:
        if step.by not in (HAND, USER) and step.status not in TRANSITIONS.get(status, ()):
            raise Refused(f"a task cannot go from {status} to {step.status}")
        status = step.status
    if status is not new.status:
        raise Refused(f"a task cannot become {new.status} without a transition")


def _move(record: Record, status: Status, by: str, note: str, now: float, **changes: Any) -> Record:
    record = record.but(**{"holder": None, "waiting": None, "candidate": None, **changes})
    line = note.strip().partition("\n")[0]
    step = Transition(at=round(now, 3), status=status, by=by, attempt=record.attempt, note=line)
    if holder := record.holder:
        step = step.but(role=None if holder.role == DEV else holder.role, agent=holder.agent)
    return record.but(status=status, history=(*record.history, step))


def claim(record: Record, holder: Holder, now: float, *, clean: bool, why: str = "") -> Record:
    """Start the next attempt. A clean one sets the earlier work aside."""
    record = record.but(attempt=record.attempt + 1, spent=record.attempt if clean else record.spent, work=None)
    if holder.edits:
        record = record.but(reviewers=())
    stage = record.stage if holder.role == REQUIREMENT else holder.role
    return _move(record, Status.RUNNING, holder.executor, why, now, holder=holder, stage=stage, approval=False)


def submit(record: Record, work: str | None, reply: Message, now: float, terms: Terms) -> Record:
    """A stage is over. The task goes on to the next, back to dev, to the coordinator, or to a person."""
    record = _submit(record, work, reply, now, terms)
    if record.status is Status.SUCCESS or reply.msg_type == "query":
        return record
    return record.but(history=(*record.history[:-1], record.history[-1].but(passed=True)))


def _submit(record: Record, work: str | None, reply: Message, now: float, terms: Terms) -> Record:
    role, by = record.holder.role if record.holder else DEV, record.worker or USER
    report = reply.metadata.report or Report()
    if reply.msg_type == "query":
        return ask(record, reply.content, by, now)
    if role == REQUIREMENT:
        return _onward(_answered(record, reply.content), by, f"answered: {reply.content}", now, terms)
    record = record.but(work=work, feedback="", summary=reply.content if role == DEV else record.summary)
    if role != DEV and report.verdict == "revise":
        findings = "\n".join(filter(None, [reply.content, *map(str, report.findings)])) or "no reason was given"
        record = record.but(stage=DEV, rounds=record.rounds + 1, findings=findings, reviewers=())
        if record.rounds >= terms.max_rounds:
            return _move(
                record,
                Status.ESCALATED,
                by,
                f"{role} still objects after {plural(record.rounds, 'round')}: {findings}",
                now,
            )
        return _requeue(record, by, f"{role} asks for a revision: {findings}", now, terms)
    if role != DEV and report.verdict:
        record = record.but(reviewers=(*record.reviewers, f"{by} ({role})"))
    later = terms.pipeline[terms.pipeline.index(role) + 1 :] if role in terms.pipeline else terms.pipeline
    if later:
        return _onward(record.but(stage=later[0]), by, f"{role} is done; next is {later[0]}", now, terms)
    return _move(record, Status.SUCCESS, by, reply.content, now, stage=DEV)


def ask(record: Record, question: str, by: str, now: float) -> Record:
    """Park the task. Once the requirement role has handed a question back, only a person gets the next."""
    referrals = MAX_REFERRALS if record.question else record.referrals
    return _move(record, Status.ESCALATED, by, f"asks: {question}", now, question=question, referrals=referrals)


def refer(record: Record, now: float) -> Record:
    note = f"its question goes to the {REQUIREMENT} role"
    return _move(record, Status.PENDING, COORDINATOR, note, now, referrals=record.referrals + 1)


def answer(record: Record, text: str, now: float) -> Record:
    return _move(_answered(record, text), Status.PENDING, USER, f"answered: {text}", now)


def _answered(record: Record, text: str) -> Record:
    return record.but(question="", advice=f"{record.advice}\n\nQuestion: {record.question}\nAnswer: {text}".strip())


def charge(record: Record, reply: Metadata) -> Record:
    """An attempt is paid for whether or not it still counts."""
    usage, charged = (total([sum_, reply.usage]) for sum_ in (record.usage, record.charged))
    return record.but(usage=usage, charged=charged, filtered=record.filtered + sum(reply.filtered.values()))


def fail(record: Record, cause: Cause, reason: str, by: str, now: float, terms: Terms) -> Record:
    """End an attempt, or turn down its work."""
    record = record.but(approval=False)
    if record.question and record.status is Status.RUNNING and cause in (Cause.FAILED, Cause.BUDGET):
        return ask(record, record.question, by, now)
    if cause in (Cause.RED, Cause.CONFLICT):
        record = record.but(stage=DEV)
    if cause in (Cause.FAILED, Cause.RED):
        return _move(record, Status.FAILED, by, reason, now, failures=record.failures + 1, feedback=reason)
    if cause is Cause.BUDGET:
        return _move(record, Status.ESCALATED, by, reason, now)
    if cause is Cause.CONFLICT:
        record = record.but(conflicts=record.conflicts + 1, feedback=reason)
        if record.conflicts > MAX_CONFLICTS:
            return _move(record, Status.ESCALATED, by, f"over {MAX_CONFLICTS} conflicts: {reason}", now)
    record = _requeue(record, by, reason, now, terms)
    # Whoever could not start it may have stopped for good, and `status` must still know why.
    return record.but(waiting=record.note) if cause is Cause.UNAVAILABLE and record.status is Status.PENDING else record


def retry(record: Record, now: float, terms: Terms) -> Record:
    """What follows `failed`."""
    reason, left = record.feedback or record.note, terms.max_attempts - record.failures
    if left <= 0:
        note = f"gave up after {plural(record.failures, 'failed attempt')}: {reason}"
        return _move(record, Status.ESCALATED, COORDINATOR, note, now)
    return _requeue(record, COORDINATOR, reason if terms.once else f"retry; {plural(left, 'attempt')} left", now, terms)


def _requeue(record: Record, by: str, note: str, now: float, terms: Terms) -> Record:
    if terms.once and record.stage in ("", DEV):
        return _move(record, Status.ESCALATED, by, f"runs only once: {note}", now)
    return _onward(record, by, note, now, terms)


def _onward(record: Record, by: str, note: str, now: float, terms: Terms) -> Record:
    if reason := overrun(record.charged, terms.token_limit, terms.cost_limit):
        return _move(record, Status.ESCALATED, by, reason, now)
    return _move(record, Status.PENDING, by, note, now)


def land(record: Record, commit: str | None, now: float) -> Record:
    note = f"landed as {commit[:10]}" if commit else "nothing to land"
    note += "" if record.checked else ", unchecked"
    return _move(_spent(record), Status.APPROVED, COORDINATOR, note, now, landed=commit, approval=False, advice="")


def set_aside(record: Record) -> Record:
    """The work so far stays under its refs, but is never resumed or landed."""
    return _spent(record).but(kept=record.attempt)


def _spent(record: Record) -> Record:
    return record.but(spent=record.attempt, work=None, feedback="", findings="", stage="")


def request(record: Record, status: Status, by: str, note: str, now: float) -> Record:
    """A person asks for a state, by a command or by a hand edit."""
    if status is not Status.PENDING and status is not Status.ESCALATED:
        record = record.but(question="")
    # Between stages it holds good work. Otherwise, whoever claims it with `mv` brings their own.
    midway = record.stage not in ("", DEV) or bool(record.history and record.history[-1].passed)
    if (
        status is Status.SUCCESS
        or status is Status.APPROVED
        or (status is Status.PENDING and note and not record.question)
    ):
        record = record.but(stage=DEV if record.attempt > record.spent else "")
    match status:
        case Status.PENDING:
            if record.question and note:
                record = _answered(record, note)
            elif note:
                record = record.but(advice=f"{record.advice}\n\n{note}".strip())
            fresh = {"failures": 0, "conflicts": 0, "rounds": 0, "referrals": 0, "charged": None}
            record = record.but(question="", approval=False)
            return _move(record, status, by, note or "retry with a fresh budget", now, **fresh)
        case Status.RUNNING:
            return claim(record, Holder(executor=by, role=record.stage or DEV), now, clean=not midway)
        case Status.SUCCESS if record.status is Status.PENDING and not midway:
            # An outside agent passed through running/ faster than anyone looked.
            return _move(request(record, Status.RUNNING, by, note, now), status, by, note, now)
        case Status.SUCCESS if record.status is Status.APPROVED:
            return _move(record, status, by, note, now, approval=True)
        case Status.FAILED:
            return fail(record, Cause.FAILED, note or "marked as failed by a person", by, now, Terms())
        case Status.APPROVED if record.attempt > record.spent:
            note = note or "approved; its work lands once it passes the checks"
            return _move(record, Status.SUCCESS, by, note, now, approval=True)
        case Status.APPROVED:
            return _move(record, status, by, note or "taken as done", now, checked=False)
        case _:
            return _move(record, status, by, note, now)
