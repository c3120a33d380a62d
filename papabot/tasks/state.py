"""What papabot knows about a task, beyond what a person wrote."""

import itertools
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import Field

from papabot.core.model import FrozenModel, Keyword
from papabot.core.names import Name
from papabot.core.roles import DEV
from papabot.core.text import one_line
from papabot.core.times import Instant
from papabot.core.usage import Usage

# Who made a transition, where it was not an executor.
HAND, USER, COORDINATOR = "hand", "user", "coordinator"


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCESS = "success"
    APPROVED = "approved"
    FAILED = "failed"
    ESCALATED = "escalated"
    CANCELLED = "cancelled"


FINISHED = frozenset({Status.APPROVED, Status.CANCELLED})
FINAL = FINISHED | {Status.ESCALATED}


class Transition(FrozenModel):
    at: Instant
    status: Annotated[Status, Keyword]
    by: Name | None = None
    attempt: int = 0
    note: str | None = None
    # Of a claim. The role is left out where it is dev.
    role: str | None = None
    agent: str | None = None
    # Of the end of an attempt that did its stage, but did not hand the task in.
    passed: bool | None = None


class Attempt(NamedTuple):
    claim: Transition
    end: Transition
    # None where it was stopped, or ended for some reason that says nothing about the executor.
    succeeded: bool | None
    before: Transition | None


# An executor, a role, an agent, and whether an attempt of theirs succeeded.
Outcome = tuple[str | None, str, str | None, bool]


class Claim(FrozenModel):
    """Who has the running attempt."""

    executor: str
    # The `execute` process. A claim from outside has none, so only its timeout can end it.
    session: str | None = None
    agent: str | None = None
    role: str = DEV
    edits: bool = True
    # As it was at the claim, in case the task's file is unreadable when the attempt ends.
    pipeline: tuple[str, ...] = (DEV,)


class PendingMove(FrozenModel):
    """How the task file stood when papabot set out to change it."""

    folder: Status
    status: Status | None


class TaskState(FrozenModel):
    """Kept apart from the task file, so that an editor saving a stale copy cannot roll it back."""

    status: Status = Status.PENDING
    history: tuple[Transition, ...] = ()
    # The task file's name: the only link to a file that has become unreadable.
    file: str = ""
    # Set while a change to the task file is intended but not finished.
    pending_move: PendingMove | None = Field(default=None, alias="origin")
    attempt: int = 0
    claim: Claim | None = Field(default=None, alias="holder")
    failures: int = 0
    conflicts: int = 0
    # The role of its next attempt; empty for the start of its pipeline.
    stage: str = ""
    rounds: int = 0
    findings: str = ""
    # Who has approved the work since anyone could last change it.
    reviewers: tuple[str, ...] = ()
    question: str = ""
    # How many of its questions have gone to the requirement role.
    referrals: int = 0
    usage: Usage | None = None
    # The part of it that counts against the limits: all since a person last gave it a fresh budget.
    budget_usage: Usage | None = Field(default=None, alias="charged")
    # How many secrets the outbound filter has replaced.
    filtered: int = 0
    # The id of the reply that last ended an attempt, so that handing it in again changes nothing.
    last_reply: str | None = None
    # The work of attempts up to this one has landed or was set aside; it is never resumed.
    resume_after_attempt: int = Field(default=0, alias="spent")
    # That of attempts up to this one may never have landed, so it is never cleared away.
    keep_refs_through: int = Field(default=0, alias="kept")
    work: str | None = None
    summary: str = ""
    # Why the last attempt came to nothing, and what a person said since: both go into the next prompt.
    feedback: str = ""
    user_notes: str = Field(default="", alias="advice")
    # A person has approved the work that waits.
    approval: bool = False
    waiting: str | None = None
    # Set just before the branch moves, so that recovery can ask git whether it did.
    candidate: str | None = None
    landed: str | None = None
    checked: bool = False

    @property
    def since(self) -> float:
        return self.history[-1].at if self.history else 0.0

    @property
    def note(self) -> str:
        return (self.history[-1].note or "") if self.history else ""

    @property
    def last_claim(self) -> Transition | None:
        """Of the latest attempt."""
        return next((t for t in reversed(self.history) if t.status is Status.RUNNING), None)

    @property
    def worker(self) -> str | None:
        return self.last_claim.by if self.last_claim else None

    @property
    def attempts(self) -> list[Attempt]:
        """Those that have ended."""
        steps, found = self.history, []
        for place, (claim, end) in enumerate(itertools.pairwise(steps)):
            if claim.status is Status.RUNNING:
                # Work that was handed in is judged by what the coordinator made of it.
                verdict = next((step for step in steps[place + 1 :] if step.status is not Status.SUCCESS), end)
                good = verdict.status is Status.APPROVED or verdict.passed
                found.append(
                    Attempt(
                        claim,
                        end,
                        bool(good) if good or verdict.status is Status.FAILED else None,
                        steps[place - 1] if place else None,
                    )
                )
        return found

    @property
    def authorship(self) -> Transition | None:
        """The claim of the latest dev attempt."""
        return next((t for t in reversed(self.history) if t.status is Status.RUNNING and not t.role), None)

    @property
    def author(self) -> str | None:
        return self.authorship.by if self.authorship else None

    def holds(self, attempt: int) -> bool:
        """The fence: only the latest attempt of a running task counts."""
        return self.status is Status.RUNNING and self.attempt == attempt

    def fit_to_keep(self, old: "TaskState", redact: Callable[[str], str]) -> "TaskState":
        """What is new since `old`, without secrets. Notes are cut only now: half a secret is not seen."""
        known = len(old.history)
        steps = [step.replace(note=one_line(redact(step.note or ""), 300)) for step in self.history[known:]]
        texts = ("summary", "feedback", "findings", "question", "user_notes", "waiting")
        new = {name: redact(text) for name in texts if (text := getattr(self, name)) and text != getattr(old, name)}
        return self.replace(history=(*self.history[:known], *steps), **new)
