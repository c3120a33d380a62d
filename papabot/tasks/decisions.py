"""What a person may decide about a task, and what each decision or hand move does to its state."""

from enum import StrEnum

from papabot.core.message import Cause
from papabot.core.roles import DEV, REVIEW
from papabot.core.settings import TaskSettings
from papabot.core.text import one_line
from papabot.tasks import lifecycle
from papabot.tasks.history import USER, Status, TransitionCause
from papabot.tasks.state import Claim, Concern, Counters, EarlyBase, HoldCause, TaskState


class Decision(StrEnum):
    """Each value is the name of a command."""

    REPLY = "reply"
    APPROVE = "approve"
    REJECT = "reject"
    RETRY = "retry"
    CANCEL = "cancel"


def is_proposal(state: TaskState) -> bool:
    """Whether an agent has proposed the task, and no person has decided about it yet."""
    return state.cause is TransitionCause.PROPOSED


def is_allowed(state: TaskState, decision: Decision) -> bool:
    match decision:
        case Decision.REPLY:
            return bool(state.question)
        case Decision.APPROVE:
            # Whoever approves a proposal wants it to run, and not to be taken as done.
            return state.status not in (Status.RUNNING, Status.APPROVED) and not is_proposal(state)
        case Decision.REJECT:
            return state.status is Status.SUCCESS
        case Decision.CANCEL:
            return state.status is not Status.APPROVED
    return True


def awaited(state: TaskState) -> list[Decision]:
    """Return the decisions that the task is waiting for, likeliest first."""
    if state.is_held_for(HoldCause.APPROVAL):
        return [Decision.APPROVE, Decision.REJECT, Decision.CANCEL]
    if state.status is not Status.ESCALATED:
        return []
    if state.question:
        return [Decision.REPLY, Decision.CANCEL]
    if is_proposal(state):
        return [Decision.RETRY, Decision.CANCEL]
    if state.rounds and state.history[-1].passed:
        # The work passed its checks and only a reviewer objects, so the person may well overrule them.
        return [Decision.APPROVE, Decision.RETRY, Decision.CANCEL]
    return [Decision.RETRY, Decision.APPROVE, Decision.CANCEL]


def offered(state: TaskState) -> list[Decision]:
    """Return the decisions worth offering for a task, even if it waits for none."""
    if state.status is Status.APPROVED:
        return []
    return awaited(state) or [Decision.RETRY if state.status is Status.CANCELLED else Decision.CANCEL]


def request_status(state: TaskState, status: Status, by: str, note: str, now: float) -> TaskState:
    """Move the task to the status that a person asks for, by a command or by a hand edit."""

    def move(state: TaskState, status: Status, default_note: str = "") -> TaskState:
        return lifecycle.move(state, status, TransitionCause.REQUESTED, by, note or default_note, now)

    if status is Status.PENDING:
        what = "the proposal is accepted" if is_proposal(state) else "retry with a fresh budget"
        return move(_with_fresh_budget(state, note), status, what)
    if status is not Status.ESCALATED:
        state = state.replace(question="")
    # A task between stages has work to keep. Otherwise whoever claims it with `mv` brings their own.
    between_stages = state.stage not in ("", DEV) or bool(state.history and state.history[-1].passed)
    if status in (Status.SUCCESS, Status.APPROVED):
        if state.cause is TransitionCause.MAX_ROUNDS:
            overruled = Concern(role=REVIEW, text=f"a person overruled this objection: {one_line(state.findings)}")
            state = state.replace(concerns=(*state.concerns, overruled))
        state = _leave_pipeline(state)
    match status:
        case Status.RUNNING:
            return lifecycle.start(state, Claim(executor=by, role=state.stage or DEV), now, clean=not between_stages)
        case Status.SUCCESS if state.status is Status.PENDING and not between_stages:
            # An agent that uses `mv` has passed through running/ before papabot looked.
            return move(request_status(state, Status.RUNNING, by, note, now), status)
        case Status.SUCCESS if state.status is Status.APPROVED:
            return move(state.replace(approval=True), status)
        case Status.FAILED:
            return lifecycle.fail(state, Cause.FAILED, note or "marked as failed by a person", by, now, TaskSettings())
        case Status.APPROVED if state.may_have_work:
            note_text = "approved; its work lands once it passes the checks"
            return move(state.replace(approval=True), Status.SUCCESS, note_text)
        case Status.APPROVED:
            return move(state.replace(checked=False), status, "taken as done")
    return move(state, status)


def take_over(state: TaskState, pipeline: tuple[str, ...], now: float, base: EarlyBase | None = None) -> TaskState:
    """Start a dev attempt for a person, whatever the task was doing. No other task waits for its turn on a conflict."""
    state = lifecycle.back_to_dev(_with_fresh_budget(state, "")).replace(conflict_paths=())
    claim = Claim(executor=USER, pipeline=pipeline, early_base=base)
    return lifecycle.start(state, claim, now, clean=False, why="taken over")


def send_back(state: TaskState, text: str, now: float, *, runs_once: bool = False) -> TaskState:
    """Return finished work to dev because a person wants a change. It counts as neither a failure nor a round."""
    state, note = lifecycle.back_to_dev(state).replace(approval=False), f"a person asks for a change: {text}"
    if runs_once:
        return lifecycle.move(state, Status.ESCALATED, TransitionCause.ONCE, USER, f"runs only once: {note}", now)
    return lifecycle.move(state, Status.PENDING, TransitionCause.REVISE, USER, note, now)


def retitle(state: TaskState, title: str, now: float) -> TaskState:
    """Give the commit the task's new title. Work that waits for a title that the hook accepts then goes on."""
    if state.commit_message:
        state = state.replace(commit_message="\n".join([title, *state.commit_message.strip().split("\n")[1:]]))
    if state.status is Status.ESCALATED and state.cause is TransitionCause.MESSAGE:
        state = state.replace(feedback="")
        return lifecycle.move(state, Status.SUCCESS, TransitionCause.REQUESTED, USER, "it has a new title", now)
    return state


def _with_fresh_budget(state: TaskState, note: str) -> TaskState:
    """Prepare a retry. Its note answers the open question, or else sends the task back to dev as advice.

    A command cannot read advice, so with a note its failing work goes to an agent.
    """
    if note and state.question:
        state = lifecycle.with_answer(state, note)
    elif note:
        state = lifecycle.with_note(_leave_pipeline(state), note)
        state = state.replace(is_with_agent=state.is_with_agent or state.command_failed_checks)
    return state.reset(Counters).replace(question="", approval=False)


def _leave_pipeline(state: TaskState) -> TaskState:
    """Skip the stages that are left. A further attempt starts at dev, or at the beginning if there is no work."""
    return lifecycle.back_to_dev(state) if state.may_have_work else state.replace(stage="", stages_done=())
