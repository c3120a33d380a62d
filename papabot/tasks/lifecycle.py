"""The transitions of a task. Each function takes a task's state and returns the next one."""

from collections.abc import Sequence

from papabot.core.agent_result import AgentResult
from papabot.core.check_results import CheckResult
from papabot.core.errors import Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.roles import DEV, REQUIREMENT, REVIEW
from papabot.core.settings import TaskSettings
from papabot.core.text import abridged, listed, plural
from papabot.tasks import work_summary
from papabot.tasks.history import COORDINATOR, HAND, USER, Status, Transition, TransitionCause
from papabot.tasks.pipeline import next_stage
from papabot.tasks.spend import overrun
from papabot.tasks.state import (
    Claim,
    GuardReview,
    Hold,
    HoldCause,
    OpenWork,
    Passed,
    StagesBeforeConflict,
    TaskState,
    Work,
    WorkSummary,
)

MAX_CONFLICTS = 10
MAX_REFERRALS = 2
_KEPT_CHECK_RESULTS = 6
_REASONING_CHARACTERS = 4000

# These are the transitions that papabot makes by itself. A person may ask for any status.
TRANSITIONS = {
    Status.PENDING: {Status.PENDING, Status.RUNNING, Status.SUCCESS, Status.FAILED, Status.ESCALATED},
    Status.RUNNING: {Status.SUCCESS, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.SUCCESS: {Status.APPROVED, Status.FAILED, Status.PENDING, Status.ESCALATED},
    Status.FAILED: {Status.PENDING, Status.ESCALATED},
    Status.ESCALATED: {Status.PENDING},
}


class FailedChecks(Failure):
    """The work is to blame for a failed check, as opposed to a conflict or a broken rule."""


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
    state = state.replace(claim=None, hold=None, candidate=None)
    return state.replace(status=status, history=(*state.history, step))


def _amend_last_transition(state: TaskState, **changes: object) -> TaskState:
    return state.replace(history=(*state.history[:-1], state.history[-1].replace(**changes)))


def start(state: TaskState, claim: Claim, now: float, *, clean: bool, why: str = "") -> TaskState:
    """Start the next attempt. A `clean` attempt does not resume the earlier work."""
    if clean:
        state = state.replace(resume_after_attempt=state.attempt, work=None, built_on=None)
    if not state.may_have_work:
        state = state.reset(WorkSummary)
    if claim.edits:
        state = state.replace(reviewers=(), passed=None, command_failed_checks=False)
        # An attempt may leave work without handing it in, and the next must be shown what has changed below that.
        state = state.replace(built_on=state.built_on or claim.early_base)
    elif state.work and state.work.attempt == state.attempt:
        # This attempt cannot change the work, so nobody needs to look for newer work under its ref.
        state = state.replace(work=state.work.replace(attempt=state.attempt + 1))
    if claim.role != REQUIREMENT:
        state = state.replace(stage=claim.role)
    state = state.replace(attempt=state.attempt + 1, approval=False, messages=())
    state = move(state, Status.RUNNING, TransitionCause.CLAIMED, claim.executor, why, now).replace(claim=claim)
    return _amend_last_transition(state, role=None if claim.role == DEV else claim.role, agent=claim.agent)


def submit(state: TaskState, commit: str | None, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    """End the running attempt with a result or a question. `commit` is None if the task changes nothing."""
    claim = state.claim or Claim(executor=state.worker or USER)
    result = reply.metadata.result or AgentResult()
    state = work_summary.with_concerns(state, claim.role, result, reply.content)
    if reply.msg_type == "query":
        # If the requirement role passes a question on, what the first agent said still applies.
        reasoning = "\n\n".join(filter(None, [state.question and state.reasoning, result.summary]))
        return ask(state, reply.content, claim.executor, now, abridged(reasoning, _REASONING_CHARACTERS))
    if claim.role == REQUIREMENT:
        state, note = with_answer(state, reply.content), f"answered: {reply.content}"
        state = _go_on(state, TransitionCause.ANSWERED, claim.executor, note, now, rules)
    else:
        if claim.edits:
            state = state.replace(work=Work(attempt=state.attempt, commit=commit))
        state = _finish_stage(state.replace(feedback="", setup_failures=0), claim, reply, now, rules)
    return state if state.status is Status.SUCCESS else _amend_last_transition(state, passed=True)


def split(
    state: TaskState, commit: str | None, reply: Message, titles: Sequence[str], now: float, rules: TaskSettings
) -> TaskState:
    """End a dev attempt that has proposed the task's parts in place of work. The task starts again after them.

    Nothing is handed in, so no dependant can start early on it. What the agent said is no summary of any work.
    """
    state = work_summary.with_concerns(state, DEV, reply.metadata.result or AgentResult(), reply.content)
    state = back_to_dev(state).replace(work=Work(attempt=state.attempt, commit=commit), built_on=None, sessions={})
    state = state.replace(feedback="", before_conflict=None, conflict_paths=())
    note = f"split into tasks that come first: {listed(titles, len(titles))}"
    return _repeat(state, TransitionCause.SPLIT, state.worker or USER, note, now, rules)


def _finish_stage(state: TaskState, claim: Claim, reply: Message, now: float, rules: TaskSettings) -> TaskState:
    role, by, result = claim.role, claim.executor, reply.metadata.result or AgentResult()
    if role == DEV:
        state = _after_dev(state.replace(built_on=claim.early_base), reply)
        if rules.may_answer and state.work and state.work.commit is None:
            # An answer leaves the later stages nothing to look at.
            return finish_pipeline(state, by, reply.content, now)
    elif result.verdict == "revise":
        findings = "\n".join(filter(None, [reply.content, *map(str, result.findings)])) or "no reason was given"
        return _revise(state, claim, findings, now, rules)
    elif result.verdict == "approve":
        state = state.replace(reviewers=(*state.reviewers, f"{by} ({role})"))
        state = state.replace(guard_approval=reply.metadata.guard or state.guard_approval, guard_review=None)
    state = state.replace(stages_done=(*state.stages_done, role))
    if stage := next_stage(rules.pipeline, role, state.stages_done):
        note = f"{role} is done; next is {stage}"
        return _go_on(state.replace(stage=stage), TransitionCause.STAGE_DONE, by, note, now, rules)
    return finish_pipeline(state, by, reply.content, now)


def _after_dev(state: TaskState, reply: Message) -> TaskState:
    """Keep the developer's summary. If the attempt only resolved a conflict, the earlier stages still stand."""
    before, state = (
        state.before_conflict,
        work_summary.with_summary(state, reply.metadata.result or AgentResult(), reply.content),
    )
    if before and before.attempt + 1 == state.attempt and reply.metadata.only_resolved:
        state = state.replace(stages_done=before.done, reviewers=before.reviewers)
    return state.replace(before_conflict=None, message_refused=False)


def finish_pipeline(state: TaskState, by: str, note: str, now: float) -> TaskState:
    """Hand the work to the coordinator, since no stage is left."""
    return move(back_to_dev(state), Status.SUCCESS, TransitionCause.STAGE_DONE, by, note, now)


def back_to_dev(state: TaskState) -> TaskState:
    """Make dev the stage of any further attempt, with all later stages to be done again."""
    return state.replace(stage=DEV, stages_done=(), guard_review=None)


def _revise(state: TaskState, claim: Claim, findings: str, now: float, rules: TaskSettings) -> TaskState:
    state = back_to_dev(state).replace(rounds=state.rounds + 1, findings=findings, reviewers=())
    if state.rounds >= rules.max_rounds:
        note = f"{claim.role} still objects after {plural(state.rounds, 'round')}: {findings}"
        return move(state, Status.ESCALATED, TransitionCause.MAX_ROUNDS, claim.executor, note, now)
    note = f"{claim.role} asks for a revision: {findings}"
    return _repeat(state, TransitionCause.REVISE, claim.executor, note, now, rules)


def ask(state: TaskState, question: str, by: str, now: float, reasoning: str = "") -> TaskState:
    """Park the task with a question. Once the requirement role has passed one on, only a person gets the next."""
    referrals = MAX_REFERRALS if state.question else state.referrals
    state = state.replace(question=question, reasoning=reasoning, referrals=referrals)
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
    why = f"What led to the question: {state.reasoning}\n" if state.reasoning else ""
    return with_note(state, f"{why}Question: {state.question}\nAnswer: {text}").replace(question="", reasoning="")


def with_note(state: TaskState, text: str) -> TaskState:
    """Keep a person's words for later prompts."""
    return state.replace(user_notes=f"{state.user_notes}\n\n{text}".strip())


def with_checks(state: TaskState, results: Sequence[CheckResult]) -> TaskState:
    """Store runs of the checks. Their output is in the log, so it is left out."""
    checks = dict.fromkeys([*state.check_results, *(result.replace(output="") for result in results)])
    return state.replace(check_results=tuple(checks)[-_KEPT_CHECK_RESULTS:])


def fail(
    state: TaskState, cause: Cause, reason: str, by: str, now: float, rules: TaskSettings, conflicts: Sequence[str] = ()
) -> TaskState:
    """End the running attempt without a result, or reject the work that waits to land."""
    state, why = state.replace(approval=False), TransitionCause(cause)
    if state.question and state.status is Status.RUNNING and cause in (Cause.FAILED, Cause.BUDGET):
        # The requirement role could not answer, so the question goes to a person.
        return ask(state, state.question, by, now, state.reasoning)
    match cause:
        case Cause.FAILED | Cause.BROKEN_RULE:
            if cause is Cause.BROKEN_RULE or state.status is Status.SUCCESS:
                state = back_to_dev(state)
            return move(
                state.replace(failures=state.failures + 1, feedback=reason), Status.FAILED, why, by, reason, now
            )
        case Cause.SETUP:
            state = move(state, Status.PENDING, why, by, reason, now)
            return state.replace(hold=Hold(cause=HoldCause.SETUP, detail=reason))
        case Cause.CONFLICT:
            return _conflict(state, why, reason, by, now, rules, conflicts)
        case Cause.BUDGET | Cause.BUG:
            return move(state, Status.ESCALATED, why, by, reason, now)
    state = _repeat(state, why, by, reason, now, rules)
    if cause is Cause.UNAVAILABLE and state.status is Status.PENDING:
        # The executor may stop for good, and `status` must still be able to say why.
        return state.replace(hold=Hold(cause=HoldCause.UNAVAILABLE, detail=state.note))
    return state


def reject(
    state: TaskState, failure: Failure, now: float, rules: TaskSettings, *, has_predecessor_changed: bool = False
) -> TaskState:
    """Send work back to dev, because it conflicts, breaks a rule or fails its checks.

    That uses no attempt if the unlanded work that it was built on has changed since, or if it goes from a command
    to an agent.
    """
    reason, state = str(failure), state.replace(approval=False, passed=None)
    changed = TransitionCause.PREDECESSOR_CHANGED
    if failure.cause is Cause.CONFLICT:
        cause = changed if has_predecessor_changed else TransitionCause.CONFLICT
        return _conflict(state, cause, reason, COORDINATOR, now, rules, failure.conflicts)
    if has_predecessor_changed:
        note = f"a predecessor has changed: {reason}"
        return _repeat(back_to_dev(state).replace(feedback=reason), changed, COORDINATOR, note, now, rules)
    if isinstance(failure, FailedChecks) and state.is_by_command and not rules.once:
        state = state.replace(command_failed_checks=True)
        if rules.repair:
            state, note = back_to_dev(state).replace(feedback=reason), f"an agent takes over, because {reason}"
            return _go_on(state.replace(is_with_agent=True), TransitionCause.REPAIR, COORDINATOR, note, now, rules)
    return fail(back_to_dev(state), failure.cause, reason, COORDINATOR, now, rules)


def _conflict(
    state: TaskState,
    cause: TransitionCause,
    reason: str,
    by: str,
    now: float,
    rules: TaskSettings,
    paths: Sequence[str],
) -> TaskState:
    state = _back_for_correction(state, reason, rules).replace(
        conflicts=state.conflicts + 1, conflict_paths=tuple(paths)
    )
    if state.conflicts > MAX_CONFLICTS:
        note = f"over {MAX_CONFLICTS} conflicts: {reason}"
        return move(state, Status.ESCALATED, TransitionCause.MAX_CONFLICTS, by, note, now)
    is_changed = cause is TransitionCause.PREDECESSOR_CHANGED
    return _repeat(state, cause, by, f"a predecessor has changed: {reason}" if is_changed else reason, now, rules)


def _back_for_correction(state: TaskState, reason: str, rules: TaskSettings) -> TaskState:
    """Go back to dev, and remember the stages that need not be done again if it changes nothing else."""
    done = rules.pipeline if state.status is Status.SUCCESS else state.stages_done
    before = StagesBeforeConflict(attempt=state.attempt, done=done, reviewers=state.reviewers)
    return back_to_dev(state).replace(feedback=reason, before_conflict=before)


def refuse_message(state: TaskState, reason: str, now: float, rules: TaskSettings, *, has_agent: bool) -> TaskState:
    """Ask for another commit message, because the hook refused this one. The first time uses no attempt."""
    if not has_agent or rules.once:
        return move(state.replace(feedback=reason), Status.ESCALATED, TransitionCause.MESSAGE, COORDINATOR, reason, now)
    state = _back_for_correction(state, reason, rules)
    state = state.replace(message_refusals=state.message_refusals + 1, message_refused=True, approval=False)
    if state.message_refusals == 1:
        return _go_on(state, TransitionCause.MESSAGE, COORDINATOR, reason, now, rules)
    state = state.replace(failures=state.failures + 1)
    return move(state, Status.FAILED, TransitionCause.MESSAGE, COORDINATOR, reason, now)


def judge_setup_failure(state: TaskState, is_elsewhere: bool, now: float, rules: TaskSettings) -> TaskState:
    """End the hold of a task whose `setup` failed. `is_elsewhere` means that the head or one machine is at fault.

    Otherwise the task gets one more try for free, in case the failure was an accident.
    """
    if is_elsewhere:
        return state.replace(hold=None)
    if state.setup_failures == 0:
        return state.replace(hold=None, setup_failures=1)
    return fail(state, Cause.FAILED, state.hold.detail if state.hold else state.note, COORDINATOR, now, rules)


def pass_checks(
    state: TaskState, passed: Passed, review: GuardReview | None, now: float, rules: TaskSettings
) -> TaskState:
    """Note that the work has passed. With `review`, it gets one, even if its pipeline has none."""
    state = state.replace(passed=passed, guard_review=review, hold=None, feedback="")
    if review is None or state.status is not Status.SUCCESS:
        return state
    state = state.replace(stage=REVIEW, stages_done=tuple(role for role in rules.pipeline if role != REVIEW))
    why = f"with the head's tests, {review.feedback}" if review.feedback else "later work would be judged by it"
    note = f"it changes what the checks demand, so it needs a review: {why}"
    return _go_on(state, TransitionCause.GUARD, COORDINATOR, note, now, rules)


def upgraded(state: TaskState, now: float) -> TaskState:
    """Bring a task that `needs_upgrade` back to its finished work, to wait for the checks as any other does."""
    if (finished := state.before_try) and state.status in (Status.PENDING, Status.RUNNING):
        # The attempt's number says that nothing newer under the task's refs belongs to the work.
        state = state.replace(**dict(finished) | {"work": finished.work.replace(attempt=state.attempt)}, sessions={})
        state = move(state, Status.SUCCESS, TransitionCause.RED_HEAD, COORDINATOR, "its finished work stands", now)
    state = state.replace(before_try=None)
    if state.needs_upgrade:
        note = f"next is {state.stage}, once the checks pass"
        return move(state, Status.PENDING, TransitionCause.CHECKS, COORDINATOR, note, now)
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
    # A commit on a group's branch has yet to be merged.
    verb = f"committed to {state.branch}" if state.branch else "landed"
    note = f"{verb} as {commit[:10]}" if commit else "nothing to land"
    note += "" if state.checked else ", unchecked"
    work = state.work and state.work.commit
    state = _close_work(state).replace(landed=commit, landed_work=work, revert=None, approval=False, user_notes="")
    return move(state, Status.APPROVED, TransitionCause.LANDED, COORDINATOR, note, now)


def set_aside(state: TaskState) -> TaskState:
    """Keep the work so far under its refs, but never resume or land it."""
    return _close_work(state).replace(keep_refs_through=state.attempt, landed_work=None)


def _close_work(state: TaskState) -> TaskState:
    return state.reset(OpenWork).replace(resume_after_attempt=state.attempt)
