"""When a head is in doubt, when a red branch gets its repair, and what `status` says meanwhile."""

import pytest
from states import EXECUTOR, NOW, board, entry, handed_in, held_on_red, key, moved, passed, red, run, running

from papabot.core.message import Cause
from papabot.core.settings import TaskSettings
from papabot.scheduling.red_branch import first_task, head_doubts, needs_repair, waiting_for
from papabot.scheduling.wait_reasons import Waits
from papabot.tasks import decisions, lifecycle
from papabot.tasks.pull_request import ForgeState
from papabot.tasks.state import AWAITING_APPROVAL, Passed

HELD, WAITING = entry(1, held_on_red()), entry(2)
SETUP_FAILED = lifecycle.fail(running(), Cause.SETUP, "It broke", "a", NOW - 20, TaskSettings())
FIX = passed(handed_in()).replace(hold=AWAITING_APPROVAL, check_results=[run()])
TO_REVIEW = handed_in(pipeline=("dev", "review"))
LANDED_IN_A = moved("approved").replace(landed="1" * 40, group="a", branch="papabot/a")


def on_red(*entries, head=None, **facts):
    return board(HELD, *entries, red_heads=red(**head or {}), **facts)


def on_red_group(*, base=None, **facts):
    red_heads = {"app/a": red()["app"]} | (base or {})
    entries = entry(1, LANDED_IN_A, group="a"), entry(2, group="a")
    return board(*entries, red_heads=red_heads, forges={"app": ForgeState()}, **facts)


REPAIRS = {
    "finished work waits": (on_red(), True),
    "a task that has not started does": (board(WAITING, red_heads=red()), True),
    "nothing waits": (board(red_heads=red()), False),
    "only another project does": (board(entry(1, project="api"), red_heads=red()), False),
    "it has one": (on_red(entry(3), head={"repair": 3}), False),
    "that has failed": (on_red(entry(3, moved("escalated")), head={"repair": 3}), False),
    "or was cancelled": (on_red(entry(3, moved("cancelled")), head={"repair": 3}), False),
    "a crash kept it from being written": (on_red(head={"repair": 3}), True),
    "the commit has passed before": (on_red(head={"passed_before": True}), False),
    "the branch has moved": (on_red(head={"has_moved": True}), False),
    "a person has asked for another check": (on_red(head={"recheck": True}), False),
    "the board is paused": (on_red(board_paused=True), False),
    "the project is": (on_red(paused={"app": "by you"}), False),
    "no executor has an agent": (on_red(executors=[EXECUTOR.replace(agent=None)]), False),
    "none develops": (on_red(executors=[EXECUTOR.replace(roles=("review",))]), False),
    "none runs, but one could": (on_red(executors=[], settings={"agent": "claude"}), True),
    "none could": (on_red(executors=[]), False),
    "an agent is at work": (on_red(entry(2, running())), False),
    "a person is": (on_red(entry(2, decisions.take_over(running(), ("dev",), NOW))), True),
    "work has yet to be checked": (on_red(entry(2, handed_in())), False),
    "before its review": (on_red(entry(2, TO_REVIEW, checks=["t"], pipeline=["dev", "review"])), False),
    "but waits for a predecessor": (on_red(entry(2, handed_in(), depends_on=[1])), True),
    "a failed setup is being looked into": (on_red(entry(2, SETUP_FAILED)), False),
    "a task was added since": (on_red(entry(2, changed_at=NOW)), False),
    "or retried": (on_red(entry(2, moved("pending"))), False),
    "but no executor can take it": (on_red(entry(2, changed_at=NOW, executor="b")), True),
    "a fix awaits approval": (on_red(entry(2, FIX)), False),
    "work that passed on another head does": (on_red(entry(2, FIX.replace(check_results=[run(base="c" * 40)]))), True),
    "older work does": (on_red(entry(2, FIX.replace(passed=Passed(at=NOW - 99)))), True),
    "a group's branch": (on_red_group(), True),
    "whose base is red": (on_red_group(base=red()), False),
    "or unchecked": (on_red_group(has_head_passed=lambda _: False), False),
}


@pytest.mark.parametrize(("state", "expected"), REPAIRS.values(), ids=REPAIRS)
def test_whether_a_red_branch_gets_its_repair_now(state, expected):
    assert needs_repair(state, next(iter(state.red_heads))) == expected


def test_a_red_base_is_repaired_for_the_groups_that_are_red_with_it():
    state = on_red_group(base=red())
    assert [one.key for one in waiting_for(state, "app")] == [key(2)] and needs_repair(state, "app")


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([HELD], True),
        ([HELD, entry(2, depends_on=[1]), entry(3, depends_on=[2])], True),
        ([HELD, WAITING], False),
        ([entry(1)], False),
        ([entry(1, moved("escalated", held_on_red()))], False),
        ([entry(1, held_on_red(), run="true")], False),
        ([entry(1, held_on_red(), once=True)], False),
    ],
)
def test_whether_a_projects_first_task_can_stand_in_for_the_repair(entries, expected):
    assert first_task(board(*entries, red_heads=red()), "app") == (entries[0] if expected else None)


UNCHECKED = {"has_head_passed": lambda _: False}
DOUBTS = {
    "nothing": (board(WAITING, **UNCHECKED), {}),
    "a red head": (on_red(), {"app": ["check"]}),
    "a failed setup": (board(entry(1, SETUP_FAILED)), {"app": ["setup"]}),
    "a deploy": (board(entry(1, once=True), **UNCHECKED), {"app": [None]}),
    "not once the head has passed": (board(entry(1, once=True)), {}),
    "nor while it waits for another task": (board(entry(1, once=True, depends_on=[2]), WAITING, **UNCHECKED), {}),
    "the base of a red group": (on_red_group(**UNCHECKED), {"app/a": ["check"], "app": [None]}),
}


@pytest.mark.parametrize(("state", "expected"), DOUBTS.values(), ids=DOUBTS)
def test_which_heads_are_in_doubt_and_for_which_step(state, expected):
    found = head_doubts(state)
    assert {branch: [doubt.failed and doubt.failed.step for doubt in found[branch]] for branch in found} == expected


WITH_PULLS = {"forges": {"app": ForgeState()}}
WAITS = {
    "a repair": (on_red(entry(3), head={"repair": 3}), "app/003 is to repair it", False),
    "one that was cancelled": (on_red(entry(3, moved("cancelled")), head={"repair": 3}), "is red", True),
    "its pull request": (
        on_red(entry(3, LANDED_IN_A, group="a"), head={"repair": 3}, **WITH_PULLS),
        "repairs it",
        False,
    ),
    "a fix that awaits approval": (on_red(entry(2, FIX)), "app/002 fixes that, and awaits your approval", False),
}


@pytest.mark.parametrize(("state", "reason", "needs_person"), WAITS.values(), ids=WAITS)
def test_what_work_on_a_red_branch_waits_for(state, reason, needs_person):
    wait = Waits(state)[key(1)]
    assert reason in wait.reason and bool(wait.action) == needs_person and "is red" in wait.root
