"""Die at each durable step of opening, updating and finishing a pull request in turn, and recover.

One poll runs in a forked process, against the GitLab double. The steps are the moments before and after each rename
or deletion of a file, each request that changes something on the forge, and each git command that changes a ref.
`CrashPoints` leaves out a step that would leave the same as the one before.

A whole conversation is also held on each forge, with a death before and after each of its writes.
"""

import copy
import itertools
import os

import pytest
from crash_points import DIED, CrashPoints
from forge_hosts.fixtures import on
from forge_hosts.team import Team
from harness import git

from papabot.process import files
from papabot.pull_requests.forges.transport import Transport
from papabot.pull_requests.sync import ProjectSync
from papabot.vcs.remote import Remote
from papabot.vcs.repository import Repository

_DURABLE = [
    *((os, name) for name in ("rename", "replace", "link", "unlink")),
    (files, "_rename"),
    (Transport, "send"),
    (Remote, "_run"),
    (Repository, "delete"),
]


def dying(points, ws):
    """Return one poll as an operation that tells `points` of its steps."""

    def counted(function, *, writes_to_forge):
        def call(*args, **options):
            points.step()
            answer = function(*args, **options)
            if writes_to_forge:
                points.changed_elsewhere()
            points.step()
            return answer

        return call

    def operation():
        board = ws.board()
        board.state()
        for owner, name in _DURABLE:
            setattr(owner, name, counted(getattr(owner, name), writes_to_forge=owner is Transport))
        ProjectSync(board, "app", board.settings.project("app")).step()
        return int(board.projects.forge_state("app").trouble is not None)

    return operation


# Each of these prepares a poll, and returns the tasks, pull requests and comments that there must be in the end.


def opening(team):
    team.add("Say hello", "--group", "hello")
    team.run_without_forge()
    return ["Say hello"], ["open"], 0


def updating(team):
    team.add("Say hello", "--group", "hello")
    team.add("Say more", "--after", "1", "--executor", "absent")
    team.run(code=1)
    team.ws.edit(2, executor=None)
    team.run_without_forge()
    return ["Say hello", "Say more"], ["open"], 0


def taking_an_issue(team):
    team.configure('issue_label = "papabot"')
    team.host.issue("Say hello")
    return ["Say hello"], ["open"], 1


def asking_on_an_issue(team):
    team.configure('issue_label = "papabot"')
    team.host.issue("Say hello", "please ask")
    team.poll()
    team.run_without_forge()
    return ["Say hello"], [], 2


def hearing_on_an_issue(team):
    asking_on_an_issue(team)
    team.poll()
    team.host.comment(1, "Upper.")
    team.host.comment(1, "/papabot And be brief.")
    return ["Say hello"], ["open"], 2


def replying_in_threads(team):
    number = team.opened().number
    team.host.review(number, "changes", "Nearly.", [("work-001", 1, "Use a capital.")])
    team.poll()
    team.run_without_forge()
    return ["Say hello", "Answer the review of #1"], ["open"], 2


def taking_feedback(team):
    team.host.comment(team.opened().number, "/papabot Louder.")
    team.teammate_commits({"work-001": "theirs\n"})
    return ["Say hello", "Merge branch main", "Answer the review of #1"], ["open"], 1


def replying(team):
    team.opened()
    team.host.status(team.host.tip("papabot/hello"), "failure")
    team.poll()
    team.run_without_forge()
    return ["Say hello", "Repair the CI of #1"], ["open"], 1


def finishing(team):
    team.host.merge(team.opened().number, delete=False)
    return ["Say hello"], ["merged"], 0


def finishing_with_late_work(team):
    team.host.merge(team.opened().number, delete=False)
    team.add("Late", "--group", "hello")
    team.run_without_forge()
    return ["Say hello", "Late", "Late"], ["merged", "open"], 0


@pytest.mark.crash
@pytest.mark.parametrize(
    "operation",
    [
        *(opening, updating, taking_feedback, replying, replying_in_threads, finishing, finishing_with_late_work),
        *(taking_an_issue, asking_on_an_issue, hearing_on_an_issue),
    ],
)
def test_no_crash_makes_a_second_pull_request_comment_or_task(ws, host, unconfined, operation, record_property):
    team = Team(ws, host)
    expected = operation(team)
    points, records = CrashPoints(ws.root, host.bare), copy.deepcopy((host.issues, host.requests))
    for step in points.crash(dying(points, ws)):
        team.run(code=int(operation is asking_on_an_issue))
        pulls = host.pulls()
        replies = sum(note.by == "bot" for topic in (*pulls, *host.issues) for note in topic.notes)
        if operation is hearing_on_an_issue:
            assert [team.prompt(1, 2).count(words) for words in ("Upper.", "be brief")] == [1, 1], step
        assert (team.titles(), [pull.state for pull in pulls], replies) == expected, f"after step {step}"
        for pull in (pull for pull in pulls if pull.state == "open"):
            subject = expected[0][-1].replace("Answer the review of #1", "Use capitals").replace("#1", "`#1`")
            assert not pull.draft and pull.body.count(f"**{subject}**") == 1, step
        branches = git(host.bare, "branch", "--format=%(refname:short)").split()
        assert branches == ["main", *(pull.branch for pull in pulls if pull.state == "open")], f"after step {step}"
        host.issues, host.requests = copy.deepcopy(records)
    assert points.count > 3
    record_property("crash points", points.count)


def dies_at_first_write(ws, *, after):
    """Poll in a process that dies before or after its first write to the forge, and return whether there was one."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, DIED), "the poll failed by itself"
        return code == DIED
    send = Transport.send

    def dying(self, method, path, body):
        if body.get("query", "").startswith("query"):
            return send(self, method, path, body)
        if after:
            send(self, method, path, body)
        os._exit(DIED)

    try:
        Transport.send, board = dying, ws.board()
        ProjectSync(board, "app", board.settings.project("app")).step()
        os._exit(int(board.projects.forge_state("app").trouble is not None))
    finally:
        os._exit(1)


@pytest.mark.forges
@on()
def test_a_death_at_every_write_of_a_conversation_posts_nothing_twice(ws, host, unconfined, record_property):
    team, writes = Team(ws, host, 'issue_label = "papabot"'), itertools.count()

    def poll_dying():
        while dies_at_first_write(ws, after=False):
            assert dies_at_first_write(ws, after=True) and next(writes) < 30

    def work():
        poll_dying()
        team.run_without_forge()
        poll_dying()

    issue = host.issue("Say hello", "please ask")
    work()
    host.comment(issue, "Upper.")
    work()
    (pull,) = host.pulls()
    host.review(pull.number, "changes", "Nearly.", [("work-001", 1, "Use a capital.")])
    team.add("Say more", "--after", "1", "--group-title", "Greet people")
    work()
    host.merge(pull.number)
    poll_dying()
    status, question = team.said(issue)
    assert "was merged" in status and "Upper or lower case?" in question
    assert len(team.said(pull.number)) == 1 and len(host.thread_on(pull.number, "work-001", 1)) == 2
    assert [pull.title for pull in host.pulls()] == ["Greet people"] and len(team.tasks()) == 3
    record_property("writes", next(writes))
