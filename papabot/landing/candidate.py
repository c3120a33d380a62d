"""A candidate: one task's work squashed onto a parent, as the very commit that would land."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from papabot.board.projects import Project
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.secrets import PLACEHOLDER
from papabot.core.settings import ProjectSettings, Settings, TaskSettings
from papabot.core.text import listed
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.state import HAND, Status, Work
from papabot.vcs.repository import CONFLICT_MARKER


@dataclass(frozen=True)
class LandingInputs:
    """All that a candidate and its verdict depend on, besides the parent."""

    attempt_id: AttemptId
    work: Work | None
    title: str
    rules: TaskSettings


@dataclass(frozen=True)
class Candidate:
    inputs: LandingInputs
    project: Project
    executor: str
    parent: str
    # The parent itself where there is nothing to land.
    commit: str


def landing_inputs(entry: Entry | None, settings: Settings) -> LandingInputs | None:
    """None unless the task is there to be landed."""
    if entry is None or entry.status is not Status.SUCCESS or entry.requested_status not in (None, Status.APPROVED):
        return None
    attempt_id = AttemptId(key=entry.key, attempt=entry.state.attempt)
    return LandingInputs(attempt_id, entry.state.work, entry.task.title, entry.rules(settings))


class Queue:
    """The tasks that are there to be landed. Every step asks for them all, so only what has changed is worked out."""

    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._tasks: dict[Key, tuple[Entry, LandingInputs]] = {}

    def of(self, entries: Sequence[Entry], settings: Settings) -> Mapping[Key, tuple[Entry, LandingInputs]]:
        before = self._tasks if settings is self._settings else {}
        self._settings, self._tasks = settings, {}
        for entry in entries:
            known = before.get(entry.key)
            if inputs := known[1] if known and known[0] is entry else landing_inputs(entry, settings):
                self._tasks[entry.key] = entry, inputs
        return self._tasks


def merged(project: Project, work: str, parent: str, rules: ProjectSettings) -> str | None:
    """The tree of the work on the parent, or None if the parent has it all already. Raises Failure."""
    repository = project.repository
    tree, conflicts = repository.merge(work, parent)
    # A merge follows renames, so it can carry a change into a protected path that the work never named.
    for old, new in ((f"{work}^", work), (parent, tree)):
        if protected := repository.changed(old, new, rules.protect):
            raise Failure(f"it changes protected paths: {listed(protected)}")
    if conflicts:
        raise Failure(f"merge conflict in {listed(conflicts)}", cause=Cause.CONFLICT)
    if marked := repository.paths_adding(parent, tree, CONFLICT_MARKER):
        raise Failure(f"conflict markers are left in {listed(marked)}")
    if marked := repository.paths_adding(parent, tree, PLACEHOLDER):
        fix = "Read that value from the environment. If it is no secret, [filter] allow can let it through."
        raise Failure(f"the placeholder of a secret is written into {listed(marked)}", fix)
    return None if tree == repository.tree(parent) else tree


def commit_message(entry: Entry) -> str:
    state, written = entry.state, entry.state.last_dev_claim
    trailers = [
        ("Task", entry.key),
        ("Executor", state.author or HAND),
        ("Attempt", written.attempt if written else 0),
    ]
    lines = [f"Papabot-{name}: {value}" for name, value in trailers]
    return "\n".join([entry.task.title, "", *lines, *(f"Papabot-Reviewer: {who}" for who in state.reviewers)])
