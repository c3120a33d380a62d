"""The life of a task: the table of transitions, and one function for each step."""

from typing import Any

from papabot.core.errors import Refused
from papabot.core.message import Cause, Message, Metadata
from papabot.core.report import Report
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import TaskSettings
from papabot.core.text import plural
from papabot.core.usage import overrun, total
from papabot.tasks.state import COORDINATOR, HAND, USER, Claim, Status, TaskState, Transition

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


def check_transition(old: TaskState, new: TaskState) -> None:
    if new.attempt < old.attempt or new.history[: len(old.history)] != old.history:
        raise Refused("the task changed meanwhile")
    status = old.status
    for step in new.history[len(old.history) :]:
        if step.by not in (HAND, USER) and step.status not in TRANSITIONS.get(status, ()):
            raise Refused(f"a task cannot go from {status} to {step.status}")
        status = step.status
    if status is not new.status:
        raise Refused(f"a task cannot become {new.status} without a transition")


def _move(state: TaskState, status: Status, by: str, note: str, now: float, **changes: Any) -> TaskState:
    state = state.replace(**{"claim": None, "waiting": None, "candidate": None, **changes})
    line = note.strip().partition("\n")[0]
    step = Transition(at=round(now, 3), status=status, by=by, attempt=state.attempt, note=line)
    if claim := state.claim:
        step = step.replace(role=None if claim.role == DEV else claim.role, agent=claim.agent)
    return state.replace(status=status, history=(*state.history, step))


def claim(state: TaskState, claim: Claim, now: float, *, clean: bool, why: str = "") -> TaskState:
    """Start the next attempt. A clean one sets the earlier work aside."""
    state = state.replace(
        attempt=state.attempt + 1,
        resume_after_attempt=state.attempt if clean else state.resume_after_attempt,
        work=None,
    )
    if claim.edits:
        state = state.replace(reviewers=())
    stage = state.stage if claim.role == REQUIREMENT else claim.role
    return _move(state, Status.RUNNING, claim.executor, why, now, claim=claim, stage=stage, approval=False)


def submit(state: TaskState, work: str | None, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    """A stage is over. The task goes on to the next, back to dev, to the coordinator, or to a person."""
    state = _submit(state, work, reply, now, rules)
    if state.status is Status.SUCCESS or reply.msg_type == "query":
        return state
    return state.replace(history=(*state.history[:-1], state.history[-1].replace(passed=True)))


def _submit(state: TaskState, work: str | None, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    role, by = state.claim.role if state.claim else DEV, state.worker or USER
    report = reply.metadata.report or Report()
    if reply.msg_type == "query":
        return ask(state, reply.content, by, now)
    if role == REQUIREMENT:
        return _onward(_answered(state, reply.content), by, f"answered: {reply.content}", now, rules)
    state = state.replace(work=work, feedback="", summary=reply.content if role == DEV else state.summary)
    if role != DEV and report.verdict == "revise":
        findings = "\n".join(filter(None, [reply.content, *map(str, report.findings)])) or "no reason was given"
        state = state.replace(stage=DEV, rounds=state.rounds + 1, findings=findings, reviewers=())
        if state.rounds >= rules.max_rounds:
            return _move(
                state,
                Status.ESCALATED,
                by,
                f"{role} still objects after {plural(state.rounds, 'round')}: {findings}",
                now,
            )
        return _requeue(state, by, f"{role} asks for a revision: {findings}", now, rules)
    if role != DEV and report.verdict:
        state = state.replace(reviewers=(*state.reviewers, f"{by} ({role})"))
    later = rules.pipeline[rules.pipeline.index(role) + 1 :] if role in rules.pipeline else rules.pipeline
    if later:
        return _onward(state.replace(stage=later[0]), by, f"{role} is done; next is {later[0]}", now, rules)
    return _move(state, Status.SUCCESS, by, reply.content, now, stage=DEV)


def ask(state: TaskState, question: str, by: str, now: float) -> TaskState:
    """Park the task. Once the requirement role has handed a question back, only a person gets the next."""
    referrals = MAX_REFERRALS if state.question else state.referrals
    return _move(state, Status.ESCALATED, by, f"asks: {question}", now, question=question, referrals=referrals)


def refer(state: TaskState, now: float) -> TaskState:
    note = f"its question goes to the {REQUIREMENT} role"
    return _move(state, Status.PENDING, COORDINATOR, note, now, referrals=state.referrals + 1)


def answer(state: TaskState, text: str, now: float) -> TaskState:
    return _move(_answered(state, text), Status.PENDING, USER, f"answered: {text}", now)


def _answered(state: TaskState, text: str) -> TaskState:
    return state.replace(
        question="", user_notes=f"{state.user_notes}\n\nQuestion: {state.question}\nAnswer: {text}".strip()
    )


def charge(state: TaskState, reply: Metadata) -> TaskState:
    """An attempt is paid for whether or not it still counts."""
    usage, charged = (total([sum_, reply.usage]) for sum_ in (state.usage, state.budget_usage))
    return state.replace(usage=usage, budget_usage=charged, filtered=state.filtered + sum(reply.filtered.values()))


def fail(state: TaskState, cause: Cause, reason: str, by: str, now: float, rules: TaskSettings) -> TaskState:
    """End an attempt, or turn down its work."""
    state = state.replace(approval=False)
    if state.question and state.status is Status.RUNNING and cause in (Cause.FAILED, Cause.BUDGET):
        return ask(state, state.question, by, now)
    if cause in (Cause.RED, Cause.CONFLICT):
        state = state.replace(stage=DEV)
    if cause in (Cause.FAILED, Cause.RED):
        return _move(state, Status.FAILED, by, reason, now, failures=state.failures + 1, feedback=reason)
    if cause is Cause.BUDGET:
        return _move(state, Status.ESCALATED, by, reason, now)
    if cause is Cause.CONFLICT:
        state = state.replace(conflicts=state.conflicts + 1, feedback=reason)
        if state.conflicts > MAX_CONFLICTS:
            return _move(state, Status.ESCALATED, by, f"over {MAX_CONFLICTS} conflicts: {reason}", now)
    state = _requeue(state, by, reason, now, rules)
    # Whoever could not start it may have stopped for good, and `status` must still know why.
    return state.replace(waiting=state.note) if cause is Cause.UNAVAILABLE and state.status is Status.PENDING else state


def retry(state: TaskState, now: float, rules: TaskSettings) -> TaskState:
    """What follows `failed`."""
    reason, left = state.feedback or state.note, rules.max_attempts - state.failures
    if left <= 0:
        note = f"gave up after {plural(state.failures, 'failed attempt')}: {reason}"
        return _move(state, Status.ESCALATED, COORDINATOR, note, now)
    return _requeue(state, COORDINATOR, reason if rules.once else f"retry; {plural(left, 'attempt')} left", now, rules)


def _requeue(state: TaskState, by: str, note: str, now: float, rules: TaskSettings) -> TaskState:
    if rules.once and state.stage in ("", DEV):
        return _move(state, Status.ESCALATED, by, f"runs only once: {note}", now)
    return _onward(state, by, note, now, rules)


def _onward(state: TaskState, by: str, note: str, now: float, rules: TaskSettings) -> TaskState:
    if reason := overrun(state.budget_usage, rules.token_limit, rules.cost_limit):
        return _move(state, Status.ESCALATED, by, reason, now)
    return _move(state, Status.PENDING, by, note, now)


def land(state: TaskState, commit: str | None, now: float) -> TaskState:
    note = f"landed as {commit[:10]}" if commit else "nothing to land"
    note += "" if state.checked else ", unchecked"
    return _move(_spent(state), Status.APPROVED, COORDINATOR, note, now, landed=commit, approval=False, user_notes="")


def set_aside(state: TaskState) -> TaskState:
    """The work so far stays under its refs, but is never resumed or landed."""
    return _spent(state).replace(keep_refs_through=state.attempt)


def _spent(state: TaskState) -> TaskState:
    return state.replace(resume_after_attempt=state.attempt, work=None, feedback="", findings="", stage="")


def request(state: TaskState, status: Status, by: str, note: str, now: float) -> TaskState:
    """A person asks for a state, by a command or by a hand edit."""
    if status is not Status.PENDING and status is not Status.ESCALATED:
        state = state.replace(question="")
    # Between stages it holds good work. Otherwise, whoever claims it with `mv` brings their own.
    midway = state.stage not in ("", DEV) or bool(state.history and state.history[-1].passed)
    if (
        status is Status.SUCCESS
        or status is Status.APPROVED
        or (status is Status.PENDING and note and not state.question)
    ):
        state = state.replace(stage=DEV if state.attempt > state.resume_after_attempt else "")
    match status:
        case Status.PENDING:
            if state.question and note:
                state = _answered(state, note)
            elif note:
                state = state.replace(user_notes=f"{state.user_notes}\n\n{note}".strip())
            fresh = {"failures": 0, "conflicts": 0, "rounds": 0, "referrals": 0, "budget_usage": None}
            state = state.replace(question="", approval=False)
            return _move(state, status, by, note or "retry with a fresh budget", now, **fresh)
        case Status.RUNNING:
            return claim(state, Claim(executor=by, role=state.stage or DEV), now, clean=not midway)
        case Status.SUCCESS if state.status is Status.PENDING and not midway:
            # An outside agent passed through running/ faster than anyone looked.
            return _move(request(state, Status.RUNNING, by, note, now), status, by, note, now)
        case Status.SUCCESS if state.status is Status.APPROVED:
            return _move(state, status, by, note, now, approval=True)
        case Status.FAILED:
            return fail(state, Cause.FAILED, note or "marked as failed by a person", by, now, TaskSettings())
        case Status.APPROVED if state.attempt > state.resume_after_attempt:
            note = note or "approved; its work lands once it passes the checks"
            return _move(state, Status.SUCCESS, by, note, now, approval=True)
        case Status.APPROVED:
            return _move(state, status, by, note or "taken as done", now, checked=False)
        case _:
            return _move(state, status, by, note, now)
