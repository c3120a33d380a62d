"""The life of a task: the table of transitions, and one function for each step."""

from typing import Any

from papabot.core.errors import Refused
from papabot.core.message import Cause, Metadata
from papabot.core.record import COORDINATOR, HAND, USER, Holder, Record, Status, Transition
from papabot.core.settings import Terms
from papabot.core.text import plural
from papabot.core.usage import overrun, total

MAX_CONFLICTS = 10

# What papabot does by itself. A person may ask for any state.
TRANSITIONS = {
    Status.PENDING: {Status.RUNNING},
    Status.RUNNING: {Status.SUCCESS, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.SUCCESS: {Status.APPROVED, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.FAILED: {Status.PENDING, Status.ESCALATED},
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
    return record.but(status=status, history=(*record.history, step))


def claim(record: Record, holder: Holder, now: float, *, clean: bool) -> Record:
    """Start the next attempt. A clean one sets the earlier work aside."""
    return _move(
        record,
        Status.RUNNING,
        holder.executor,
        "",
        now,
        attempt=record.attempt + 1,
        holder=holder,
        spent=record.attempt if clean else record.spent,
        work=None,
        approval=False,
    )


def submit(record: Record, work: str | None, summary: str, now: float) -> Record:
    return _move(record, Status.SUCCESS, record.worker or USER, summary, now, work=work, summary=summary)


def charge(record: Record, reply: Metadata) -> Record:
    """An attempt is paid for whether or not it still counts."""
    usage, charged = (total([sum_, reply.usage]) for sum_ in (record.usage, record.charged))
    return record.but(usage=usage, charged=charged, filtered=record.filtered + sum(reply.filtered.values()))


def fail(record: Record, cause: Cause, reason: str, by: str, now: float, terms: Terms) -> Record:
    """End an attempt, or turn down its work."""
    record = record.but(approval=False)
    if cause is Cause.FAILED:
        return _move(record, Status.FAILED, by, reason, now, failures=record.failures + 1, feedback=reason)
    if cause is Cause.BUDGET:
        return _move(record, Status.ESCALATED, by, reason, now)
    if cause is Cause.CONFLICT:
        record = record.but(conflicts=record.conflicts + 1, feedback=reason)
        if record.conflicts > MAX_CONFLICTS:
            return _move(record, Status.ESCALATED, by, f"over {MAX_CONFLICTS} conflicts: {reason}", now)
    return _requeue(record, by, reason, now, terms)


def retry(record: Record, now: float, terms: Terms) -> Record:
    """What follows `failed`."""
    reason, left = record.feedback or record.note, terms.max_attempts - record.failures
    if left <= 0:
        note = f"gave up after {plural(record.failures, 'failed attempt')}: {reason}"
        return _move(record, Status.ESCALATED, COORDINATOR, note, now)
    return _requeue(
        record, COORDINATOR, reason if terms.once else f"retry; {plural(left, 'attempt')} left", now, terms
    )


def _requeue(record: Record, by: str, note: str, now: float, terms: Terms) -> Record:
    if terms.once:
        return _move(record, Status.ESCALATED, by, f"runs only once: {note}", now)
    if reason := overrun(record.charged, terms.token_limit, terms.cost_limit):
        return _move(record, Status.ESCALATED, by, reason, now)
    return _move(record, Status.PENDING, by, note, now)


def land(record: Record, commit: str | None, now: float) -> Record:
    note = f"landed as {commit[:10]}" if commit else "nothing to land"
    note += "" if record.checked else ", unchecked"
    changes = {"landed": commit, "spent": record.attempt, "work": None, "feedback": "", "advice": ""}
    return _move(record, Status.APPROVED, COORDINATOR, note, now, approval=False, **changes)


def set_aside(record: Record) -> Record:
    """The work so far stays under its refs, but is never resumed or landed."""
    return record.but(spent=record.attempt, work=None, feedback="")


def request(record: Record, status: Status, by: str, note: str, now: float) -> Record:
    """A person asks for a state, by a command or by a hand edit."""
    match status:
        case Status.PENDING:
            fresh = {
                "failures": 0,
                "conflicts": 0,
                "charged": None,
                "approval": False,
                "advice": note or record.advice,
            }
            return _move(record, status, by, note or "retry with a fresh budget", now, **fresh)
        case Status.RUNNING:
            return claim(record, Holder(executor=by), now, clean=True)
        case Status.SUCCESS if record.status is Status.PENDING:
            # An outside agent passed through running/ faster than anyone looked.
            return submit(request(record, Status.RUNNING, by, note, now), None, note, now)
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
