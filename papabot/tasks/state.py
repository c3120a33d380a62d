"""What papabot knows about a task, beyond what a person wrote in its file."""

import itertools
from collections.abc import Callable
from enum import StrEnum
from typing import Self

from pydantic import Field, ValidationInfo, field_validator

from papabot.core.agent_session import SavedSession
from papabot.core.check_results import CheckResult
from papabot.core.model import FrozenModel
from papabot.core.roles import DEV
from papabot.core.text import one_line
from papabot.core.times import Instant
from papabot.core.usage import Usage
from papabot.tasks.history import (
    HAND,
    USER,
    Attempt,
    Status,
    Transition,
    TransitionCause,
)
from papabot.tasks.plan import NewTask

_TEXTS = ("summary", "update", "commit_message", "feedback", "findings", "question", "reasoning", "user_notes")


class EarlyBase(FrozenModel):
    """A commit that has the head, and the work of predecessors that have not reached the task's branch."""

    commit: str
    # For each of those tasks, the commit of its work. It is empty if that changes nothing.
    works: dict[str, str]


class Claim(FrozenModel):
    """Who has the running attempt."""

    executor: str
    # This identifies the `execute` process. An external claim has none, so only its timeout can end it.
    instance: str | None = Field(default=None, alias="session")
    agent: str | None = None
    role: str = DEV
    edits: bool = True
    # The commit that the attempt starts from.
    base: str | None = None
    # This is set if the attempt has started early.
    early_base: EarlyBase | None = None
    # The pipeline is kept here in case the task's file is unreadable when the attempt ends.
    pipeline: tuple[str, ...] = (DEV,)


class PendingMove(FrozenModel):
    """The folder and `status` key that a task file had when papabot began to change it."""

    folder: Status
    status: Status | None


class HoldCause(StrEnum):
    """Why a task cannot go on for now, although it has not failed."""

    APPROVAL = "approval"
    # The work fails a check, and so does the tree below it.
    RED_HEAD = "red_head"
    # `setup` failed, and the coordinator has yet to find out whether it fails on the bare head too.
    SETUP = "setup"
    # A predecessor has landed, and its work has since been taken off the branch.
    PREDECESSOR = "predecessor"
    # Something in the user's checkout or branch is in the way of the landing.
    CHECKOUT = "checkout"
    REMOTE = "remote"
    SIGNING = "signing"
    # The last executor could not start the agent, or could not make the worktree.
    UNAVAILABLE = "unavailable"
    # A remote executor has finished, but cannot push its work.
    DELIVERY = "delivery"
    # Any other error of git or the machine.
    ERROR = "error"


class Hold(FrozenModel):
    cause: HoldCause
    # The detail is for people. No behaviour depends on its words.
    detail: str
    # With a red branch: its `branch_id`, which may be that of another project in the same repository.
    branch: str | None = None


# Validating it would build the model in every command.
AWAITING_APPROVAL = Hold.model_construct(cause=HoldCause.APPROVAL, detail="awaits your approval")


class Work(FrozenModel):
    """The work that was handed in, as it stood at the end of an attempt."""

    attempt: int
    # None means that the task changes nothing. A commit that git cannot find is an error instead.
    commit: str | None


class Passed(FrozenModel):
    """Says that the work has passed its checks."""

    at: Instant
    # The unlanded work below it in that run, as in `EarlyBase`. The pass is void once any of that changes.
    works: dict[str, str] = Field(default_factory=dict)


class GuardReview(FrozenModel):
    """What a review is shown of the changes to guarded files that it must approve."""

    digest: str
    # How the work fails with the head's tests. It is empty if it passes, but changes what defines the checks.
    feedback: str
    diff: str = ""


class Concern(FrozenModel):
    """Something that an agent wants a person to know, although it does not block the work."""

    role: str
    text: str
    # If a review approved with more than a low risk: its word for that risk.
    risk: str | None = None


class StagesBeforeConflict(FrozenModel):
    """The stages that were done when a conflict or a refused message sent the task back.

    They stand if the next attempt puts only that right.
    """

    attempt: int
    done: tuple[str, ...]
    reviewers: tuple[str, ...]


class FinishedWork(FrozenModel):
    """Finished work that an earlier release has put aside while the task tried to fix a red branch."""

    work: Work
    stage: str
    stages_done: tuple[str, ...]
    reviewers: tuple[str, ...]


class Proposal(FrozenModel):
    """The tasks that one attempt has proposed."""

    tasks: tuple[NewTask, ...]
    # Whether they are the parts of the task itself.
    is_split: bool
    # The agent and its role, and what it said.
    by: str
    summary: str
    # The ids of the tasks. They are stored just before the tasks, so that recovery can tell whether those exist.
    numbers: tuple[int, ...] = ()


class Attempts(FrozenModel):
    """Where a task stands, and how it got there."""

    status: Status = Status.PENDING
    history: tuple[Transition, ...] = ()
    # The task file's name is the only link to a file that has become unreadable.
    file: str = ""
    # This is set while the task file has yet to follow a change of state.
    pending_move: PendingMove | None = Field(default=None, alias="origin")
    attempt: int = 0
    claim: Claim | None = Field(default=None, alias="holder")
    hold: Hold | None = Field(default=None, alias="waiting")
    # Handing in the reply with this id again changes nothing.
    last_reply: str | None = None
    # The work of attempts up to this number has landed or was set aside, so it is never resumed.
    resume_after_attempt: int = Field(default=0, alias="spent")
    # The last attempt that only the task file's history tells of, as in a clone of the board. Its work is under a ref.
    unrecorded_attempt: int | None = None
    # Keep the refs of attempts up to this number; their work may not have landed.
    keep_refs_through: int = Field(default=0, alias="kept")


class Counters(FrozenModel):
    """What counts against a task's limits. A person's retry resets it."""

    failures: int = 0
    conflicts: int = 0
    rounds: int = 0
    # How many of the task's questions have gone to the requirement role.
    referrals: int = 0
    # How often in a row `setup` has failed for this task although it passed on the bare head.
    setup_failures: int = 0
    # The usage that counts against `token_limit` and `cost_limit`.
    budget_usage: Usage | None = Field(default=None, alias="charged")


class Spend(FrozenModel):
    """All that a task has used. Nothing resets it."""

    usage: Usage | None = None
    # What each attempt has spent. It is recorded while the attempt runs, so that a crash loses none of it.
    attempt_usage: dict[int, Usage] = Field(default_factory=dict)
    # The attempts whose final usage has been added, so that none is added twice.
    paid_attempts: tuple[int, ...] = ()
    # How many secrets the outbound filter has replaced.
    filtered: int = 0


class OpenWork(FrozenModel):
    """A task's unlanded work, and how far that has come. It is reset when the work lands or is set aside."""

    # The work that was last handed in. A later attempt that ended early may have left newer work under its ref.
    work: Work | None = None
    # This is set if the work was last developed on an early base.
    built_on: EarlyBase | None = None
    # The role of the running or next attempt. It is empty at the start of the pipeline.
    stage: str = ""
    # The stages that have finished since the task last went back to dev.
    stages_done: tuple[str, ...] = ()
    passed: Passed | None = None
    # While this is set, the task's pipeline has a review.
    guard_review: GuardReview | None = Field(default=None, alias="guard_failure")
    # The paths of the task's last conflict. Tasks take turns on them until it has landed.
    conflict_paths: tuple[str, ...] = ()
    before_conflict: StagesBeforeConflict | None = None
    # How often the commit-msg hook has sent the task back, and whether the next attempt is for that.
    message_refusals: int = 0
    message_refused: bool = False
    # Whether a command has made the work and it fails the checks, and whether an agent has it because of that.
    command_failed_checks: bool = False
    is_with_agent: bool = False
    # What a review and the last failure have said against the work.
    findings: str = ""
    feedback: str = ""
    # The agents' own sessions, by role.
    sessions: dict[str, SavedSession] = Field(default_factory=dict)
    # Only an earlier release sets this, and `lifecycle.upgraded` ends it.
    before_try: FinishedWork | None = None


class WorkSummary(FrozenModel):
    """What is said about a task's work, also after it has landed. It is reset when the task starts anew."""

    # The summary is of the whole task, and the update is of its last attempt.
    summary: str = ""
    update: str = ""
    # The agent's own commit message, if it gave one.
    commit_message: str = Field(default="", alias="message")
    concerns: tuple[Concern, ...] = ()
    # The guarded files that it changes, if that needed a review or a person's approval.
    changed_tests: tuple[str, ...] = ()
    # The files that lose tests through it.
    removed_tests: tuple[str, ...] = ()
    # The commands that failed on it and then passed on the same tree.
    flaky: tuple[str, ...] = ()


class Dialogue(FrozenModel):
    """What a task has asked, and what people have told it."""

    question: str = ""
    # What the agent said before its question.
    reasoning: str = ""
    user_notes: str = Field(default="", alias="advice")
    # The messages that a person has sent to the latest attempt while it ran. They are in `user_notes` too.
    messages: tuple[str, ...] = ()


class Proposals(FrozenModel):
    """The other tasks that a task's agents have proposed. Nothing resets it."""

    # Their titles, in the form in which they are compared.
    proposed: tuple[str, ...] = ()
    # What is not on the board yet.
    proposals_to_add: tuple[Proposal, ...] = ()


class Landing(FrozenModel):
    """Who and what has let a task's work through, and where it has landed."""

    # Who has approved the work since it could last be changed.
    reviewers: tuple[str, ...] = ()
    # Whether a person has approved the work that waits to land.
    approval: bool = False
    # The digest of the changes to guarded files that a review has approved.
    guard_approval: str | None = None
    # The latest runs of the checks, without their output.
    check_results: tuple[CheckResult, ...] = Field(default=(), alias="checks")
    # This is stored just before the branch moves, so that recovery can ask git whether it did.
    candidate: str | None = None
    landed: str | None = None
    # The commit of the work that landed, by which its dependants tell whether they were built on that very work.
    landed_work: str | None = None
    # With pull requests: the group and the branch that the candidate is for, or that the task has landed on.
    group: str | None = None
    branch: str | None = None
    checked: bool = False
    # The number of the task that `revert` added to undo the landed commit.
    revert: int | None = None


# pydantic reads the fields of the last base first, and the migrations below need those of `Attempts`.
class TaskState(Landing, Proposals, Dialogue, WorkSummary, OpenWork, Spend, Counters, Attempts):
    """All that papabot knows about a task, in parts that each have one lifetime. Their keys are stored side by side.

    It is stored apart from the task file, so that an editor that saves a stale copy cannot roll it back.
    """

    @field_validator("hold", mode="before")
    @classmethod
    def _migrate_hold(cls, value: object, info: ValidationInfo) -> object:
        """Read a hold that was stored as a sentence, as the first release did."""
        if not isinstance(value, str):
            return value
        if value == "awaits your approval":
            return AWAITING_APPROVAL
        causes = {Status.PENDING: HoldCause.UNAVAILABLE, Status.RUNNING: HoldCause.DELIVERY}
        return Hold(cause=causes.get(info.data.get("status", Status.PENDING), HoldCause.ERROR), detail=value)

    @field_validator("work", mode="before")
    @classmethod
    def _migrate_work(cls, value: object, info: ValidationInfo) -> object:
        """Read work that was stored as a bare commit id, as the first release did."""
        return Work(attempt=info.data.get("attempt", 0), commit=value) if isinstance(value, str) else value

    def reset(self, part: type[FrozenModel]) -> Self:
        """Return the state with one of its parts as a new task has it."""
        return self.model_copy(update=dict(part()))

    def is_held_for(self, cause: HoldCause) -> bool:
        return self.hold is not None and self.hold.cause is cause

    @property
    def since(self) -> float:
        """Return the time of the last transition."""
        return self.history[-1].at if self.history else 0.0

    @property
    def note(self) -> str:
        """Return the note of the last transition."""
        return (self.history[-1].note or "") if self.history else ""

    @property
    def cause(self) -> TransitionCause | None:
        """Return the cause of the last transition."""
        return self.history[-1].cause if self.history else None

    @property
    def is_taken(self) -> bool:
        """Whether a person has taken the task over, and still has it."""
        return self.claim is not None and self.claim.executor == USER

    @property
    def may_have_work(self) -> bool:
        """Whether any attempt has run since the task's work last landed or was set aside."""
        return self.attempt > self.resume_after_attempt

    @property
    def is_handed_in(self) -> bool:
        """Whether it has finished work that is not known to fail, and that nobody has asked to change."""
        if self.work is None or self.question or self.is_held_for(HoldCause.RED_HEAD):
            return False
        if self.status is Status.SUCCESS:
            return self.work.attempt == self.attempt
        return self.status in (Status.PENDING, Status.RUNNING) and DEV in self.stages_done

    @property
    def needs_upgrade(self) -> bool:
        """Whether an earlier release has left it in a try on a red branch, or in success/ with stages left."""
        return self.before_try is not None or (self.status is Status.SUCCESS and bool(self.stages_done))

    @property
    def last_claim(self) -> Transition | None:
        return next((step for step in reversed(self.history) if step.status is Status.RUNNING), None)

    @property
    def worker(self) -> str | None:
        """Return the executor of the latest attempt."""
        return self.last_claim.by if self.last_claim else None

    @property
    def last_dev_claim(self) -> Transition | None:
        return next((step for step in reversed(self.history) if step.status is Status.RUNNING and not step.role), None)

    @property
    def author(self) -> str | None:
        """Return the executor of the latest dev attempt."""
        return self.last_dev_claim.by if self.last_dev_claim else None

    @property
    def is_by_command(self) -> bool:
        """Whether papabot made the latest dev attempt without an agent."""
        claim = self.last_dev_claim
        return claim is not None and claim.agent is None and claim.by not in (HAND, USER)

    @property
    def attempts(self) -> list[Attempt]:
        """Return the attempts that have ended."""
        steps, found = self.history, []
        for index, (claim, end) in enumerate(itertools.pairwise(steps)):
            if claim.status is Status.RUNNING:
                # Work that was handed in counts by what happened to it after success/.
                result = next((step for step in steps[index + 1 :] if step.status is not Status.SUCCESS), end)
                following = steps[index + 2] if index + 2 < len(steps) else end
                if end.passed and following.status is Status.FAILED:
                    # The checks before its review have failed.
                    result = following
                if result.status is Status.APPROVED or result.passed:
                    succeeded: bool | None = True
                else:
                    succeeded = False if result.status is Status.FAILED else None
                found.append(Attempt(claim, end, succeeded, steps[index - 1] if index else None))
        return found

    def is_running(self, attempt: int) -> bool:
        """Whether this is the task's running attempt. A result from any other attempt is refused."""
        return self.status is Status.RUNNING and self.attempt == attempt

    def redacted(
        self, old: "TaskState", for_history: Callable[[str], str], for_prompts: Callable[[str], str]
    ) -> "TaskState":
        """Remove secrets from the texts that are new since `old`.

        Notes are shortened only afterwards, because the filter would not recognise half of a secret.
        """
        known = len(old.history)
        steps = [step.replace(note=one_line(for_history(step.note or ""), 300)) for step in self.history[known:]]
        changes: dict[str, object] = {"history": (*self.history[:known], *steps)}
        for name in _TEXTS:
            if (text := getattr(self, name)) != getattr(old, name):
                changes[name] = for_prompts(text)
        if self.concerns != old.concerns:
            changes["concerns"] = [concern.replace(text=for_prompts(concern.text)) for concern in self.concerns]
        if (review := self.guard_review) and review != old.guard_review:
            changes["guard_review"] = review.replace(
                feedback=for_prompts(review.feedback), diff=for_prompts(review.diff)
            )
        if self.hold and self.hold != old.hold:
            changes["hold"] = self.hold.replace(detail=for_prompts(self.hold.detail))
        return self.replace(**changes)
