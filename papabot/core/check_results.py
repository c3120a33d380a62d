"""The result of running a project's setup, hook and checks on one commit."""

from enum import StrEnum

from papabot.core.model import FrozenModel
from papabot.core.times import Instant


class Step(StrEnum):
    SETUP = "setup"
    HOOK = "hook"
    # The commit-msg hook.
    MESSAGE = "message"
    CHECK = "check"


class CommandResult(FrozenModel):
    step: Step
    command: str
    started_at: Instant
    seconds: float
    # Why the command failed, in one line. It is None if the command passed.
    failure: str | None = None

    @property
    def ended_at(self) -> float:
        return self.started_at + self.seconds


class CheckResult(FrozenModel):
    """One run of the checks. It ends at the first command that fails."""

    # A hash of everything that the result depends on. A pass is reused only where this is the same.
    fingerprint: str
    tree: str
    base: str
    started_at: Instant
    commands: tuple[CommandResult, ...] = ()
    # The end of the failed command's output.
    output: str = ""
    # Whether other checks of the project may have run at the same time, and so may have taken a port that it needed.
    ran_concurrently: bool = False
    # Whether it ran in a sandbox.
    confined: bool = False
    # In a run with the head's tests, these are the paths that were put back.
    guarded_paths: tuple[str, ...] = ()

    @property
    def failed(self) -> CommandResult | None:
        """Return the command that failed, if any did."""
        return next((command for command in self.commands if command.failure), None)

    @property
    def passed(self) -> bool:
        return self.failed is None

    @property
    def feedback(self) -> str:
        """Return the failure and its output, for a prompt."""
        return f"{self.failed.failure}\n\n{self.output}".strip() if self.failed else ""

    def has_passed(self, command: str) -> bool:
        return any(result.command == command and not result.failure for result in self.commands)
