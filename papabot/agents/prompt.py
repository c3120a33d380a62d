"""What an agent is told."""

from collections.abc import Iterable, Sequence

from papabot.core.desk import Brief
from papabot.core.message import Context, Message, Metadata, Subject
from papabot.core.record import COORDINATOR

_ROLE = (
    "You are a developer working alone in a git worktree, which is the current directory. Do the task by "
    "changing its files. Do not commit, push or switch branches: your changes are committed for you, and "
    "they land only if the checks pass."
)
_OUTPUT = "End with a summary of what you did, in a few sentences. Those who build on your work will read it."


def request_for(brief: Brief, agent: str, conflicts: Sequence[str]) -> Message:
    return Message(
        msg_type="task",
        from_agent=COORDINATOR,
        to_agent=brief.executor,
        task=Subject(name=brief.title, input=brief.run or ""),
        content=_prompt(brief, conflicts),
        context=Context(ref=str(brief.ticket.key), token_limit=brief.rules.token_limit),
        enforced_rules=brief.rules.enforced_rules,
        metadata=Metadata(attempt=brief.ticket.attempt, agent=agent, commit=brief.base),
        timeout=brief.rules.timeout,
    )


def _prompt(brief: Brief, conflicts: Sequence[str]) -> str:
    rules = brief.rules
    earlier = (
        "Your earlier work is in the worktree, uncommitted. Carry on from it." if brief.earlier_work else ""
    )
    if conflicts:
        earlier += (
            f" It conflicts with what has landed since. Resolve, leaving no markers:\n{_bullets(conflicts)}"
        )
    sections = {
        "Enforced rules": _bullets(rules.enforced_rules),
        "Role": _ROLE,
        f"Task {brief.ticket.key}: {brief.title}": brief.text or brief.title,
        "Command that does the task": brief.run,
        "Checks that must pass": _bullets(rules.checks),
        "Paths that you must not change": _bullets(rules.protect),
        "Already landed": _bullets(brief.predecessors),
        "Earlier work": earlier,
        "What went wrong last time": brief.feedback,
        "A note from a person": brief.advice,
        "Output": _OUTPUT,
    }
    return "\n\n".join(f"## {heading}\n\n{body}" for heading, body in sections.items() if body) + "\n"


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
