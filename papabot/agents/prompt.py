"""Builds an agent's prompt. The rules and the task are given whole; everything else is cut to a budget."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from papabot.core.message import Context, Message, Metadata, Subject
from papabot.core.settings import SETTINGS_FILE
from papabot.core.text import abridged, printable
from papabot.scheduling.desk import Assignment
from papabot.tasks.state import COORDINATOR

# The budgets are in characters.
PREDECESSORS_BUDGET = 4_000
FEEDBACK_BUDGET = 8_000
DIFF_BUDGET = 40_000

JSON_ANSWER = (
    "End your reply with one JSON object on a line of its own "
    "(or write it to $PAPABOT_RESULT_FILE, if that is set):\n\n"
)
# No example is itself a valid verdict, so an agent that merely echoes its prompt approves nothing.
_VERDICT = JSON_ANSWER + (
    '{"verdict": "approve or revise", "summary": "...", "risk": "low, medium or high", '
    '"findings": [{"file": "...", "line": 1, "change": "what to change, and why"}]}\n\n'
    "With revise, the developer gets your findings. With approve, give none."
)
_SUMMARY = (
    "End with a summary of what you did, in a few sentences. Only if you cannot go on without an answer, "
    'end with {"question": "..."} instead.'
)
_ANSWER = 'End with your answer. If only a person can decide, end with {"question": "..."} instead.'
_RED_HEAD = (
    "This failure was there before you started. Nothing can land until it is gone, so fix its cause as well if you "
    "can. Do not weaken a test to get past it."
)


class GuardEvidence(NamedTuple):
    """What a review is shown of work that fails the head's tests."""

    digest: str
    # The changes to guarded files, and how the checks fail without them.
    diff: str
    failure: str


def request_for(
    assignment: Assignment, conflicts: Sequence[str] = (), diff: str = "", guard: GuardEvidence | None = None
) -> Message:
    role = assignment.role
    return Message(
        parent_id=assignment.plan,
        msg_type="task",
        from_agent=COORDINATOR,
        to_agent=assignment.executor,
        task=Subject(name=assignment.title, input=assignment.run or ""),
        content=_prompt(assignment, conflicts, diff, guard),
        context=Context(ref=str(assignment.attempt_id.key), token_limit=assignment.rules.token_limit),
        enforced_rules=assignment.rules.enforced_rules,
        metadata=Metadata(
            attempt=assignment.attempt_id.attempt,
            role=role.name,
            role_version=role.version,
            agent=assignment.agent,
            base=assignment.base,
            commit=assignment.earlier_work,
            guard=guard.digest if guard else None,
        ),
        timeout=assignment.rules.timeout,
    )


def _prompt(assignment: Assignment, conflicts: Sequence[str], diff: str, guard: GuardEvidence | None) -> str:
    rules, role = assignment.rules, assignment.role
    earlier = "Your earlier work is in the files, uncommitted. Carry on from it." if assignment.earlier_work else ""
    if conflicts:
        earlier += f" It conflicts with what has landed since. Resolve, leaving no markers:\n{bullets(conflicts)}"
    red_head = assignment.red_head and f"{_RED_HEAD}\n\n{abridged(assignment.red_head, FEEDBACK_BUDGET)}"
    return compose(
        {
            "Enforced rules": bullets(rules.enforced_rules),
            "Role": role.text,
            f"Task: {assignment.title}": assignment.text or assignment.title,
            "Command that does the task": assignment.run,
            "Checks that must pass": bullets(rules.checks),
            "Paths that must not change": bullets(path for path in rules.protect if path != SETTINGS_FILE),
            "Already landed": abridged(bullets(assignment.predecessors), PREDECESSORS_BUDGET),
            "Earlier work": earlier if role.develops else abridged(assignment.summary, PREDECESSORS_BUDGET),
            "The changes so far": abridged(diff, DIFF_BUDGET),
            "It changes what the checks demand": guard and _guard_section(guard),
            "The branch was failing before this task": red_head if role.develops else "",
            "The last revision that was asked for": abridged(assignment.findings, FEEDBACK_BUDGET),
            "What went wrong last time": abridged(assignment.feedback, FEEDBACK_BUDGET),
            "Notes and answers": assignment.user_notes,
            "The question for you": assignment.question,
            "Output": _ANSWER if role.answers else _VERDICT if role.is_asked_for_verdict or guard else _SUMMARY,
        }
    )


def _guard_section(guard: GuardEvidence) -> str:
    return (
        "The work passes the checks only with these changes to the tests or to how they are run:\n\n"
        f"{abridged(guard.diff, DIFF_BUDGET)}\n\nWithout them, {abridged(guard.failure, FEEDBACK_BUDGET)}\n\n"
        "Approve only if the task calls for these changes. If they merely hide a failure, ask for a revision."
    )


def compose(sections: Mapping[str, str | None]) -> str:
    return printable("\n\n".join(f"## {heading}\n\n{body}" for heading, body in sections.items() if body) + "\n")


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)
