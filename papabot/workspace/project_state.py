"""What the board stores about a project."""

from pydantic import Field, field_validator

from papabot.core.check_results import CheckResult, Step, command_digest
from papabot.core.model import FrozenModel
from papabot.core.times import Instant
from papabot.scheduling.board_state import RedHead


class FlakyCheck(FrozenModel):
    """A command that has failed and then passed on the same tree."""

    command: str
    # The times at which it last did so.
    times: tuple[Instant, ...]
    # The task with which that was first seen, unless it was on a bare tree.
    task: str | None = None


class ProjectState(FrozenModel):
    # The branch that was checked out when the project was first seen.
    branch: str | None = None
    paused: str | None = None
    # How many tasks in a row have used up their attempts.
    streak: int = 0
    last_id: int = 0
    red_head: RedHead | None = None
    # The same for each group's branch that is red.
    group_red_heads: dict[str, RedHead] = Field(default_factory=dict)
    # The last run that showed the head to pass when that was in doubt. Its `base` is that head.
    head_pass: CheckResult | None = None
    # These are by the digest of the command.
    flaky: dict[str, FlakyCheck] = Field(default_factory=dict)

    @field_validator("flaky", mode="before")
    @classmethod
    def _migrate_flaky(cls, value: object) -> object:
        """Read flaky checks that were stored as a list of times under the command's text."""
        if not isinstance(value, dict) or not any(isinstance(times, list) for times in value.values()):
            return value
        return {command_digest(Step.CHECK, text): {"command": text, "times": times} for text, times in value.items()}

    def with_recheck(self) -> "ProjectState":
        """Ask the coordinator to check the red heads again now."""
        of_groups = {group: red.replace(recheck=True) for group, red in self.group_red_heads.items()}
        return self.replace(red_head=self.red_head and self.red_head.replace(recheck=True), group_red_heads=of_groups)

    def red_head_of(self, group: str | None) -> RedHead | None:
        """Return the record of a group's red branch, or without a group that of the project's own."""
        return self.group_red_heads.get(group) if group else self.red_head

    def with_red_head(self, group: str | None, red: RedHead | None) -> "ProjectState":
        if group is None:
            return self.replace(red_head=red)
        changed = self.group_red_heads | {group: red}
        return self.replace(group_red_heads={name: found for name, found in changed.items() if found})
