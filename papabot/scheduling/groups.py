"""Which group a task belongs to, and how groups and their pull requests hold tasks back."""

import graphlib
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from papabot.core.errors import BadInput, Problem
from papabot.core.group_names import new_group, own_group
from papabot.core.names import Key
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINAL, Status
from papabot.tasks.pull_request import ForgeState, Group, PullRequest, PullStatus
from papabot.tasks.snapshot import TaskSnapshot


class GroupId(NamedTuple):
    project: str
    name: str

    def __str__(self) -> str:
        return branch_id(*self)


def branch_id(project: str, group: str | None) -> str:
    """Name the project's own branch ("app") or a group's ("app/dark-mode"). No project's name has a slash."""
    return f"{project}/{group}" if group else project


def split_branch_id(branch: str) -> tuple[str, str | None]:
    project, _, group = branch.partition("/")
    return project, group or None


def group_name(entry: Entry) -> str | None:
    """Return the task's group, given that its project has pull requests."""
    summary = entry.summary
    # A task that was approved without landing on a group's branch has nothing for a pull request.
    if summary.once or (entry.status is Status.APPROVED and not summary.branch and not summary.group):
        return None
    return summary.group or own_group(summary.title, entry.key)


class GroupCause(Enum):
    # The predecessor's pull request has not been merged.
    MERGE = auto()
    # It has, and the task's own branch has yet to get that merge.
    BASE = auto()
    # The predecessor's commit is on its way from an earlier branch of its group.
    CARRY = auto()
    # A person has given the predecessor's commit up.
    DROPPED = auto()
    # The task's own pull request has ended without reaching the project's branch.
    CLOSED = auto()


class GroupBlock(NamedTuple):
    cause: GroupCause
    # The group that the task waits for.
    group: GroupId
    predecessor: Key | None = None
    # With BASE: the commit that is missing.
    merge_commit: str | None = None


class Groups:
    """The groups of the projects that have pull requests, at one moment."""

    def __init__(self, snapshot: TaskSnapshot, states: Mapping[str, ForgeState]) -> None:
        self._snapshot = snapshot
        self.states = states

    def of(self, entry: Entry) -> GroupId | None:
        name = group_name(entry) if entry.key.project in self.states else None
        return GroupId(entry.key.project, name) if name else None

    def record(self, group: GroupId) -> Group:
        return self.states[group.project].group(group.name)

    def pull_request(self, group: GroupId) -> PullRequest | None:
        return self.record(group).current(group.name)

    def branch(self, group: GroupId) -> str:
        return self.record(group).branch(group.name)

    def members(self, group: GroupId) -> list[Entry]:
        """Return the group's tasks in the order of their ids."""
        return sorted(self._members.get(group, ()), key=lambda entry: entry.key)

    def unfinished(self, group: GroupId) -> list[Entry]:
        return [entry for entry in self.members(group) if entry.key in self._snapshot.unfinished]

    def unmerged(self, group: GroupId) -> dict[str, Entry]:
        """Return the commits that have yet to reach the project's branch, in the order in which they landed."""
        record = self.record(group)
        settled = {*record.merged, *record.dropped, *record.carried}
        landed = sorted(self._landed.get(group, ()), key=lambda entry: entry.since)
        return {commit: entry for entry in landed if (commit := entry.summary.landed) and commit not in settled}

    def with_unmerged_work(self, project: str) -> list[GroupId]:
        """Return the project's groups that have unmerged commits, oldest first."""
        found = (group for group in self._landed if group.project == project and self.unmerged(group))
        return sorted(found, key=lambda group: min(entry.since for entry in self._landed[group]))

    def digest(self, group: GroupId) -> str:
        """Return a value that changes when the group's report does. The steps of a task under way do not count."""
        members = self.members(group)
        facts = [
            (e.key.number, e.summary.title, e.summary.landed, e.status in FINAL and e.status.value) for e in members
        ]
        return hashlib.sha256(ascii((facts, self.record(group).dropped)).encode()).hexdigest()[:16]

    def has_branch(self, group: GroupId) -> bool:
        """Whether anything has landed on the group's branch. Until then, its tasks start from the project's."""
        branch = self.branch(group)
        return any(e.summary.branch == branch for e in self._landed.get(group, ())) or bool(self.pull_request(group))

    def lands_on(self, entry: Entry) -> str:
        """Return the id of the task's branch."""
        return str(self.of(entry) or entry.key.project)

    def starts_from(self, entry: Entry) -> str:
        """Return the id of the branch whose head the task works on."""
        group = self.of(entry)
        return str(group) if group and self.has_branch(group) else entry.key.project

    def block(self, entry: Entry) -> GroupBlock | None:
        """Return what keeps a task from starting although its predecessors are approved."""
        if not self.states:
            return None
        own = self.of(entry)
        if own and (pull := self.pull_request(own)) and pull.status is not PullStatus.OPEN:
            return GroupBlock(GroupCause.CLOSED, own)
        return self.predecessor_block(entry)

    def predecessor_block(self, entry: Entry) -> GroupBlock | None:
        """Return why an approved predecessor is not on the task's branch yet, if one is not."""
        keys = entry.summary.predecessors if self.states else ()
        return next(filter(None, (self.block_by(key, self.of(entry)) for key in keys)), None)

    def is_given_up(self, entry: Entry) -> bool:
        """Whether the task is cancelled, or its commit was dropped, also after being brought to a later branch."""
        block = self.block_by(entry.key, None)
        return entry.status is Status.CANCELLED or (block is not None and block.cause is GroupCause.DROPPED)

    def block_by(self, key: Key, own: GroupId | None) -> GroupBlock | None:
        """Return what keeps an approved task's work from the branch of the group `own`."""
        entry = self._snapshot.entries.get(key)
        if key.project not in self.states or key in self._snapshot.unfinished or (entry and not entry.summary.branch):
            return None
        state = self._snapshot.state(key)
        if state is None or state.group is None:
            return None
        group = GroupId(key.project, state.group)
        record = self.record(group)
        while state.landed and state.landed in record.carried:
            state = self._snapshot.state(Key(key.project, record.carried[state.landed]))
            if state is None or state.status is not Status.APPROVED:
                is_cancelled = state is not None and state.status is Status.CANCELLED
                return GroupBlock(GroupCause.DROPPED if is_cancelled else GroupCause.CARRY, group, key)
        if state.landed in record.dropped:
            return GroupBlock(GroupCause.DROPPED, group, key)
        merged = record.merged
        # A task that changed nothing counts as merged once the work that it may have built on is.
        if state.landed not in merged if state.landed else self.unmerged(group):
            if group != own:
                return GroupBlock(GroupCause.MERGE, group, key)
            is_left_behind = state.landed and state.branch != self.branch(group)
            return GroupBlock(GroupCause.CARRY, group, key) if is_left_behind else None
        needed = merged[state.landed] if state.landed else next(reversed(merged.values()), None)
        if needed and own and own.project == key.project and self.has_branch(own):
            return None if needed in self.record(own).contains else GroupBlock(GroupCause.BASE, group, key, needed)
        return None

    @cached_property
    def problems(self) -> dict[Key, Problem]:
        """Return a problem for each task that closes a cycle between groups, whose merges would wait for each other."""
        links = self._links() if self.states else {}
        found = {}
        while cycle := _find_cycle(links):
            # A cycle of tasks alone is the dependency graph's to report.
            is_between_groups = any(isinstance(node, GroupId) for node in cycle)
            steps = " needs ".join(node.name if isinstance(node, GroupId) else str(node) for node in cycle)
            for node, needed in itertools.pairwise(cycle):
                for entry in links[node].pop(needed):
                    if is_between_groups:
                        fix = 'Give these tasks the same "group", or take one of the links out'
                        found[entry.key] = Problem(Path(entry.summary.path), f"cycle between groups: {steps}", fix)
        return found

    def _links(self) -> dict[GroupId | Key, dict[GroupId | Key, list[Entry]]]:
        """Map each group, or task without one, to those that it waits for, and each link to the tasks that make it."""
        links: dict[GroupId | Key, dict[GroupId | Key, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        snapshot = self._snapshot
        for entry in snapshot.unfinished.values():
            for key in entry.summary.predecessors:
                if before := snapshot.entries.get(key):
                    node, needed = self.of(entry) or entry.key, self.of(before) or key
                    if node != needed and (key in snapshot.unfinished or self._is_unmerged(before)):
                        links[node][needed].append(entry)
        return links

    def _is_unmerged(self, entry: Entry) -> bool:
        block = self.block_by(entry.key, None)
        return block is not None and block.cause is GroupCause.MERGE

    @cached_property
    def _members(self) -> dict[GroupId, list[Entry]]:
        return self._by_group(self._snapshot.entries.values())

    @cached_property
    def _landed(self) -> dict[GroupId, list[Entry]]:
        return self._by_group(e for e in self._snapshot.entries.values() if e.summary.branch and e.summary.landed)

    def _by_group(self, entries: Iterable[Entry]) -> dict[GroupId, list[Entry]]:
        found = defaultdict(list)
        for entry in entries:
            if group := self.of(entry):
                found[group].append(entry)
        return found


def _find_cycle(links: Mapping[GroupId | Key, Mapping[GroupId | Key, object]]) -> list[GroupId | Key]:
    """Return a cycle in which each node needs the next and the last is the first again, or nothing."""
    try:
        graphlib.TopologicalSorter(links).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


class GroupChooser:
    def __init__(self, groups: Groups, snapshot: TaskSnapshot) -> None:
        self._groups = groups
        self._snapshot = snapshot
        self._chosen: dict[Key, GroupId] = {}

    def choose(self, key: Key, title: str, named: str | None, predecessors: Sequence[Key]) -> str:
        """Return the named group, or else the one that the task would have to wait for, or else a new one.

        With several to wait for, joining one of them could make a cycle. Raises BadInput.
        """
        for other in self._groups.states.keys() - {key.project} if named else ():
            if named and self._groups.members(GroupId(other, named)):
                raise BadInput(f"the group {named} belongs to the project {other}. Choose another name")
        awaited = set(filter(None, map(self._awaited, predecessors)))
        only = awaited.pop() if len(awaited) == 1 else None
        inherited = only.name if isinstance(only, GroupId) and only.project == key.project else None
        self._chosen[key] = GroupId(key.project, named or inherited or new_group(title))
        return self._chosen[key].name

    def _awaited(self, key: Key) -> GroupId | Key | None:
        """Return the predecessor's group while that is open and has no approval, or else the task itself."""
        if (entry := self._snapshot.entries.get(key)) is None:
            return self._chosen.get(key, key)
        group, is_unfinished = self._groups.of(entry), key in self._snapshot.unfinished
        if group is None:
            return key if is_unfinished else None
        pull = self._groups.pull_request(group)
        # More work would void an approval, or would be merged under one that was not given for it.
        if pull and (pull.status is not PullStatus.OPEN or pull.review == "approved" or pull.is_queued):
            return key
        return group if is_unfinished or self._groups.unmerged(group) else None
