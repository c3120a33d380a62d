"""What papabot says of a pull request's CI, and what it does about a failure. The agent is scripted."""

import pytest
from forge_hosts.fixtures import on
from harness import git

from papabot.pull_requests.ci import ci_of
from papabot.pull_requests.forges.interface import CheckState, CiCheck, PullRequestView
from papabot.tasks.pull_request import Ci

slow = pytest.mark.forges


@pytest.mark.parametrize(
    ("states", "required", "expected"),
    [
        ({"a": "SKIPPED", "b": "SKIPPED"}, (), "skipped"),
        ({"a": "SKIPPED", "b": "PASSED"}, (), "passed"),
        ({"a": "SKIPPED", "b": "PASSED"}, ("a",), "skipped"),
        ({"a": "SKIPPED", "b": "PASSED"}, ("a", "b"), "passed"),
        ({"a": "STOPPED", "b": "RUNNING"}, (), "stopped"),
        ({"a": "STOPPED", "b": "FAILED", "c": "PASSED"}, (), "failed"),
        ({"a": "PASSED"}, ("b",), "expected"),
        ({}, (), "none"),
    ],
)
def test_ci_has_passed_only_if_something_ran_and_nothing_went_wrong(states, required, expected):
    checks = [CiCheck(name=name, state=CheckState[state]) for name, state in states.items()]
    facts = {"number": 1, "url": "http://forge", "title": "", "body": "", "draft": False, "base": "main", "head": None}
    assert ci_of(PullRequestView(**facts, checks=checks), required, Ci(), 0).status == expected


@slow
@on("github", "gitlab")
def test_skipped_ci_and_a_job_that_waits_for_a_person_are_in_the_inbox(ws, host, team):
    head = host.tip(team.opened().branch)
    for state, words in (("skipped", "CI skipped every job"), ("waiting", "approve or run them again")):
        host.status(head, state)
        team.poll()
        assert words in team.inbox() and len(team.tasks()) == 1


@slow
@on()
def test_ci_that_fails_on_the_base_too_calls_no_agent_and_gets_the_bases_fix(ws, host, team):
    host.status(host.tip("main"), "failure")
    pull = team.opened()
    host.status(host.tip(pull.branch), "failure")
    team.poll()
    assert "as on main" in team.inbox()
    fix = team.teammate_commits({"fix": ""})
    host.status(fix, "pending")
    assert team.poll() is None and len(team.tasks()) == 1
    host.status(fix, "success")
    team.run()
    assert git(team.clone(pull.branch), "rev-parse", "HEAD^2") == fix and team.agent_runs() == 1


@slow
def test_a_failure_that_the_agent_finds_is_not_the_branchs_gets_the_newer_base(ws, host, team):
    pull = team.opened()
    host.status(host.tip(pull.branch), "failure", log="This is just a question of the runner's image.")
    team.run()
    fix = team.teammate_commits({"fix": ""})
    team.run()
    assert git(team.clone(pull.branch), "rev-parse", "HEAD^2") == fix and team.agent_runs() == 2


@slow
@on("github")
def test_a_failure_in_the_merge_queue_is_repaired_on_top_of_the_base(ws, host, team):
    pull = team.opened()
    host.status(host.tip(pull.branch), "success")
    host.review(pull.number, "approve")
    team.teammate_commits({"theirs": ""})
    host.enqueue(pull.number)
    team.poll()
    assert "in the merge queue" in " ".join(ws("prs").out.split()) and f"/pull/{pull.number}" not in team.inbox()
    host.dequeue(pull.number, "failed_checks", log="The two do not fit.")
    team.run()
    assert team.titles()[1:] == ["Merge branch main", f"Repair the CI of #{pull.number}"]
    assert "do not fit" in team.prompt(3) and {"theirs", "ci-repair"} <= team.files(pull.branch)
