"""Decides when an agent gets its earlier session back, in place of a new one with the full prompt."""

from papabot.core.agent_session import SavedSession
from papabot.core.message import Cause, Message
from papabot.core.roles import DEV
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.state import TaskState

# After these the files or the aim have changed so much that what the agent remembers would mislead it.
_FRESH_STARTS = (TransitionCause.CONFLICT, TransitionCause.PREDECESSOR_CHANGED, TransitionCause.REQUESTED)


def with_session(state: TaskState, reply: Message) -> TaskState:
    """Keep the running attempt's session if it is worth resuming. One that crashed, stalled or failed is not."""
    role, cause = state.claim.role if state.claim else DEV, reply.metadata.cause
    is_outage = cause is Cause.DISK_FULL or bool(cause and cause.pauses_agent)
    was_interrupted = reply.msg_type == "query" or cause is Cause.STOPPED or is_outage
    sessions = {name: session for name, session in state.sessions.items() if name != role}
    # Only the developer's finished work comes back to it. A later review should look at the work afresh.
    if reply.metadata.session and (was_interrupted or (role == DEV and cause is None)):
        sessions[role] = reply.metadata.session
    return state.replace(sessions=sessions)


def resumable_session(state: TaskState, role: str, agent: str | None) -> SavedSession | None:
    """Return the session in which this agent should make the task's next attempt, if there is one."""
    session = state.sessions.get(role)
    if session is None or session.agent != agent or session.attempt <= state.resume_after_attempt:
        return None
    for step in (step for step in state.history if step.attempt >= session.attempt):
        is_later_claim = step.status is Status.RUNNING and step.attempt > session.attempt
        if step.cause in _FRESH_STARTS or (is_later_claim and (step.role or DEV) in (role, DEV)):
            return None
    return session
