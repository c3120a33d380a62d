"""Finds what a person should know about a task's work, although it stopped nothing."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from papabot.core.text import listed
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.state import TaskState


class RiskKind(StrEnum):
    """The kinds of risk, in the order in which they are listed."""

    REVIEW = "review"
    CHANGED_TESTS = "changed_tests"
    NOTE = "note"
    FLAKY = "flaky"
    UNCHECKED = "unchecked"

    @property
    def label(self) -> str:
        return {RiskKind.FLAKY: "Flaky check"}.get(self) or self.replace("_", " ").capitalize()


def was_taken_as_done(state: TaskState) -> bool:
    return state.status is Status.APPROVED and state.cause is TransitionCause.REQUESTED


def risks_of(state: TaskState) -> Iterator[tuple[RiskKind, str]]:
    if was_taken_as_done(state):
        yield RiskKind.UNCHECKED, "marked as done by a person, with no work"
        return
    for concern in state.concerns:
        if concern.risk:
            yield RiskKind.REVIEW, f"approved with {concern.risk} risk: {concern.text}".removesuffix(": ")
        else:
            yield RiskKind.NOTE, concern.text
    if state.changed_tests or state.guard_review:
        paths = f", in {listed(state.changed_tests, 10)}" if state.changed_tests else ""
        if state.guard_approval and not state.guard_review:
            verdict = "a review approved that"
        elif state.approval or state.status is Status.APPROVED:
            verdict = "a person approved that"
        else:
            verdict = "nobody has approved that yet"
        yield RiskKind.CHANGED_TESTS, f"it changes what the checks demand{paths}; {verdict}"
    if removed := [path for path in state.removed_tests if path not in state.changed_tests]:
        yield RiskKind.CHANGED_TESTS, f"it removes tests from {listed(removed, 10)}"
    for command in state.flaky:
        yield RiskKind.FLAKY, f"`{command}` failed, and then passed on the same files"
    if state.status is Status.APPROVED and state.landed and not state.checked:
        yield RiskKind.UNCHECKED, "its work went through no checks"


def tasks_by_risk(entries: Iterable[Entry]) -> dict[tuple[RiskKind, str], list[str]]:
    """Return each risk once, with the ids of the tasks that share it."""
    tasks: dict[tuple[RiskKind, str], list[str]] = {}
    for entry in entries:
        for risk in risks_of(entry.state):
            tasks.setdefault(risk, []).append(str(entry.key))
    return tasks
