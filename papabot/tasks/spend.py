"""Records what a task spends, and says when it has reached its `token_limit` or `cost_limit`."""

from papabot.core.agent_result import AgentResult
from papabot.core.message import Metadata
from papabot.core.roles import DEV
from papabot.core.usage import Usage, dollars, total
from papabot.tasks import work_summary
from papabot.tasks.state import TaskState


def overrun(usage: Usage | None, token_limit: int, cost_limit: float) -> str | None:
    """Describe the limit that has been reached, if any."""
    if usage and usage.tokens >= token_limit:
        return f"reached its token_limit of {token_limit:,}, having spent {usage}"
    if usage and usage.cost is not None and usage.cost >= cost_limit:
        return f"reached its cost_limit of {dollars(cost_limit)}, having spent {usage}"
    return None


def record_usage(state: TaskState, attempt: int, usage: Usage | None) -> TaskState:
    """Record all that an attempt has spent so far."""
    earlier = state.attempt_usage.get(attempt)
    # A reply that the board makes up for a lost executor knows nothing of what was spent.
    if usage is None or attempt in state.paid_attempts or (earlier and usage == Usage()):
        return state
    state = state.replace(budget_usage=with_part_replaced(state.budget_usage, earlier, usage))
    whole = with_part_replaced(state.usage, earlier, usage)
    return state.replace(usage=whole, attempt_usage=state.attempt_usage | {attempt: usage})


def charge(state: TaskState, attempt: int, reply: Metadata) -> TaskState:
    """Record an attempt's final usage. An attempt is paid for once, even if its result is refused."""
    state = work_summary.with_concerns(state, reply.role or DEV, AgentResult(notes=reply.sandbox_notes), "")
    if attempt in state.paid_attempts or not (reply.usage or reply.filtered):
        return state
    return record_usage(state, attempt, reply.usage).replace(
        filtered=state.filtered + sum(reply.filtered.values()),
        paid_attempts=(*state.paid_attempts, attempt),
    )


def with_part_replaced(whole: Usage | None, old: Usage | None, new: Usage) -> Usage | None:
    """Return a total in which one attempt's usage has been brought up to date."""
    if whole is None or old is None:
        return total([whole, new.beyond(old) if old else new])
    return total([None if whole == old else whole.beyond(old), new])
