"""Compares one project's groups with the forge, and does what is due. Every step is safe to repeat after a crash."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.core.errors import describe
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed, one_line
from papabot.process.bug_log import bug_message, is_bug
from papabot.pull_requests import description
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.ci import CiRepair, ci_of
from papabot.pull_requests.comments import Accounts, Conversation
from papabot.pull_requests.dialogue import Dialogue, owed_posts
from papabot.pull_requests.forges.connect import Connection, connect
from papabot.pull_requests.forges.interface import Forge, Protection, PullRequestView
from papabot.pull_requests.forges.transport import ForgeError, ForgeRefusal
from papabot.pull_requests.issues import Issues, issues_with_news
from papabot.reports.pull_requests import repairs_base
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.pull_request import ForgeState, ForgeTrouble, PullRequest, PullStatus
from papabot.tasks.snapshot import TaskSnapshot
from papabot.vcs import forks
from papabot.vcs.remote import RemoteError, RemoteRefusal

log = logging.getLogger(__name__)
_PROTECTION_SECONDS = 3600


class ProjectSync:
    """It serves one set of settings. The caller makes sure that only one step runs at a time."""

    def __init__(self, board: Board, project: str, rules: ProjectSettings) -> None:
        self._board = board
        self._name = project
        self.rules = rules
        self._branches = Branches(board, project)
        self._connection: Connection | None = None
        # By branch: when its protection was read, and what that is.
        self._protections: dict[str, tuple[float, Protection]] = {}
        # For each pull request that has ended without reaching the base, all that this verdict was reached on.
        self._unmerged: dict[int, tuple[object, ...]] = {}
        self._errors: list[Exception] = []
        self._poll_at = float("-inf")
        # The board as it was before the last step. Until it changes, only a poll can bring anything to do.
        self._seen: tuple[TaskSnapshot, ForgeState] | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def step(self, *, poll: bool = False) -> None:
        """Poll the forge if that is due or asked for. Between polls, only tell it what has changed on the board."""
        board, now = self._board, self._board.clock()
        # The second condition holds after the clock has been set back.
        poll = poll or not now < self._poll_at <= now + self.rules.forge_poll
        seen, self._seen = self._seen, (board.scan(), board.projects.forge_state(self._name))
        if not poll and seen and seen[0] is self._seen[0] and seen[1] == self._seen[1]:
            return
        if poll:
            self._poll_at, self._errors = now + self.rules.forge_poll, []
        # After a failure the forge is left alone until the next poll.
        if not self._errors:
            with self._noting_errors():
                finish_adding(board, self._name)
                self._exchange(poll)
        with self._noting_errors():
            self._look_after_branches()
        self._publish_trouble()

    def _exchange(self, poll: bool) -> None:
        groups = self._board.groups()
        known = {GroupId(self._name, name): pull for name, pull in groups.states[self._name].current.items()}
        due = {group: pull for group, pull in known.items() if poll or self._has_news(groups, group, pull)}
        if due:
            views = self._forge.look([pull.number for pull in due.values()])
            self._ci.forget()
            if poll:
                self._branches.base.refresh(0)
            for group, pull in due.items():
                with self._noting_errors(only_refusals=True):
                    self._follow(group, pull, views.get(pull.number))
        self._open_waiting()
        groups = self._board.groups()
        for name, record in groups.states[self._name].groups.items():
            if any(pull.status is PullStatus.MERGED and not pull.is_cleaned_up for pull in record.pull_requests):
                with self._noting_errors(only_refusals=True):
                    self._branches.clean_up(groups, GroupId(self._name, name))
        self._exchange_on_issues(poll)

    def _has_news(self, groups: Groups, group: GroupId, pull: PullRequest) -> bool:
        if pull.status is not PullStatus.OPEN:
            return False
        return pull.described != groups.digest(group) or bool(owed_posts(self._board, groups, group, pull))

    def _exchange_on_issues(self, poll: bool) -> None:
        label = self.rules.issue_label if poll else None
        if (due := issues_with_news(self._board, self._name, poll)) or label:
            forge, carrying_on = self._forge, partial(self._noting_errors, only_refusals=True)
            Issues(self._board, self._name, self._branches, forge, self._accounts, carrying_on).exchange(label, due)

    def _open_waiting(self) -> None:
        for group in self._board.groups().with_unmerged_work(self._name):
            groups = self._board.groups()
            if groups.pull_request(group) or not groups.has_branch(group):
                continue
            pulls = groups.states[self._name].current.values()
            has_room = sum(pull.status is PullStatus.OPEN for pull in pulls) < self.rules.max_pull_requests
            # The open pull requests may be unable to merge until the base is repaired.
            if has_room or repairs_base(groups, group):
                with self._noting_errors(only_refusals=True):
                    self._open(groups, group)

    def _open(self, groups: Groups, group: GroupId) -> None:
        forge, branch, unfinished = self._forge, groups.branch(group), _is_unfinished(groups, group)
        described, title = "", description.title(self._board, groups, group)
        # A crash may have come between opening it and noting it, and a person may have closed it since.
        if (number := forge.find(branch)) is None:
            body = description.body(self._board, groups, group)
            number = forge.open(branch, self._branches.base.branch, title, body, draft=unfinished)
            described = groups.digest(group)
        if not (view := forge.look([number]).get(number)):
            raise ForgeError(f"the forge does not show pull request #{number} yet")
        pull = PullRequest(number=number, url=view.url, title="", branch=branch, described=described)
        own_titles = () if description.inherited_title(groups, group) else (title,)
        self._follow(
            group, pull.replace(unfinished=unfinished if described else view.draft, own_titles=own_titles), view
        )

    def _follow(self, group: GroupId, pull: PullRequest, view: PullRequestView | None) -> None:
        """Bring the record and the pull request up to date with each other."""
        branches = self._branches
        if view is None:
            branches.save(group, pull.replace(status=PullStatus.CLOSED, ended_at=pull.ended_at or self._board.clock()))
            return
        seen = {"title": one_line(view.title, 250), "draft": view.draft, "is_queued": view.is_queued}
        pull = pull.replace(**seen, url=view.url, review=view.review)
        if not view.is_open:
            self._follow_ended(group, pull.replace(base=view.base), view)
            return
        pull = branches.retarget(
            self._board.groups(), group, pull.replace(status=PullStatus.OPEN, ended_at=0), view.base
        )
        groups, target, base = self._board.groups(), branches.target(group.name), branches.base_of(group)
        if base is not branches.base:
            base.refresh(1)
        if view.head != target.head():
            target.fetch()
        if view.head != (head := target.head()):
            # The forge has yet to notice the last push, so what it says of the head is about an older commit.
            view = view.replace(head=head, checks=(), must_update=False)
        if head != pull.ci.head or pull.described != groups.digest(group):
            pull = branches.find_commits(groups, group, pull, head)
        # Someone may have merged it by hand, and left it open.
        may_be_merged = not groups.unfinished(group) and forks.has_work(branches.repository, head, branches.base.head())
        if may_be_merged and self._finish_if_merged(groups, group, pull, view, head):
            return
        protection = self._protection(base.branch)
        ci = ci_of(view, protection.required_checks, pull.ci, self._board.clock())
        ci = ci.replace(names=tuple(map(self._board.filter(self._name), ci.names))) if ci.names else ci
        is_stuck = protection.only_rebases and not forks.can_be_rebased(branches.repository, head, base.head())
        self._respond(group, branches.save(group, pull.replace(ci=ci, cannot_be_rebased=is_stuck)), view)

    def _respond(self, group: GroupId, pull: PullRequest, view: PullRequestView) -> None:
        """Say what is new on an open pull request, and add the tasks that it needs."""
        board, branches, groups = self._board, self._branches, self._board.groups()
        conversation = Conversation(self._forge, self._accounts, view)
        dialogue = Dialogue(board, branches, group, conversation, pull, partial(branches.save, group))
        # A token that may not post still reads, so feedback and conflicts go on being answered with commits.
        with self._noting_errors(only_refusals=True):
            self._describe(groups, group, dialogue, view)
        with self._noting_errors(only_refusals=True):
            dialogue.speak()
        if why := self._why_merge_base(groups, group, view):
            branches.merge_base(groups, group, why)
        self._ci.respond(group, dialogue, view)
        dialogue.listen()
        # A follow-up that has arrived escalated must be announced before a plain `run` ends.
        with self._noting_errors(only_refusals=True):
            dialogue.speak()

    def _describe(self, groups: Groups, group: GroupId, dialogue: Dialogue[PullRequest], view: PullRequestView) -> None:
        pull, described, unfinished = dialogue.record, groups.digest(group), _is_unfinished(groups, group)
        if described != pull.described:
            is_own = view.title in pull.own_titles
            title = (is_own and description.title(self._board, groups, group)) or view.title
            body = description.body(self._board, groups, group, view.body)
            if title != view.title:
                dialogue.note(own_titles=(view.title, title))
            if (title, body) != (view.title, view.body):
                self._forge.describe(view, title, body)
            view = view.replace(title=title)
            dialogue.note(title=one_line(title, 250), own_titles=(title,) if is_own else pull.own_titles)
        if unfinished != pull.unfinished and unfinished != view.draft:
            self._forge.set_draft(view, unfinished)
            dialogue.note(draft=unfinished)
        dialogue.note(described=described, unfinished=unfinished)

    def _why_merge_base(self, groups: Groups, group: GroupId, view: PullRequestView) -> str | None:
        if view.is_queued:
            # The forge refuses a push to a queued branch, and takes a pull request out of the queue if it must change.
            return None
        if paths := self._branches.conflicts(group):
            return f"the two conflict in {listed(paths)}"
        if self._board.projects.state(self._name).red_head_of(group.name):
            return f"the branch is red, and {view.base} may have the fix"
        # A branch that is still growing would only fall behind again.
        return "the forge demands it" if view.must_update and not groups.unfinished(group) else None

    def _follow_ended(self, group: GroupId, pull: PullRequest, view: PullRequestView) -> None:
        base, target = self._branches.base, self._branches.target(group.name)
        if pull.status is PullStatus.OPEN:
            base.fetch()
        facts = view.is_merged, view.head, base.head()
        if self._unmerged.get(pull.number) != facts:
            groups = self._board.groups()
            # Gitea's `head` follows a push that comes after the merge, and this ref does not.
            kept = target.merged_head(self._forge.head_ref.format(number=pull.number))
            known = view.head and self._branches.repository.read_commit(view.head) and view.head
            if self._finish_if_merged(groups, group, pull, view, kept or known or target.head()):
                return
            self._unmerged[pull.number] = facts
        status = PullStatus.MERGED_ELSEWHERE if view.is_merged else PullStatus.CLOSED
        self._branches.save(group, pull.replace(status=status, ended_at=pull.ended_at or self._board.clock()))

    def _finish_if_merged(
        self, groups: Groups, group: GroupId, pull: PullRequest, view: PullRequestView, head: str
    ) -> bool:
        """Note a merge, if the project's branch has the work. Commits that came too late are carried on afterwards."""
        branches, base = self._branches, self._branches.base.head()
        named = branches.contained(filter(None, [view.merge_commit]), base)
        if not (commit := named[0] if named else forks.merged_at(branches.repository, head, base)):
            return False
        pull = branches.find_commits(groups, group, pull, head)
        # A branch that has been reset to its base has no work that the base could lack.
        if not (pull.commits or view.is_merged):
            return False
        merged = pull.replace(status=PullStatus.MERGED, merge_commit=commit, ended_at=self._board.clock())
        branches.leave(groups, group, lambda record: record.with_pull_request(merged))
        return True

    def _look_after_branches(self) -> None:
        groups = self._board.groups()
        for group in groups.with_unmerged_work(self._name):
            self._branches.carry_left_work(groups, group)
            self._branches.bring_in_predecessors(groups, group)

    def _protection(self, branch: str) -> Protection:
        now = self._board.clock()
        if branch not in self._protections or now - self._protections[branch][0] > _PROTECTION_SECONDS:
            self._protections[branch] = now, self._forge.protection(branch)
        return self._protections[branch][1]

    @property
    def _forge(self) -> Forge:
        """Return the forge, connecting on first use. A project with nothing to ask it never does."""
        if self._connection is None:
            board, remote = self._board, self._board.projects.open(self._name).remote
            assert remote
            self._connection = connect(remote.forge_url, self.rules, board.clock)
            self._accounts = Accounts(self._connection.forge, board.clock)
            self._ci = CiRepair(board, self._branches, self._connection.forge)
        return self._connection.forge

    @contextmanager
    def _noting_errors(self, *, only_refusals: bool = False) -> Iterator[None]:
        """Keep an error for `status`, and go on. One pull request's refusal need not concern the others."""
        try:
            yield
        except Exception as error:
            if only_refusals and not _needs_person(error):
                raise
            self._errors = self._errors or [error]

    def _publish_trouble(self) -> None:
        trouble = None
        for error in self._errors:
            detail = bug_message(error) if is_bug(error) else describe(error)
            trouble = ForgeTrouble(
                detail=one_line(self._board.filter(self._name).for_log(detail), 500), refused=_needs_person(error)
            )
        if trouble != self._board.projects.forge_state(self._name).trouble:
            self._board.projects.update_forge(self._name, lambda state: state.replace(trouble=trouble))
            if trouble:
                log.warning("%s: pull requests are held up: %s", self._name, trouble.detail)


def _needs_person(error: Exception) -> bool:
    if isinstance(error, RemoteError):
        return isinstance(error, RemoteRefusal)
    return isinstance(error, ForgeRefusal) or not isinstance(error, ForgeError | OSError)


def _is_unfinished(groups: Groups, group: GroupId) -> bool:
    """Whether the pull request should be a draft. Follow-ups do not count, since reviewers are at work by then."""
    made_for = (entry.task.generated_for for entry in groups.unfinished(group))
    left_behind = any(entry.summary.branch != groups.branch(group) for entry in groups.unmerged(group).values())
    return left_behind or any(not (purpose.answers or purpose.merge) for purpose in made_for)
