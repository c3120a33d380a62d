"""Die at each durable step of opening, updating and finishing a pull request in turn, and recover.

One poll runs in a forked process, against the GitLab double. The steps are the moments before and after each rename
or deletion of a file, each request that changes something on the forge, and each git command that changes a ref.
"""

import copy
import itertools
import os
import shutil

import pytest
from forge_hosts.team import Team
from harness import git

from papabot.forges.transport import Transport
from papabot.process import files
from papabot.pull_requests.sync import ProjectSync
from papabot.vcs.remote import Remote
from papabot.vcs.repository import Repository

pytestmark = pytest.mark.crash
DIED = 99
_DURABLE = [
    *((os, name) for name in ("rename", "replace", "link", "unlink")),
    (files, "_rename"),
    (Transport, "send"),
    (Remote, "_run"),
    (Repository, "delete"),
]


def die_at(step, ws):
    """Whether the poll got as far as that step."""
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, DIED), f"the poll failed by itself at step {step}"
        return code == DIED
    steps = itertools.count(1)

    def count():
        if next(steps) >= step:
            os._exit(DIED)

    def counted(function):
        return lambda *args, **options: (count(), function(*args, **options), count())[1]

    try:
        board = ws.board()
        board.state()
        for owner, name in _DURABLE:
            setattr(owner, name, counted(getattr(owner, name)))
        ProjectSync(board, "app", board.settings.project("app")).step()
        os._exit(int(board.projects.forge_state("app").trouble is not None))
    finally:
        os._exit(1)


def without_forge(team):
    """Do the tasks while the forge is down, so that all its work is left for the poll."""
    team.host.fault = 503, {}, ""
    team.run(code=1)
    team.host.fault = None


def poll(ws):
    board = ws.board()
    sync = ProjectSync(board, "app", board.settings.project("app"))
    sync.step()
    sync.close()


def opened(team):
    team.add("Say hello", "--group", "hello")
    team.run()
    return team.host.pulls()[0].number


# Each of these prepares a poll, and returns the tasks, pull requests and replies that there must be in the end.


def opening(team):
    team.add("Say hello", "--group", "hello")
    without_forge(team)
    return ["Say hello"], ["open"], 0


def updating(team):
    team.add("Say hello", "--group", "hello")
    team.add("Say more", "--after", "1", "--executor", "absent")
    team.run(code=1)
    team.ws.edit(2, executor=None)
    without_forge(team)
    return ["Say hello", "Say more"], ["open"], 0


def taking_an_issue(team):
    team.configure('issue_label = "papabot"')
    team.host.issue("Say hello")
    return ["Say hello"], ["open"], 0


def taking_feedback(team):
    team.host.comment(opened(team), "Louder.")
    team.teammate_commits({"work-001": "theirs\n"})
    return ["Say hello", "Merge branch main", "Answer the review of #1"], ["open"], 1


def replying(team):
    opened(team)
    team.host.status(team.host.tip("papabot/hello"), "failure")
    poll(team.ws)
    without_forge(team)
    return ["Say hello", "Repair the CI of #1"], ["open"], 1


def finishing(team):
    team.host.merge(opened(team), delete=False)
    return ["Say hello"], ["merged"], 0


def finishing_with_late_work(team):
    team.host.merge(opened(team), delete=False)
    team.add("Late", "--group", "hello")
    without_forge(team)
    return ["Say hello", "Late", "Late"], ["merged", "open"], 0


@pytest.mark.parametrize(
    "operation", [opening, updating, taking_an_issue, taking_feedback, replying, finishing, finishing_with_late_work]
)
def test_no_crash_makes_a_second_pull_request_comment_or_task(ws, host, unconfined, operation, record_property):
    team = Team(ws, host)
    expected = operation(team)
    folders = {folder: folder.with_name(f"{folder.name}-before") for folder in (ws.root, host.bare)}
    for folder, before in folders.items():
        shutil.copytree(folder, before, symlinks=True)
    records = copy.deepcopy((host.issues, host.requests))
    for step in itertools.count(1):
        if not die_at(step, ws):
            break
        team.run()
        pulls = host.pulls()
        replies = sum("papabot" in text for pull in pulls for text in host.comments_on(pull.number))
        assert (team.titles(), [pull.state for pull in pulls], replies) == expected, f"after step {step}"
        for pull in (pull for pull in pulls if pull.state == "open"):
            assert not pull.draft and pull.body.count(f"**{expected[0][-1].replace('#1', '`#1`')}**") == 1, step
        branches = git(host.bare, "branch", "--format=%(refname:short)").split()
        assert branches == ["main", *(pull.branch for pull in pulls if pull.state == "open")], f"after step {step}"
        for folder, before in folders.items():
            folder.rename(folder.with_name(f"{folder.name}-after-{step}"))
            shutil.copytree(before, folder, symlinks=True)
        host.issues, host.requests = copy.deepcopy(records)
    assert step > 4
    record_property("crash points", step - 1)
