"""Keeps what agents say about a task's work: its summary, its commit message and their concerns."""

from papabot.core.agent_result import AgentResult
from papabot.core.text import one_line
from papabot.tasks.state import Concern, TaskState

_MAX_CONCERNS = 20
_LOW_RISKS = ("", "low", "very low", "none", "no", "minimal", "negligible")


def with_summary(state: TaskState, result: AgentResult, reply: str) -> TaskState:
    """Take in what a dev attempt says. The summary is of the whole task, so a later attempt's is kept apart."""
    said = result.summary or reply
    if result.new_summary:
        return state.replace(summary=result.new_summary, commit_message=result.message, update=result.summary)
    if state.before_conflict and not state.message_refused:
        # How a conflict was resolved is no part of what the task does.
        return state
    state = state.replace(commit_message=result.message or state.commit_message)
    return state.replace(update=said) if state.summary else state.replace(summary=said)


def with_concerns(state: TaskState, role: str, result: AgentResult, reply: str) -> TaskState:
    """Keep an attempt's notes. A verdict also replaces the risk that the same role has named before."""
    concerns = [old for old in state.concerns if not (result.verdict and old.risk and old.role == role)]
    notes = list(result.notes)
    if result.verdict == "approve":
        notes += [str(finding).removeprefix("- ") for finding in result.findings]
        if _is_raised(result.risk):
            risk = one_line(str(result.risk), 40).lower()
            concerns.append(Concern(role=role, text=one_line(result.summary or reply), risk=risk))
    concerns += [Concern(role=role, text=text) for text in map(one_line, notes) if text]
    unique = list(dict.fromkeys(concerns))
    # A talkative agent's notes must not push a review's risk out.
    return state.replace(concerns=sorted(unique, key=lambda concern: concern.risk is None)[:_MAX_CONCERNS])


def _is_raised(risk: str | float | None) -> bool:
    """Whether a risk is worth a person's attention. The scale of a number is unknown, so any but zero is."""
    return risk.strip(" .").lower() not in _LOW_RISKS if isinstance(risk, str) else bool(risk)
