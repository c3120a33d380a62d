"""Chooses the groups of new tasks in a project that has pull requests."""

from collections.abc import Sequence

from papabot.core.errors import BadInput
from papabot.core.group_names import new_group
from papabot.core.names import Key
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.pull_request import PullStatus
from papabot.tasks.snapshot import TaskSnapshot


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
