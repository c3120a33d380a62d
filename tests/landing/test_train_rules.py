"""The merge train's next action, for each kind of state. H is the head, and A and B are candidates."""

import pytest
from states import run

from papabot.landing.policy import Evidence, Head
from papabot.landing.train_rules import Action, Do, Runs, TrainEntry, TrainState, next_action

PASS, FAIL = run(), run(fails="test")
BESIDE = run(fails="test", ran_concurrently=True)
NEW, RUNNING, PASSED = Runs(), Runs(running=True), Runs([PASS])
FAILED_ONCE, RUNNING_AGAIN, FAILED_TWICE = Runs([FAIL]), Runs([FAIL], running=True), Runs([FAIL, FAIL])
RED = Head(["test"], red=FAIL)
SAFE = Evidence(parallel_safe={"test"})
CLEARED = {"evidence": Evidence(passes={"test": [run(at=9).commands[0]]}), "head": Head(["test"], passed=["test"])}


def a(checks, **facts):
    return TrainEntry("H", "A", checks=checks, **facts)


def b(checks, parent="A", **facts):
    return TrainEntry(parent, "B", checks=checks, **facts)


def train(*entries, **facts):
    jobs = [*(runs for entry in entries for runs in (entry.checks, entry.guard)), facts.get("head_check")]
    running = sum(bool(runs and runs.running) for runs in jobs)
    defaults = {"head": Head(["test"]), "evidence": Evidence(), "limit": 3, "running": running}
    return TrainState("H", entries=entries, **defaults | facts)


def waiting(*entries, **facts):
    return train(*entries, has_waiting_task=True, **facts)


CASES = {
    "nothing to do": (train(), None),
    "the first task is built on the head": (waiting(), Action(Do.ENQUEUE, parent="H")),
    "the next is stacked": (waiting(a(RUNNING)), Action(Do.ENQUEUE, parent="A")),
    "but not on a failure": (
        waiting(a(RUNNING_AGAIN), evidence=SAFE, head_check=RUNNING),
        Action(Do.ENQUEUE, parent="H"),
    ),
    "nor on work that awaits approval": (waiting(a(RUNNING, will_land=False)), Action(Do.ENQUEUE, parent="H")),
    "nor on unchecked work on a red head": (
        waiting(a(RUNNING), head=RED, evidence=SAFE),
        Action(Do.ENQUEUE, parent="H"),
    ),
    "a full train takes no more": (waiting(a(RUNNING), limit=1), None),
    "stopped runs count until they end": (train(a(NEW), running=3), None),
    "a new entry is checked": (train(a(RUNNING), b(NEW)), Action(Do.RUN_CHECKS, 1)),
    "the first entry lands": (train(a(PASSED), b(RUNNING)), Action(Do.ACCEPT)),
    "a free slot is filled first": (waiting(a(PASSED)), Action(Do.ENQUEUE, parent="A")),
    "passed entries leave their slots to others": (
        waiting(a(RUNNING), b(PASSED), limit=2),
        Action(Do.ENQUEUE, parent="B"),
    ),
    "but do not pile up": (waiting(a(PASSED), b(PASSED), limit=1), Action(Do.ACCEPT)),
    "an entry with nothing to check lands": (train(a(None)), Action(Do.ACCEPT)),
    "a later one waits for it": (train(a(RUNNING), b(PASSED)), None),
    "a changed task is dropped": (train(a(PASSED, is_current=False)), Action(Do.DROP, 0)),
    "so is a candidate on an old head": (train(b(PASSED, parent="old")), Action(Do.DROP, 0)),
    "those behind a failure are dropped": (train(a(FAILED_ONCE), b(RUNNING)), Action(Do.DROP, 1)),
    "work that breaks a rule is rejected": (train(a(None, is_broken=True)), Action(Do.REJECT)),
    "but only once it is first": (train(a(RUNNING), b(None, is_broken=True)), None),
    "a failure runs again": (train(a(FAILED_ONCE)), Action(Do.RUN_CHECKS, 0)),
    "beside other work, which may show that they do not collide": (
        train(a(FAILED_ONCE), b(RUNNING, "H")),
        Action(Do.RUN_CHECKS, 0),
    ),
    "then alone, while a collision is possible": (train(a(Runs([BESIDE, BESIDE])), b(RUNNING, "H")), None),
    "alone at once, if one has been seen": (
        train(a(FAILED_ONCE), b(RUNNING, "H"), evidence=Evidence(may_collide={"test"})),
        None,
    ),
    "and nothing starts beside it": (waiting(a(Runs([FAIL], running=True, is_alone=True))), None),
    "beside others, once that is ruled out": (
        train(a(FAILED_ONCE), b(RUNNING, "H"), evidence=SAFE),
        Action(Do.RUN_CHECKS, 0),
    ),
    "not while the entry ahead may be its cause": (
        train(a(RUNNING), b(Runs([run(fails="test", base="A")])), evidence=SAFE),
        None,
    ),
    "which it is not, of a failure before a review": (
        train(a(RUNNING), b(FAILED_ONCE), evidence=SAFE),
        Action(Do.RUN_CHECKS, 1),
    ),
    "two failures put the head in doubt": (train(a(FAILED_TWICE)), Action(Do.BEGIN_HEAD_CHECK)),
    "or beside the second run, if they cannot collide": (
        train(a(RUNNING_AGAIN), evidence=SAFE),
        Action(Do.BEGIN_HEAD_CHECK),
    ),
    "but not if it has passed, and the next task's pass will do": (
        train(a(FAILED_TWICE), b(RUNNING, "H"), head=CLEARED["head"]),
        None,
    ),
    "unless that task fails too": (
        train(a(FAILED_TWICE), b(RUNNING_AGAIN, "H"), head=CLEARED["head"]),
        Action(Do.BEGIN_HEAD_CHECK),
    ),
    "the head is then checked": (train(a(FAILED_TWICE), head_check=NEW), Action(Do.RUN_HEAD)),
    "and the task waits for that": (train(a(FAILED_TWICE), head_check=RUNNING), None),
    "a head that fails once runs again": (train(head_check=FAILED_ONCE), Action(Do.RUN_HEAD)),
    "a head that passes is green": (train(head_check=PASSED, head=RED), Action(Do.MARK_GREEN)),
    "a head that fails twice is red": (train(head_check=FAILED_TWICE), Action(Do.MARK_RED)),
    "a red head stays red after one failure": (train(head_check=FAILED_ONCE, head=RED), Action(Do.MARK_RED)),
    "on a green head the task is blamed": (train(a(FAILED_TWICE), **CLEARED), Action(Do.REJECT)),
    "on a red head it waits": (train(a(FAILED_ONCE), head=RED), Action(Do.HOLD_FOR_RED_HEAD)),
    "the head's tests run beside the work's": (train(a(RUNNING, guard=NEW)), Action(Do.RUN_GUARD, 0)),
    "the landing waits for them": (train(a(PASSED, guard=RUNNING)), None),
    "if they pass, it lands": (train(a(PASSED, guard=PASSED)), Action(Do.ACCEPT)),
    "if they fail, they run again": (train(a(PASSED, guard=FAILED_ONCE)), Action(Do.RUN_GUARD, 0)),
    "and then it needs a review": (train(a(PASSED, guard=FAILED_TWICE)), Action(Do.REQUIRE_REVIEW)),
    "work that fails its own checks needs none": (
        train(a(FAILED_TWICE, guard=FAILED_TWICE), **CLEARED),
        Action(Do.REJECT),
    ),
}


@pytest.mark.parametrize(("state", "action"), CASES.values(), ids=CASES)
def test_the_next_action(state, action):
    assert next_action(state) == action
