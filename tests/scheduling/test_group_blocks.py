"""Whether task 2 must wait for a pull request, given where the work of task 1 has got to."""

import pytest
from states import board, entry, key, moved

from papabot.scheduling.groups import GroupCause, GroupId
from papabot.scheduling.wait_reasons import Waits
from papabot.tasks.pull_request import Ci, ForgeState, Group, PullRequest

COMMIT, OWN_COMMIT, MERGE = "1" * 40, "2" * 40, "3" * 40


def landed(number, group, commit, branch=None):
    state = moved("approved").replace(landed=commit, group=group, branch=branch or f"papabot/{group}")
    return entry(number, state, group=group)


def pull(status="open", **facts):
    facts = {"number": 7, "url": "http://forge/7", "title": "A", "branch": "papabot/a", "commits": (COMMIT,)} | facts
    return Group(
        pull_requests=(PullRequest(status=status, merge_commit=MERGE if status == "merged" else None, **facts),)
    )


def night(group, *others, first=None, **groups):
    entries = first or landed(1, "a", COMMIT), entry(2, depends_on=[1], group=group, early_start=False), *others
    return board(*entries, forges={"app": ForgeState(groups=groups)})


B_HAS_BRANCH = landed(3, "b", OWN_COMMIT)
CARRIED = pull("merged", commits=()).with_new_branch().replace(carried={COMMIT: 3})

BLOCKS = {
    "the same group": (night("a", a=pull()), None, "ready"),
    "another group": (night("b", a=pull()), "MERGE", "merge of pull request #7 (http://forge/7)"),
    "one with no pull request yet": (night("b"), "MERGE", "the pull request of a"),
    "one that was closed": (night("b", a=pull("closed")), "MERGE", "has ended without reaching"),
    "its own was closed": (night("a", a=pull("closed")), "CLOSED", "has ended without reaching"),
    "merged": (night("b", a=pull("merged").with_new_branch()), None, "ready"),
    "merged after its branch was cut": (night("b", B_HAS_BRANCH, a=pull("merged")), "BASE", "get the merge of app/001"),
    "and merged into it": (night("b", B_HAS_BRANCH, a=pull("merged"), b=Group(contains=(MERGE,))), None, "ready"),
    "left on an earlier branch": (night("a", a=Group(generation=2)), "CARRY", "reach the new branch of a"),
    "on its way from there": (night("a", entry(3, group="a"), a=CARRIED), "CARRY", "reach the new branch"),
    "arrived": (night("a", landed(3, "a", OWN_COMMIT, "papabot/a.2"), a=CARRIED), None, "ready"),
    "given up on the way": (night("a", entry(3, moved("cancelled")), a=CARRIED), "DROPPED", "was dropped"),
    "dropped": (night("b", a=Group(dropped=(COMMIT,))), "DROPPED", "the work of app/001 was dropped"),
    "a predecessor that changed nothing": (night("b", first=landed(1, "a", None)), None, "ready"),
    "but may have built on unmerged work": (
        night("b", landed(3, "a", COMMIT), first=landed(1, "a", None), a=pull()),
        "MERGE",
        "pull request #7",
    ),
    "one that a person marked as done": (night("b", first=entry(1, moved("approved"))), None, "ready"),
}


@pytest.mark.parametrize(("state", "cause", "reason"), BLOCKS.values(), ids=BLOCKS)
def test_whether_a_pull_request_holds_a_task_back(state, cause, reason):
    block = state.groups.block(state.snapshot.entries[key(2)])
    assert (block and block.cause) == (cause and GroupCause[cause])
    assert reason in Waits(state)[key(2)].reason


def test_a_task_starts_from_its_groups_branch_once_that_exists():
    state = night("b", entry(3, group="a"), entry(4, once=True))
    tasks = [state.snapshot.entries[key(number)] for number in (2, 3, 4)]
    assert [state.groups.starts_from(task) for task in tasks] == ["app", "app/a", "app"]
    assert [state.groups.lands_on(task) for task in tasks] == ["app/b", "app/a", "app"]


def test_a_groups_digest_changes_with_its_report_and_with_nothing_else():
    def digest(state):
        return night("b", entry(3, state, group="a")).groups.digest(GroupId("app", "a"))

    assert digest(None) == digest(moved("failed")) != digest(moved("escalated"))


def test_a_red_run_of_ci_awaits_one_repair():
    (red,) = pull(ci=Ci(status="failed", head=COMMIT)).pull_requests
    answered = red.replace(answered=(red.ci_run,))
    assert red.awaits_repair and not answered.awaits_repair
    assert answered.replace(ci=Ci(status="failed", head=OWN_COMMIT)).awaits_repair
