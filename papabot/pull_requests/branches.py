"""Looks after the branches of a project's groups. This needs git, and never the forge."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress

from papabot.board.adding import add_tasks
from papabot.board.board import Board
from papabot.board.reruns import as_rerun
from papabot.core.names import Key
from papabot.core.patterns import protected_paths
from papabot.core.text import listed
from papabot.process.locks import Busy
from papabot.pull_requests import new_tasks
from papabot.scheduling.groups import GroupCause, GroupId, Groups
from papabot.tasks.decisions import request_status
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status
from papabot.tasks.plan import NewTask
from papabot.tasks.pull_request import Group, PullRequest, PullStatus
from papabot.tasks.state import HoldCause
from papabot.vcs import forks
from papabot.vcs.landing_target import BaseTarget, GroupTarget, RemoteTarget
from papabot.vcs.merge import merge_again
from papabot.vcs.repository import Repository
from papabot.workspace.projects import Project

_MOST_SEARCHED, _MOST_NAMED = 1000, 20


class Branches:
    def __init__(self, board: Board, project: str) -> None:
        self._board = board
        self._name = project
        # By name: the branches other than the project's that people have made the target of a pull request.
        self._other_bases: dict[str, RemoteTarget] = {}

    @property
    def repository(self) -> Repository:
        return self._project.repository

    @property
    def base(self) -> RemoteTarget:
        return self._project.base

    def base_of(self, group: GroupId) -> RemoteTarget:
        """Return the branch that the group's pull request is to be merged into."""
        pull = self._board.projects.forge_state(self._name).group(group.name).current(group.name)
        if not (pull and pull.base and self._project.remote) or pull.base == self.base.branch:
            return self.base
        return self._other_bases.setdefault(pull.base, BaseTarget(self.repository, pull.base, self._project.remote))

    def retarget(self, groups: Groups, group: GroupId, pull: PullRequest, base: str) -> PullRequest:
        """Note the pull request's target. If that is another now, no merge of the old one may land."""
        if base != (pull.base or self.base.branch):
            for entry in (entry for entry in groups.unfinished(group) if entry.task.generated_for.merge):
                self.cancel(entry, f"its pull request goes to {base} now")
            self.update(group, lambda record: record.replace(contains=()))
        return self.save(group, pull.replace(base=base))

    def target(self, group: str) -> GroupTarget:
        return self._project.group_target(self._board.projects.forge_state(self._name).group(group).branch(group))

    def add(self, task: NewTask) -> Key:
        return add_tasks(self._board, self._name, [task])[0].key

    def update(self, group: GroupId, change: Callable[[Group], Group]) -> None:
        self._board.projects.update_forge(self._name, lambda state: state.with_group(group.name, change))

    def save(self, group: GroupId, pull: PullRequest) -> PullRequest:
        self.update(group, lambda record: record.with_pull_request(pull))
        return pull

    def contained(self, commits: Iterable[str], head: str) -> tuple[str, ...]:
        return tuple(commit for commit in commits if self.repository.is_ancestor(commit, head))

    def find_commits(self, groups: Groups, group: GroupId, pull: PullRequest, head: str) -> PullRequest:
        """Store which landed commits the pull request's head has, in any form, and which a person has forced away.

        `groups` must have been read before `head`, or a commit that has just landed would seem to be gone.
        """
        members = sorted(groups.members(group), key=lambda entry: entry.since)
        ours = {e.summary.landed: e for e in members if e.summary.landed and e.summary.branch == pull.branch}
        kept = self.contained(ours, head)
        missing = [commit for commit in ours if commit not in kept]
        # A commit that the pull request never had, but the branch has, came after the merge. It is carried on.
        unseen = (commit for commit in missing if commit not in (*pull.commits, *groups.record(group).dropped))
        late = self.contained(unseen, self.target(group.name).head())
        copies = self._copies(missing, head, {*ours, *pull.commits})
        gone = [commit for commit in missing if commit not in copies and commit not in late]
        is_all_there = bool(gone) and forks.has_work(self.repository, gone[-1], head)
        for commit in (commit for commit in gone if not ours[commit].task.generated_for.merge):
            # If its patch conflicts, the branch has another version of the same change.
            if is_all_there or merge_again(self.repository, commit, head) in (None, self.repository.tree(head)):
                copies[commit] = None
        earlier = (commit for commit in pull.commits if commit not in ours)
        pull = pull.replace(commits=(*earlier, *kept, *copies), copies=copies)

        def change(record: Group) -> Group:
            dropped = [*(c for c in record.dropped if c not in ours), *(c for c in gone if c not in copies)]
            return record.with_pull_request(pull).replace(
                dropped=dropped, contains=self.contained(record.contains, head)
            )

        self.update(group, change)
        return pull

    def _copies(self, commits: Sequence[str], head: str, originals: Container[str]) -> dict[str, str | None]:
        """Return what a rebase or an amendment has made of these commits. A copy keeps the task and the subject."""
        if not commits:
            return {}
        newer = self.repository.log(f"{commits[0]}..{head}", limit=_MOST_SEARCHED)
        by_name = {(one.task, one.subject): one.id for one in newer if one.task and one.id not in originals}
        old = (self.repository.log(commit)[0] for commit in commits)
        return {one.id: copy for one in old if (copy := by_name.get((one.task, one.subject)))}

    def carry_left_work(self, groups: Groups, group: GroupId) -> None:
        """Bring a commit that was left on an earlier branch of the group to its present one.

        They go one at a time, since each may build on the last.
        """
        left = {c: entry for c, entry in groups.unmerged(group).items() if entry.summary.branch != groups.branch(group)}
        if not left:
            return
        tasks = {entry.task.generated_for.cherry_pick: entry for entry in groups.members(group)}
        commit, entry = next(iter(left.items()))
        if commit in tasks:
            # A crash came between adding the task and noting it.
            number = tasks[commit].key.number
        elif any(other.task.generated_for.cherry_pick for other in groups.unfinished(group)):
            return
        elif entry.task.generated_for.merge:
            # The new branch starts from the base, so it has that merge's commits already.
            self.update(group, lambda record: record.replace(dropped=(*record.dropped, commit)))
            return
        else:
            task = new_tasks.for_carrying(entry, group.name, commit)
            number = self.add(self._arriving(task, Status.SUCCESS, f"brings {commit[:10]} to a new branch")).number
        self.update(group, lambda record: record.replace(carried=record.carried | {commit: number}))

    def bring_in_predecessors(self, groups: Groups, group: GroupId) -> None:
        """Merge the base if a task of the group waits for a predecessor that was merged after the branch was cut."""
        blocks = (groups.block(entry) for entry in groups.unfinished(group))
        needed = {b.merge_commit: b.predecessor for b in blocks if b and b.cause is GroupCause.BASE and b.merge_commit}
        if not needed:
            return
        head, base = self.target(group.name).head(), self.base_of(group).head()
        # A commit that the base lacks, as after a force push or a change of target, can never be brought in.
        settled = {*self.contained(needed, head), *(needed.keys() - set(self.contained(needed, base)))}
        self.update(group, lambda record: record.replace(contains=(*record.contains, *sorted(settled))))
        if missing := [key for commit, key in needed.items() if commit not in settled]:
            self.merge_base(groups, group, f"it lacks {listed(missing)}")

    def conflicts(self, group: GroupId) -> list[str]:
        """Return the paths where the group's branch conflicts with the base, as the forge would find them."""
        return list(forks.merge(self.repository, self.target(group.name).head(), self.base_of(group).head()).conflicts)

    def lacks_base(self, group: GroupId) -> bool:
        return not self.contained([self.base_of(group).head()], self.target(group.name).head())

    def merge_base(self, groups: Groups, group: GroupId, why: str) -> Key | None:
        """Add a task that merges the base into the branch, unless one is under way or has had this very commit."""
        base, members = self.base_of(group), groups.members(group)
        commit = base.head()
        if any(entry.task.generated_for.merge == commit for entry in members) or not self.lacks_base(group):
            return None
        for earlier in (entry for entry in groups.unfinished(group) if entry.task.generated_for.merge):
            # A merge that left the branch red would wait for ever, and the newer commit may have the fix.
            if not earlier.state.is_held_for(HoldCause.RED_HEAD):
                return None
            self.cancel(earlier, f"a merge of the newer {base.branch} replaces it")
        conflicts, revisions = self.conflicts(group), f"{self.target(group.name).head()}..{commit}"
        theirs = self.repository.log(revisions, conflicts[:100], limit=_MOST_NAMED)
        secrets = self._board.filter(self._name).for_log
        task = new_tasks.for_merge(group.name, members, base.branch, commit, why, theirs, secrets)
        if protected := protected_paths(conflicts, self._board.settings.project(self._name).protect):
            note = f"no agent may resolve the conflict in {listed(protected)}; merge {base.branch} by hand, then retry"
            return self.add(self._arriving(task, Status.ESCALATED, note))
        rerun = as_rerun(task, self.repository, groups.unmerged(group), self.target(group.name).head(), conflicts)
        return self.add(rerun or self._arriving(task, Status.SUCCESS, why))

    def leave(self, groups: Groups, group: GroupId, change: Callable[[Group], Group]) -> None:
        """Give the group a new branch, and drop what only made sense on the old one."""
        for entry in groups.unfinished(group):
            made_for = entry.task.generated_for
            if made_for.merge or (made_for.answers and entry.status is Status.ESCALATED):
                self.cancel(entry, "its pull request has ended")
        self._board.projects.update(self._name, lambda state: state.with_red_head(group.name, None))
        self.update(group, lambda record: change(record).with_new_branch())

    def cancel(self, entry: Entry, note: str) -> None:
        with suppress(Busy), self._board.lock_and_recover(entry.key) as task:
            if task.state.status is not Status.APPROVED:
                task.write(request_status(task.state, Status.CANCELLED, USER, note, self._board.clock()))

    def clean_up(self, groups: Groups, group: GroupId) -> None:
        """Delete the branches of merged pull requests, here and on the remote, once nothing on them is needed."""
        waiting = groups.unmerged(group).values()
        if any(entry.task.generated_for.cherry_pick for entry in groups.unfinished(group)):
            return
        for pull in groups.record(group).pull_requests:
            is_needed = any(entry.summary.branch == pull.branch for entry in waiting)
            if pull.status is PullStatus.MERGED and not pull.is_cleaned_up and not is_needed:
                target = self._project.group_target(pull.branch)
                ours = {entry.summary.landed for entry in groups.members(group) if entry.summary.landed}
                target.delete(ours)
                # Only what dependants and `trace` need is kept.
                self.save(group, pull.replace(is_cleaned_up=True, answered=(), posted=(), comments_version=None))

    @property
    def _project(self) -> Project:
        return self._board.projects.open(self._name)

    def _arriving(self, task: NewTask, status: Status, note: str) -> NewTask:
        return new_tasks.arriving_as(task, status, note, self._board.clock())
