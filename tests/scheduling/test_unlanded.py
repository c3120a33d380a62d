"""What a task builds on, whether it may start early, and what `status` says while it cannot land."""

import pytest
from states import NOW, WORK, board, entry, handed_in, held_on_red, key, moved, passed, running

from papabot.core.names import Key
from papabot.scheduling.approvals import approvable
from papabot.scheduling.board_state import ExecutorInfo, TrainStatus
from papabot.scheduling.groups import GroupId
from papabot.scheduling.start_rules import BlockCause, startable, why_not_start
from papabot.scheduling.turns import turn_holders
from papabot.scheduling.wait_reasons import Waits, refusal
from papabot.tasks import decisions, lifecycle
from papabot.tasks.pull_request import ForgeState, Group, PullRequest
from papabot.tasks.state import AWAITING_APPROVAL, Hold, HoldCause, Work

DONE, TO_REVIEW, OTHER_WORK = handed_in(), handed_in(pipeline=("dev", "review")), "c" * 40
REVISED = DONE.replace(work=Work(attempt=1, commit=OTHER_WORK))
LANDED, DISCARDED = lifecycle.land(DONE, "d" * 40, NOW), moved("approved", lifecycle.set_aside(DONE))
SENT_BACK = decisions.send_back(DONE, "Not so", NOW)
ON_A_BRANCH = LANDED.replace(group="a", branch="papabot/a")


def chain(*states, last=None, project=None, **facts):
    """Tasks 1, 2, ... with these states, each after the one before. `last` has more keys for the last one."""
    entries = [
        entry(n, state, depends_on=[n - 1] * (n > 1), **(last or {} if n == len(states) else {}))
        for n, state in enumerate(states, 1)
    ]
    return board(*entries, settings={"projects": {"app": {"checks": ["test"]} | (project or {})}}, **facts)


def last_of(state):
    return state.snapshot.entries[key(max(one.number for one in state.snapshot.entries))]


def across_groups(second=None, status="open"):
    pull = PullRequest(status=status, number=7, url="http://forge/7", title="A", branch="papabot/a")
    forges = {"app": ForgeState(groups={"a": Group(pull_requests=(pull,))})}
    return board(entry(1, ON_A_BRANCH, group="a"), entry(2, second, depends_on=[1], group="b"), forges=forges)


REVIEWED = {"pipeline": ["dev", "review"]}
STARTS = {
    "work that is handed in": (chain(DONE, None), None),
    "or waits for its review": (chain(TO_REVIEW, None, project=REVIEWED), None),
    "or is under review": (chain(running(TO_REVIEW, "review", executor="b"), None, project=REVIEWED), None),
    "or waits for a person": (chain(DONE.replace(hold=AWAITING_APPROVAL), None), None),
    "or is in an open pull request": (across_groups(), None),
    "but not a closed one": (across_groups(status="closed"), "GROUP"),
    "work that is being written": (chain(running(executor="b"), None), "PREDECESSORS"),
    "work that went back": (chain(SENT_BACK, None), "PREDECESSORS"),
    "work that is known to fail": (chain(held_on_red(), None), "PREDECESSORS"),
    "work that was taken over": (chain(decisions.take_over(DONE, ("dev",), NOW), None), "PREDECESSORS"),
    "a question": (chain(lifecycle.ask(running(TO_REVIEW, "review"), "Why?", "a", NOW), None), "PREDECESSORS"),
    "a cancellation": (chain(moved("cancelled", DONE), None), "PREDECESSORS"),
    "unchecked work further back": (chain(DONE, DONE, None), "PREDECESSORS"),
    "checked work further back": (chain(passed(DONE), DONE, None), None),
    "where there are no checks": (chain(DONE, DONE, None, project={"checks": []}), None),
    "a pass on work that has changed": (chain(passed(REVISED), passed(DONE, t1=WORK), DONE, None), "PREDECESSORS"),
    "a cancellation further back": (chain(moved("cancelled", passed(DONE)), DONE, None), "PREDECESSORS"),
    "turned off for the task": (chain(DONE, None, last={"early_start": False}), "PREDECESSORS"),
    "or for the project": (chain(DONE, None, project={"early_start": False}), "PREDECESSORS"),
    "a command": (chain(DONE, None, last={"run": "true"}), "PREDECESSORS"),
    "a deploy": (chain(DONE, None, last={"once": True}), "PREDECESSORS"),
    "a claim from outside": (chain(DONE, None, executors=[ExecutorInfo(name="me")]), "PREDECESSORS"),
    "work that does not merge": (chain(DONE, None, has_early_base=lambda *_: False), "PREDECESSORS"),
    "another project": (board(entry(1, DONE, project="api"), entry(2, depends_on=["api/1"])), "PREDECESSORS"),
    "a review on work that went back": (chain(SENT_BACK, passed(TO_REVIEW, t1=WORK), project=REVIEWED), "PREDECESSORS"),
    "one on work that has changed": (chain(REVISED, passed(TO_REVIEW, t1=WORK), project=REVIEWED), "UNCHECKED"),
    "one on work that has not": (chain(DONE, passed(TO_REVIEW, t1=WORK), project=REVIEWED), None),
}


@pytest.mark.parametrize(("state", "cause"), STARTS.values(), ids=STARTS)
def test_whether_the_last_task_may_start_early(state, cause):
    item, executor = last_of(state), state.executors[0]
    block = why_not_start(state, item, executor)
    assert (block and block.cause) == (cause and BlockCause[cause])
    assert (item in startable(state, executor)) == (cause is None)


def test_a_claim_from_outside_is_told_why_it_waits():
    outsider, early, waiting = ExecutorInfo(name="me"), chain(DONE, None), across_groups()
    assert "only an executor starts early" in refusal(early, last_of(early), outsider)
    assert "merge of pull request #7" in refusal(waiting, last_of(waiting), outsider)


def test_each_task_below_comes_once_and_after_its_own_predecessors():
    links = {1: [], 2: [1], 3: [2], 4: [2], 5: [4, 3]}
    state = board(*(entry(n, {1: LANDED, 3: REVISED}.get(n, DONE), depends_on=after) for n, after in links.items()))
    before = state.unlanded.before(last_of(state))
    assert [one.key.number for one in before.tasks] == [2, 4, 3] and [one.key for one in before.further_back] == [
        key(2)
    ]
    assert before.works == {"app/002": WORK, "app/003": OTHER_WORK, "app/004": WORK}
    assert set(state.unlanded.awaited(last_of(state))) == {key(3), key(4)}


def test_work_in_another_groups_pull_request_is_built_on_and_awaited():
    state = across_groups()
    assert state.unlanded.before(last_of(state)) == ((), (GroupId("app", "a"),), {"app/001": WORK})
    assert state.unlanded.awaited(last_of(state)) == [key(1)]


def test_a_cycle_has_nothing_to_build_on():
    state = board(entry(1, DONE, depends_on=[2]), entry(2, DONE, depends_on=[1]))
    assert state.unlanded.before(last_of(state)) is None


BUILT_ON_1 = passed(DONE, t1=WORK)
CHANGES = {
    "as it was": (chain(DONE, BUILT_ON_1), False, True),
    "landed as it was": (chain(LANDED, BUILT_ON_1), False, True),
    "sent back, and not changed yet": (chain(SENT_BACK, BUILT_ON_1), False, False),
    "revised": (chain(REVISED, BUILT_ON_1), True, False),
    "revised and landed": (chain(lifecycle.land(REVISED, "d" * 40, NOW), BUILT_ON_1), True, False),
    "discarded": (chain(DISCARDED, BUILT_ON_1), True, False),
    "no longer a predecessor": (board(entry(1, DONE), entry(2, BUILT_ON_1)), True, False),
    "a predecessor that is new": (chain(DONE, passed(DONE)), False, False),
}


@pytest.mark.parametrize(("state", "has_changed", "is_checked"), CHANGES.values(), ids=CHANGES)
def test_a_pass_stands_while_the_work_below_it_does(state, has_changed, is_checked):
    item = last_of(state)
    assert state.unlanded.changed(item, item.state.passed.works) == [Key("app", 1)] * has_changed
    assert state.unlanded.is_checked(item) == is_checked


FOR_APPROVAL = BUILT_ON_1.replace(hold=AWAITING_APPROVAL)
ON_FAILING_WORK = DONE.replace(hold=Hold(cause=HoldCause.RED_HEAD, detail="the work that it builds on fails"))
REVERTED = [entry(1, LANDED.replace(revert=2)), entry(2), entry(3, DONE, depends_on=[1])]
WAITS = {
    "a predecessor": (chain(DONE, DONE), "finished; lands after 001", None),
    "a cancelled one": (chain(moved("cancelled", DONE), DONE), "finished; but app/001 is cancelled", "--discard"),
    "a cause further back": (chain(moved("escalated", DONE), DONE, DONE), "after 002; app/001 is escalated", None),
    "a reverted one": (board(*REVERTED), "app/001 is to be reverted by app/002", "--no-after"),
    "a pull request": (across_groups(DONE), "finished; waits for the merge of pull request #7", None),
    "an approval that can be given now": (chain(DONE, FOR_APPROVAL), "awaits your approval", "papabot approve"),
    "but not for work that must be checked again": (chain(REVISED, FOR_APPROVAL), "lands after 001", None),
    "a base that fails": (chain(ON_FAILING_WORK), "the work that it builds on fails", "papabot retry"),
}


@pytest.mark.parametrize(("state", "reason", "action"), WAITS.values(), ids=WAITS)
def test_what_finished_work_waits_for(state, reason, action):
    wait = Waits(state)[last_of(state).key]
    assert reason in wait.reason and (action in wait.action if action else wait.action is None)


def test_work_that_is_being_checked_waits_for_nothing():
    assert key(2) not in Waits(chain(DONE, DONE, trains={"app": TrainStatus(checking=(2,))}))


@pytest.mark.parametrize(("first", "has_turn"), [(LANDED, True), (DONE, False)])
def test_a_task_that_waits_for_a_predecessor_has_no_turn_that_could_hold_it_up(first, has_turn):
    state = chain(first, TO_REVIEW.replace(conflict_paths=("a.py",)), project=REVIEWED)
    assert turn_holders(state, "app") == [last_of(state)] * has_turn


FIRST_FOR_APPROVAL = passed(DONE).replace(hold=AWAITING_APPROVAL)


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        (FIRST_FOR_APPROVAL, [1, 2]),
        (DONE.replace(approval=True), [2]),
        (LANDED, [2]),
        (DONE, []),
        (FIRST_FOR_APPROVAL.replace(work=REVISED.work), [1]),
    ],
)
def test_only_work_that_waits_for_nothing_else_can_be_approved_with_its_group(first, expected):
    state = chain(first, FOR_APPROVAL)
    assert approvable(state, [state.snapshot.entries[key(number)] for number in (1, 2)]) == [*map(key, expected)]
