"""Compares one project's groups with the forge, and does what is due. Every step is safe to repeat after a crash."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.core.errors import describe
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed, one_line
from papabot.forges.connect import Connection, connect
from papabot.forges.interface import Forge, PullRequestView
from papabot.forges.transport import ForgeError, ForgeRefusal
from papabot.process.bug_log import bug_message, is_bug
from papabot.pull_requests import posts
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.feedback import Feedback, Writers, ci_of, owed_replies
from papabot.pull_requests.issues import take_issues
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.pull_request import ForgeState, ForgeTrouble, PullRequest, PullStatus
from papabot.tasks.snapshot import TaskSnapshot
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
        self._required: tuple[float, Sequence[str]] | None = None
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
        due = {group: pull for group, pull in known.items() if poll or _has_news(groups, group, pull)}
        if due:
            views = self._forge.look([pull.number for pull in due.values()])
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
        if poll and self.rules.issue_label:
            take_issues(self._board, self._name, self.rules.issue_label, self._branches, self._forge, self._writers)

    def _open_waiting(self) -> None:
        for group in self._board.groups().with_unmerged_work(self._name):
            groups = self._board.groups()
            if groups.pull_request(group) or not groups.has_branch(group):
                continue
            pulls = groups.states[self._name].current.values()
            if sum(pull.status is PullStatus.OPEN for pull in pulls) >= self.rules.max_pull_requests:
                return
            with self._noting_errors(only_refusals=True):
                self._open(groups, group)

    def _open(self, groups: Groups, group: GroupId) -> None:
        forge, branch, unfinished = self._forge, groups.branch(group), _is_unfinished(groups, group)
        described = ""
        # A crash may have come between opening it and noting it, and a person may have closed it since.
        if (number := forge.find(branch)) is None:
            title, body = posts.title(self._board, groups, group), posts.body(self._board, groups, group)
            number = forge.open(branch, self._branches.base.branch, title, body, draft=unfinished)
            described = groups.digest(group)
        if not (view := forge.look([number]).get(number)):
            raise ForgeError(f"the forge does not show pull request #{number} yet")
        facts = {"described": described, "unfinished": unfinished if described else view.draft}
        self._follow(group, PullRequest(number=number, url=view.url, title="", branch=branch).replace(**facts), view)

    def _follow(self, group: GroupId, pull: PullRequest, view: PullRequestView | None) -> None:
        """Bring the record and the pull request up to date with each other."""
        if view is None or view.state == "closed":
            self._branches.save(group, _as_seen(pull, view).replace(status=PullStatus.CLOSED))
            return
        pull = _as_seen(pull, view)
        if view.state == "merged":
            self._finish(group, pull, view)
            return
        target = self._branches.target(group.name)
        if view.head != target.head():
            target.fetch()
        if view.head != (head := target.head()):
            # The forge has yet to notice the last push, so what it says of the head is about an older commit.
            view = view.replace(head=head, checks=(), must_update=False)
        groups = self._board.groups()
        ci = ci_of(view, self._required_checks(), pull.ci, self._board.clock())
        ci = ci.replace(names=tuple(map(self._board.filter(self._name), ci.names))) if ci.names else ci
        pull = self._with_commits(groups, group, pull, head).replace(status=PullStatus.OPEN, ci=ci)
        pull = self._branches.save(group, pull)
        # A token that may not post still reads, so feedback and conflicts go on being answered with commits.
        with self._noting_errors(only_refusals=True):
            pull = self._branches.save(group, self._describe(groups, group, pull, view))
        with self._noting_errors(only_refusals=True):
            pull = self._feedback.reply(groups, group, pull, view)
        if why := self._why_merge_base(groups, group, view):
            self._branches.merge_base(groups, group, why)
        self._branches.save(group, self._feedback.take(self._board.groups(), group, pull, view))

    def _with_commits(self, groups: Groups, group: GroupId, pull: PullRequest, head: str) -> PullRequest:
        landed = groups.unmerged(group).items()
        new = (commit for commit, entry in landed if entry.summary.branch == pull.branch and commit not in pull.commits)
        return pull.replace(commits=(*pull.commits, *self._branches.contained(new, head)))

    def _describe(self, groups: Groups, group: GroupId, pull: PullRequest, view: PullRequestView) -> PullRequest:
        described, unfinished = groups.digest(group), _is_unfinished(groups, group)
        if described != pull.described and (body := posts.body(self._board, groups, group, view.body)) != view.body:
            self._forge.set_body(view, body)
        if unfinished != pull.unfinished and unfinished != view.draft:
            self._forge.set_draft(view, unfinished)
            pull = pull.replace(draft=unfinished)
        return pull.replace(described=described, unfinished=unfinished)

    def _why_merge_base(self, groups: Groups, group: GroupId, view: PullRequestView) -> str | None:
        base = self._branches.base.branch
        if paths := self._branches.conflicts(group):
            return f"the two conflict in {listed(paths)}"
        if self._board.projects.state(self._name).red_head_of(group.name):
            return f"the branch is red, and {base} may have the fix"
        # A branch that is still growing would only fall behind again.
        return "the forge demands it" if view.must_update and not groups.unfinished(group) else None

    def _finish(self, group: GroupId, pull: PullRequest, view: PullRequestView) -> None:
        """Note a merge, once the base has its commit. Commits that came too late for it are carried on afterwards."""
        base, target = self._branches.base, self._branches.target(group.name)
        if not (view.merge_commit and base.has_landed(view.merge_commit)):
            self._branches.save(group, pull.replace(status=PullStatus.MERGED_ELSEWHERE))
            return
        # Gitea's `head` follows a push that comes after the merge, and this ref does not.
        head = target.merged_head(self._forge.head_ref.format(number=pull.number)) or view.head or target.head()
        groups = self._board.groups()
        pull = self._with_commits(groups, group, pull, head)
        pull = pull.replace(status=PullStatus.MERGED, merge_commit=view.merge_commit)
        self._branches.leave(groups, group, lambda record: record.with_pull_request(pull))

    def _look_after_branches(self) -> None:
        groups = self._board.groups()
        for group in groups.with_unmerged_work(self._name):
            self._branches.carry_left_work(groups, group)
            self._branches.bring_in_predecessors(groups, group)

    def _required_checks(self) -> Sequence[str]:
        now = self._board.clock()
        if self._required is None or now - self._required[0] > _PROTECTION_SECONDS:
            self._required = now, self._forge.protection(self._branches.base.branch).required_checks
        return self._required[1]

    @property
    def _forge(self) -> Forge:
        """Return the forge, connecting on first use. A project with nothing to ask it never does."""
        if self._connection is None:
            board, remote = self._board, self._board.projects.open(self._name).remote
            assert remote
            self._connection = connect(remote.forge_url, self.rules, board.clock)
            self._writers = Writers(board, self._connection.forge)
            self._feedback = Feedback(board, self._branches, self._connection.forge, self._writers)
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


def _as_seen(pull: PullRequest, view: PullRequestView | None) -> PullRequest:
    if view is None:
        return pull
    return pull.replace(url=view.url, title=one_line(view.title, 250), draft=view.draft, review=view.review)


def _is_unfinished(groups: Groups, group: GroupId) -> bool:
    """Whether the pull request should be a draft. Follow-ups do not count, since reviewers are at work by then."""
    made_for = (entry.task.generated_for for entry in groups.unfinished(group))
    left_behind = any(entry.summary.branch != groups.branch(group) for entry in groups.unmerged(group).values())
    return left_behind or any(not (purpose.answers or purpose.merge) for purpose in made_for)


def _has_news(groups: Groups, group: GroupId, pull: PullRequest) -> bool:
    is_outdated = pull.described != groups.digest(group) or bool(owed_replies(groups.members(group), pull))
    return pull.status is PullStatus.OPEN and is_outdated
