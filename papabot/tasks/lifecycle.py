"""The transitions of a task. Each function takes a task's state and returns the next one."""

from papabot.core.errors import Refused
from papabot.core.message import Cause, Message, Metadata
from papabot.core.report import Report
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import TaskSettings
from papabot.core.text import plural
from papabot.core.usage import overrun, total
from papabot.tasks.pipeline import next_stage
from papabot.tasks.state import (
    COORDINATOR,
    HAND,
    USER,
    Claim,
    Hold,
    HoldCause,
    Status,
    TaskState,
    Transition,
    TransitionCause,
    Work,
)

MAX_CONFLICTS = 10
MAX_REFERRALS = 2

# These are the transitions that papabot makes by itself. A person may ask for any status.
TRANSITIONS = {
    Status.PENDING: {Status.RUNNING, Status.SUCCESS, Status.ESCALATED},
    Status.RUNNING: {Status.SUCCESS, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.SUCCESS: {Status.APPROVED, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.FAILED: {Status.PENDING, Status.ESCALATED},
    Status.ESCALATED: {Status.PENDING},
}


def check_transition(old: TaskState, new: TaskState) -> None:
    """Raise Refused unless `new` continues the history of `old` with allowed transitions."""
    if new.attempt < old.attempt or new.history[: len(old.history)] != old.history:
        raise Refused("the task changed meanwhile")
    status = old.status
    for step in new.history[len(old.history) :]:
        if step.by not in (HAND, USER) and step.status not in TRANSITIONS.get(status, ()):
            raise Refused(f"a task cannot go from {status} to {step.status}")
        status = step.status
    if status is not new.status:
        raise Refused(f"a task cannot become {new.status} without a transition")


def move(state: TaskState, status: Status, cause: TransitionCause, by: str, note: str, now: float) -> TaskState:
    """Append a transition to the history. It ends any claim, hold or landing."""
    first_line = note.strip().partition("\n")[0]
    step = Transition(at=round(now, 3), status=status, by=by, attempt=state.attempt, cause=cause, note=first_line)
    return state.replace(status=status, history=(*state.history, step), claim=None, hold=None, candidate=None)


def _amend_last_transition(state: TaskState, **changes: object) -> TaskState:
    return state.replace(history=(*state.history[:-1], state.history[-1].replace(**changes)))


def start(state: TaskState, claim: Claim, now: float, *, clean: bool, why: str = "") -> TaskState:
    """Start the next attempt. A `clean` attempt does not resume the earlier work."""
    if clean:
        state = state.replace(resume_after_attempt=state.attempt, work=None)
    if claim.edits:
        state = state.replace(reviewers=())
    elif state.work and state.work.attempt == state.attempt:
        # This attempt cannot change the work, so nobody needs to look for newer work under its ref.
        state = state.replace(work=state.work.replace(attempt=state.attempt + 1))
    if claim.role != REQUIREMENT:
        state = state.replace(stage=claim.role)
    state = state.replace(attempt=state.attempt + 1, approval=False)
    state = move(state, Status.RUNNING, TransitionCause.CLAIMED, claim.executor, why, now).replace(claim=claim)
    return _amend_last_transition(state, role=None if claim.role == DEV else claim.role, agent=claim.agent)


def submit(state: TaskState, commit: str | None, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    """End the running attempt with a result or a question. `commit` is None if the task changes nothing."""
    claim = state.claim or Claim(executor=state.worker or USER)
    if reply.msg_type == "query":
        return ask(state, reply.content, claim.executor, now)
    if claim.role == REQUIREMENT:
        state, note = with_answer(state, reply.content), f"answered: {reply.content}"
        state = _go_on(state, TransitionCause.ANSWERED, claim.executor, note, now, rules)
    else:
        if claim.edits:
            state = state.replace(work=Work(attempt=state.attempt, commit=commit))
        state = _finish_stage(state.replace(feedback=""), claim, reply, now, rules)
    return state if state.status is Status.SUCCESS else _amend_last_transition(state, passed=True)


def _finish_stage(state: TaskState, claim: Claim, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    role, by, report = claim.role, claim.executor, reply.metadata.report or Report()
    if role == DEV:
        state = state.replace(summary=reply.content)
    elif report.verdict == "revise":
        findings = "\n".join(filter(None, [reply.content, *map(str, report.findings)])) or "no reason was given"
        return _revise(state, claim, findings, now, rules)
    elif report.verdict == "approve":
        state = state.replace(reviewers=(*state.reviewers, f"{by} ({role})"))
    state = state.replace(stages_done=(*state.stages_done, role))
    if stage := next_stage(rules.pipeline, role, state.stages_done):
        note = f"{role} is done; next is {stage}"
        return _go_on(state.replace(stage=stage), TransitionCause.STAGE_DONE, by, note, now, rules)
    return finish_pipeline(state, by, reply.content, now)


def finish_pipeline(state: TaskState, by: str, note: str, now: float) -> TaskState:
    """Hand the work to the coordinator, since no stage is left."""
    return move(back_to_dev(state), Status.SUCCESS, TransitionCause.STAGE_DONE, by, note, now)


def back_to_dev(state: TaskState) -> TaskState:
    """Make dev the stage of any further attempt, with all later stages to be done again."""
    return state.replace(stage=DEV, stages_done=())


def _revise(state: TaskState, claim: Claim, findings: str, now: float, rules: TaskSettings) -> TaskState:
    state = back_to_dev(state).replace(rounds=state.rounds + 1, findings=findings, reviewers=())
    if state.rounds >= rules.max_rounds:
        note = f"{claim.role} still objects after {plural(state.rounds, 'round')}: {findings}"
        return move(state, Status.ESCALATED, TransitionCause.MAX_ROUNDS, claim.executor, note, now)
    note = f"{claim.role} asks for a revision: {findings}"
    return _repeat(state, TransitionCause.REVISE, claim.executor, note, now, rules)


def ask(state: TaskState, question: str, by: str, now: float) -> TaskState:
    """Park the task with a question. Once the requirement role has passed one on, only a person gets the next."""
    state = state.replace(question=question, referrals=MAX_REFERRALS if state.question else state.referrals)
    return move(state, Status.ESCALATED, TransitionCause.QUESTION, by, f"asks: {question}", now)


def refer(state: TaskState, now: float) -> TaskState:
    """Give the task's question to the requirement role."""
    state, note = state.replace(referrals=state.referrals + 1), f"its question goes to the {REQUIREMENT} role"
    return move(state, Status.PENDING, TransitionCause.REFERRED, COORDINATOR, note, now)


def answer(state: TaskState, text: str, now: float, rules: TaskSettings) -> TaskState:
    """Take a person's answer. It is not a retry, so a `once` task that has started does not start again."""
    was_waiting_to_start = len(state.history) < 2 or state.history[-2].status is Status.PENDING
    state, note = with_answer(state, text), f"answered: {text}"
    if _would_run_twice(state, rules) and not was_waiting_to_start:
        return move(state, Status.ESCALATED, TransitionCause.ONCE, USER, f"runs only once; {note}", now)
    return move(state, Status.PENDING, TransitionCause.ANSWERED, USER, note, now)


def with_answer(state: TaskState, text: str) -> TaskState:
    """Close the open question, and keep it with its answer for later prompts."""
    return with_note(state, f"Question: {state.question}\nAnswer: {text}").replace(question="")


def with_note(state: TaskState, text: str) -> TaskState:
    return state.replace(user_notes=f"{state.user_notes}\n\n{text}".strip())


def charge(state: TaskState, attempt: int, reply: Metadata) -> TaskState:
    """Add an attempt's usage. An attempt is paid for once, even if its result is refused."""
    if attempt in state.paid_attempts or not (reply.usage or reply.filtered):
        return state
    return state.replace(
        usage=total([state.usage, reply.usage]),
        budget_usage=total([state.budget_usage, reply.usage]),
        filtered=state.filtered + sum(reply.filtered.values()),
        paid_attempts=(*state.paid_attempts, attempt),
    )


def fail(state: TaskState, cause: Cause, reason: str, by: str, now: float, rules: TaskSettings) -> TaskState:
    """End the running attempt without a result, or reject the work that waits to land."""
    state, why = state.replace(approval=False), TransitionCause(cause)
    if state.question and state.status is Status.RUNNING and cause in (Cause.FAILED, Cause.BUDGET):
        # The requirement role could not answer, so the question goes to a person.
        return ask(state, state.question, by, now)
    if cause in (Cause.RED, Cause.CONFLICT):
        state = back_to_dev(state)
    match cause:
        case Cause.FAILED | Cause.RED:
            return move(
                state.replace(failures=state.failures + 1, feedback=reason), Status.FAILED, why, by, reason, now
            )
        case Cause.BUDGET | Cause.BUG:
            return move(state, Status.ESCALATED, why, by, reason, now)
        case Cause.CONFLICT:
            state = state.replace(conflicts=state.conflicts + 1, feedback=reason)
            if state.conflicts > MAX_CONFLICTS:
                note = f"over {MAX_CONFLICTS} conflicts: {reason}"
                return move(state, Status.ESCALATED, TransitionCause.MAX_CONFLICTS, by, note, now)
    state = _repeat(state, why, by, reason, now, rules)
    if cause is Cause.UNAVAILABLE and state.status is Status.PENDING:
        # The executor may stop for good, and `status` must still be able to say why.
        return state.replace(hold=Hold(cause=HoldCause.UNAVAILABLE, detail=state.note))
    return state


def lose_work(state: TaskState, reason: str, now: float) -> TaskState:
    """Escalate a task whose commit is not in the repository, since only a person can restore or discard it."""
    return move(state, Status.ESCALATED, TransitionCause.MISSING_WORK, COORDINATOR, reason, now)


def retry(state: TaskState, now: float, rules: TaskSettings) -> TaskState:
    """Move a failed task on: to another attempt, or to a person once `max_attempts` is used up."""
    reason, left = state.feedback or state.note, rules.max_attempts - state.failures
    if left <= 0:
        note = f"gave up after {plural(state.failures, 'failed attempt')}: {reason}"
        return move(state, Status.ESCALATED, TransitionCause.MAX_ATTEMPTS, COORDINATOR, note, now)
    note = reason if rules.once else f"retry; {plural(left, 'attempt')} left"
    return _repeat(state, TransitionCause.RETRY, COORDINATOR, note, now, rules)


def _would_run_twice(state: TaskState, rules: TaskSettings) -> bool:
    return rules.once and state.stage in ("", DEV)


def _repeat(state: TaskState, cause: TransitionCause, by: str, note: str, now: float, rules: TaskSettings) -> TaskState:
    """Queue a stage that has already run, unless that would start a `once` task again."""
    if _would_run_twice(state, rules):
        return move(state, Status.ESCALATED, TransitionCause.ONCE, by, f"runs only once: {note}", now)
    return _go_on(state, cause, by, note, now, rules)


def _go_on(state: TaskState, cause: TransitionCause, by: str, note: str, now: float, rules: TaskSettings) -> TaskState:
    """Queue the next attempt, unless the task has reached its token or cost limit."""
    if reason := overrun(state.budget_usage, rules.token_limit, rules.cost_limit):
        return move(state, Status.ESCALATED, TransitionCause.BUDGET, by, reason, now)
    return move(state, Status.PENDING, cause, by, note, now)


def land(state: TaskState, commit: str | None, now: float) -> TaskState:
    """Approve a task whose commit is on the branch. `commit` is None if there was nothing to land."""
    note = f"landed as {commit[:10]}" if commit else "nothing to land"
    note += "" if state.checked else ", unchecked"
    state = _close_work(state).replace(landed=commit, approval=False, user_notes="")
    return move(state, Status.APPROVED, TransitionCause.LANDED, COORDINATOR, note, now)


def set_aside(state: TaskState) -> TaskState:
    """Keep the work so far under its refs, but never resume or land it."""
    return _close_work(state).replace(keep_refs_through=state.attempt)


def _close_work(state: TaskState) -> TaskState:
    return state.replace(
        resume_after_attempt=state.attempt, work=None, feedback="", findings="", stage="", stages_done=()
    )
